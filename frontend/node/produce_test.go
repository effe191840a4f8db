package node_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
	"varve/test/faulty"
	"varve/tiering"
)

func TestSegmentsCommitInTheOrderSealed(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		reached, release := f.holdPut("segments/", false)
		first := f.submit(batchFor(p, c.record(large)))
		<-reached
		uploaded := f.submit(batchFor(p, c.record(large)))
		time.Sleep(time.Second)
		inline := f.submit(batchFor(p, c.record(small)))
		time.Sleep(time.Second)
		equal(t, "uploads that finished", len(c.keys("segments/")), 1)
		equal(t, "end while the first upload is held", f.offset(broker.Latest, p), 0)

		release()
		equal(t, "offsets", [3]int64{f.accepted(first), f.accepted(uploaded), f.accepted(inline)}, [3]int64{0, 1, 2})
		f.readAll(large, p)
	})
}

func TestFailedUploadsAreRetriedUnderBackPressure(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.door.refuse(faulty.Put, "segments/", faulty.ErrInjected)
		var waits []func() ([]broker.Appended, error)
		for size := 0; size+2*large < 8*segmentSize; {
			b := batchFor(p, c.record(large))
			waits, size = append(waits, f.submit(b)), size+len(b.Batch)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		excess := f.Produce(ctx, []broker.Records{batchFor(p, c.record(3*large))})
		equal(t, "a produce past the budget waited", ctx.Err(), context.DeadlineExceeded)

		f.door.reopen()
		for i, wait := range waits {
			equal(t, "offset", f.accepted(wait), int64(i))
		}
		_, err := excess.Wait()
		equal(t, "error", err, context.DeadlineExceeded)
		f.replace().readAll(segmentSize, p)
	})
}

func TestGivingUpASegmentGivesUpAllLaterOnesAndTheirConnection(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		sequencer := c.start()
		p := sequencer.createTopic("t", 1)[0]
		f := c.start()
		f.write(1, small, p)
		f.door.refuse(faulty.Put, "segments/", faulty.ErrInjected)
		stuck := f.submit(batchFor(p, c.record(large)))
		time.Sleep(100 * time.Millisecond)
		behind := f.submit(batchFor(p, c.record(small)))
		time.Sleep(100 * time.Millisecond)

		// Silent for this long, the frontend is retired.
		f.link.Pause()
		c.network.Cut(f.address, sequencer.address)
		time.Sleep(time.Minute)
		c.network.Heal()
		f.link.Resume()
		time.Sleep(10 * time.Second)
		f.door.reopen()

		for i, wait := range []func() ([]broker.Appended, error){stuck, behind, f.submit(batchFor(p, c.record(small)))} {
			if _, err := wait(); !errors.Is(err, tiering.ErrGivenUp) {
				t.Fatalf("produce %d: got %v, want it given up", i, err)
			}
		}
		f.Client = f.connect()
		f.write(1, large, p)
		sequencer.readAll(large, p)
	})
}

func TestRefusedBatchesAreNeitherServedNorMerged(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		grant, err := f.InitIdempotence(t.Context())
		must(t, err)
		id := grant.Producer.ID
		numbered := func(sequence int32, r batch.Record) broker.Records {
			return broker.Records{Partition: p, Batch: batch.Build([]batch.Record{r}, batch.BuildOptions{Idempotent: true, ProducerID: id, BaseSequence: sequence})}
		}
		repeated, refused := c.record(4*large), c.record(large)
		results, err := f.submit(numbered(0, repeated), numbered(0, repeated), numbered(5, refused), numbered(1, c.record(large)))()
		must(t, err)
		equal(t, "offsets", [4]int64{results[0].Offset, results[1].Offset, results[2].Offset, results[3].Offset}, [4]int64{0, 0, -1, 1})
		equal[error](t, "refusal", results[2].Err, index.ErrOutOfOrderSequence)
		f.readAll(segmentSize, p)

		c.await("the upload's deletion", time.Minute, func() bool { return len(c.keys("segments/")) == 0 })
		equal(t, "copies of the repeated batch", c.copies("archives/", string(repeated.Value)), 1)
		equal(t, "copies of the refused batch", c.copies("archives/", string(refused.Value)), 0)
		f.replace().readAll(segmentSize, p)
	})
}

func TestBadBatchFailsOnlyItsOwnPartition(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1, "max.message.bytes", "1000")[0]
		corrupt := batchFor(p, c.record(small))
		corrupt.Batch[len(corrupt.Batch)-5]++
		results, err := f.submit(corrupt, batchFor(p, c.record(large)), batchFor(partition{Topic: p.Topic, Number: 1}, c.record(small)),
			batchFor(partition{Topic: broker.TopicRef{Name: "other"}}, c.record(small)), batchFor(p, c.record(small)))()
		must(t, err)
		for i, want := range []error{batch.ErrCorrupt, batch.ErrTooLarge, index.ErrUnknownPartition, index.ErrUnknownTopic, nil} {
			if !errors.Is(results[i].Err, want) {
				t.Errorf("batch %d: got %v, want %v", i, results[i].Err, want)
			}
		}
		f.readAll(large, p)
	})
}

func TestUnmergedInlineBytesStayWithinTheirBudget(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.door.refuse(faulty.Put, "archives/", faulty.ErrInjected)
		for range 400 {
			f.write(1, 1000, p)
			time.Sleep(50 * time.Millisecond)
		}
		within(t, "inline bytes", f.metric("varve_sealed_bytes_total", "inline"), 2*segmentSize, 3*segmentSize+large)

		f.door.reopen()
		f.awaitMerge()
		uploaded := f.metric("varve_sealed_bytes_total", "uploaded")
		f.write(1, 1000, p)
		equal(t, "uploaded bytes once merging caught up", f.metric("varve_sealed_bytes_total", "uploaded"), uploaded)
		f.readAll(segmentSize, p)
	})
}

func TestProduceWaitsWhenMergingFallsFarBehind(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		partitions := f.createTopic("t", 64)
		f.door.refuse(faulty.Put, "archives/", faulty.ErrInjected)
		for f.metric("varve_unmerged_bytes") <= 192*segmentSize {
			f.write(1, 900, partitions...)
		}
		wait := f.submit(batchFor(partitions[0], c.record(small)))
		time.Sleep(time.Second)
		equal(t, "end", f.offset(broker.Latest, partitions[0]), int64(len(c.acknowledged[partitions[0]])))
		equal(t, "stalls", f.metric("varve_produce_stalls_total"), 1)

		f.door.reopen()
		f.accepted(wait)
		f.awaitMerge()
		f.readAll(segmentSize, partitions...)
	})
}

func TestEachBatchOfASharedSegmentGetsItsOwnAnswer(t *testing.T) {
	for name, size := range map[string]int{"inline": 1, "uploaded": large / 4} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *cluster) {
				c.config.SegmentSize = 4 * segmentSize
				f := c.start()
				p := f.createTopic("t", 3)
				grant, err := f.InitTransactions(t.Context(), broker.Transactor{ID: "x", Producer: index.NoProducer}, time.Minute)
				must(t, cmp.Or(err, grant.Err))
				numbered := func(p partition, producer index.ProducerRef, sequence int32) broker.Records {
					enlists := producer == grant.Producer
					return broker.Records{Partition: p, Enlists: enlists, Batch: batch.Build([]batch.Record{c.record(size)}, batch.BuildOptions{
						Idempotent: true, Transactional: enlists, ProducerID: producer.ID, ProducerEpoch: producer.Epoch, BaseSequence: sequence,
					})}
				}
				// There are enough, against the partitions' order, for an unstable sort to show.
				var batches []broker.Records
				var want []int64
				idempotent := index.ProducerRef{ID: grant.Producer.ID + 1}
				for round := range int32(8) {
					repeated := numbered(p[1], idempotent, round)
					batches = append(batches, numbered(p[2], grant.Producer, round), repeated, numbered(p[1], idempotent, round+2),
						broker.Records{Partition: p[1], Batch: slices.Clone(repeated.Batch)}, numbered(p[0], grant.Producer, round), batchFor(p[0], c.record(size)))
					n := int64(round)
					want = append(want, n, n, -1, n, 2*n, 2*n+1)
				}
				results, err := f.submit(batches...)()
				must(t, err)
				for i, result := range results {
					equal(t, fmt.Sprint("offset of batch ", i), result.Offset, want[i])
					equal(t, fmt.Sprint("refusal of batch ", i), errors.Is(result.Err, index.ErrOutOfOrderSequence), want[i] < 0)
				}
				within(t, "bytes sealed so", f.metric("varve_sealed_bytes_total", name), 48*size, 4*segmentSize)
				ix := f.node.Index()
				found, err := ix.Locate(nil, ix.Topic("t").Partition(0), 0, 1<<30, false)
				must(t, err)
				equal(t, "extents of a partition with no refusal", len(found.Extents), 1)
				f.readAll(segmentSize, p...)
				f.awaitMerge()
				f.replace().readAll(segmentSize, p...)
			})
		})
	}
}
