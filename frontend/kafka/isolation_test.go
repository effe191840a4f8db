package kafka

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/node"
)

// committedIn gives the labels of the records that franz-go takes from an answer,
// and where it reads on.
func committedIn(t *testing.T, answer *kmsg.FetchResponseTopicPartition, from int64) (labels []string, next int64) {
	taken, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted()}, answer, kgo.DefaultDecompressor(), nil)
	must(t, taken.Err)
	for _, r := range taken.Records {
		labels = append(labels, strings.TrimSpace(string(r.Value)))
	}
	return labels, next
}

// readCommitted reads partition 0 up to its stable offset, in a session.
func (c *client) readCommitted(in topic, from int64, maxBytes int32) (labels []string, stable int64) {
	s := newFetcher(c, 12, in, 0)
	s.req.IsolationLevel, s.req.MaxBytes, s.req.MaxWaitMillis = readCommitted, maxBytes, 0
	for {
		s.seek(0, from)
		answers := s.poll()
		equal(c.t, "answers", len(answers), 1)
		more, next := committedIn(c.t, &answers[0], from)
		if labels, from, stable = append(labels, more...), next, answers[0].LastStableOffset; from >= stable {
			return labels, stable
		}
	}
}

// interleaving is what some producers wrote to partition 0 in turn.
type interleaving struct {
	writers   []*txn
	open      [][]int64 // offsets, for each writer
	committed []int64
	labels    map[int64]string
}

func (h *interleaving) write(i int, in topic, padding int) {
	label := fmt.Sprint("record-", len(h.labels))
	p := h.writers[i].write(12, in, label+strings.Repeat(" ", padding))
	hasCode(h.writers[i].t, p.ErrorCode, nil)
	h.labels[p.BaseOffset], h.open[i] = label, append(h.open[i], p.BaseOffset)
}

func (h *interleaving) end(i int, commit bool) {
	if hasCode(h.writers[i].t, h.writers[i].end(int16(4+i%2), commit), nil); commit {
		h.committed = append(h.committed, h.open[i]...)
	}
	h.open[i] = nil
}

func (h *interleaving) between(from, next int64) (labels []string) {
	for _, offset := range slices.Sorted(slices.Values(h.committed)) {
		if from <= offset && offset < next {
			labels = append(labels, h.labels[offset])
		}
	}
	return labels
}

// interleave leaves its first writer's transaction open, with later ones decided.
func interleave(c *client, in topic, rng *rand.Rand) *interleaving {
	h := &interleaving{open: make([][]int64, 4), labels: map[int64]string{}}
	for i := range h.open {
		h.writers = append(h.writers, c.transactor(fmt.Sprint(i)))
	}
	for step := range 120 {
		i := 1 + rng.IntN(3)
		switch {
		case step == 90:
			h.write(0, in, 0)
		case len(h.open[i]) > 0 && rng.IntN(3) == 0:
			h.end(i, rng.IntN(2) == 0)
		case step%50 == 0:
			h.write(i, in, 600<<10) // too large to go inline
		default:
			h.write(i, in, rng.IntN(200))
		}
	}
	for i := 1; i < len(h.open); i++ {
		h.write(i, in, 0)
		h.end(i, i != 2)
	}
	return h
}

func TestReadCommittedIsRightInEveryTier(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		admin, rng := c.frontends[0].connect(), rand.New(rand.NewPCG(1, 2))
		in := admin.create("t", 1)
		h := interleave(admin, in, rng)
		check := func(when string, start, stable int64) {
			for _, f := range c.frontends {
				for _, maxBytes := range []int32{1, 700, 1 << 20} {
					for _, from := range []int64{start, start + rng.Int64N(stable-start)} {
						reader := f.connect()
						labels, end := reader.readCommitted(in, from, maxBytes)
						equal(t, fmt.Sprint(when, ", from ", from, " by ", maxBytes), fmt.Sprint(labels, end), fmt.Sprint(h.between(from, stable), stable))
						must(t, reader.Close())
					}
				}
			}
		}
		check("fresh", 0, h.open[0][0])
		time.Sleep(node.DefaultMergeInterval + 10*time.Second)
		equal(t, "something was merged", c.sum("varve_merged_bytes_total", "") > 0, true)
		check("merged", 0, h.open[0][0])

		h.writers[0].client = c.frontends[1].connect()
		h.end(0, false)
		admin = c.frontends[0].connect()
		end := admin.listOffset(5, in, -1).Offset
		check("all decided", 0, end)
		for _, start := range []int64{37, 95} {
			c.frontends[0].connect().do(&kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
				{Topic: in.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: start}}},
			}})
			check("trimmed", start, end)
		}
		for _, tier := range []string{"memory", "disk", "bucket"} {
			equal(t, "something was read from "+tier, c.sum("varve_read_bytes_total", tier) > 0, true)
		}
	})
}

// sum adds a counter up over the frontends, for one value of its label if it has one.
func (c *cluster) sum(name, label string) (sum float64) {
	for _, f := range c.frontends {
		sum += f.metric(name, label)
	}
	return sum
}

func (f *frontend) metric(name, label string) float64 {
	families, err := f.metrics.Gather()
	must(f.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && (label == "" || m.GetLabel()[0].GetValue() == label) {
				return m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	f.t.Fatalf("there is no metric %s", name)
	return 0
}

func TestAWaitingFetchWakesWhenATransactionEnds(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		x := f.connect().transactor("x")
		in := x.create("t", 1)
		s := newFetcher(f.connect(), 12, in, 1)
		s.req.IsolationLevel = readCommitted
		x.write(12, in, "kept")
		open := s.poll()[0]
		equal(t, "while open", [3]int64{int64(len(open.RecordBatches)), open.LastStableOffset, open.HighWatermark}, [3]int64{0, 0, 1})
		equal(t, "answers with no news", len(s.poll()), 0)
		equal(t, "shown to the other level", len(fetched(x.do(fetchRequest(12, in, 0)))[0].RecordBatches) > 0, true)

		s.send(s.req)
		synctest.Wait()
		began := time.Now()
		x.end(5, true)
		labels, next := committedIn(t, &s.take()[0], 0)
		equal(t, "read, and simulated time to wake", fmt.Sprint(labels, next, time.Since(began) < time.Second), "[kept] 2 true")
	})
}

func TestLookUpsShowAnOpenTransaction(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		x := f.connect().transactor("x")
		in := x.create("t", 1)
		x.produceTo(in, 0)
		hasCode(t, x.commit(outsider("g"), in, 1), nil)
		time.Sleep(time.Second)
		began := time.Now().UnixMilli()
		x.write(12, in, "value")
		hasCode(t, x.stage(5, outsider("g"), in, 2), nil)
		show := func() (shown []int64) {
			for _, timestamp := range []int64{-1, -2, began} {
				shown = append(shown, x.do(&kmsg.ListOffsetsRequest{Version: 7, IsolationLevel: readCommitted, Topics: []kmsg.ListOffsetsRequestTopic{
					{Topic: in.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: timestamp}}},
				}}).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset)
			}
			producer := x.do(&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: in.name, Partitions: []int32{0}}}}).(*kmsg.DescribeProducersResponse).Topics[0].Partitions[0].ActiveProducers[0]
			equal(t, "the producer's epoch", int16(producer.ProducerEpoch), x.epoch)
			return append(shown, x.listOffset(7, in, -1).Offset, producer.CurrentTxnStartOffset, x.committed(7, "g", in).Offset)
		}
		stable := func() kmsg.OffsetFetchResponseTopicPartition {
			return x.do(&kmsg.OffsetFetchRequest{Version: 7, Group: "g", RequireStable: true}).(*kmsg.OffsetFetchResponse).Topics[0].Partitions[0]
		}
		const what = "stable, start, by time, end, open since, committed"
		equal(t, what, fmt.Sprint(show()), "[1 0 -1 2 1 1]")
		hasCode(t, stable().ErrorCode, kerr.UnstableOffsetCommit)
		x.end(5, true)
		equal(t, what, fmt.Sprint(show()), "[3 0 1 3 -1 2]")
		equal(t, "stable offset of the group", stable().Offset, 2)
	})
}

func TestAnAbandonedTransactionIsAbortedInTime(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		x := f.connect().transactor("x")
		in := x.create("t", 1)
		x.write(12, in, "lost")
		x.produceTo(in, 0)
		for _, step := range []struct {
			wait time.Duration
			want string
		}{{59 * time.Second, "[] 0"}, {3 * time.Second, "[value] 3"}} {
			time.Sleep(step.wait)
			equal(t, "read", fmt.Sprint(f.connect().readCommitted(in, 0, 1<<20)), step.want)
		}
		hasCode(t, x.write(12, in, "late").ErrorCode, kerr.InvalidProducerEpoch)
	})
}

func TestEndingATransactionTakesOneEntry(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.frontends[1]
		x := f.connect().transactor("x")
		in := x.create("t", 100)
		for _, partitions := range []int{1, 100} {
			hasCode(t, x.write(12, in, make([]string, partitions)...).ErrorCode, nil)
			hasCode(t, x.stage(5, outsider("g"), in, 1), nil)
			before := f.metric("varve_journal_position", "")
			hasCode(t, x.end(5, true), nil)
			equal(t, "entries", f.metric("varve_journal_position", "")-before, 1)
		}
	})
}

func TestARequestQueuedBehindAnotherKeepsItsTimeOfArrival(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		x, slow := f.connect().transactor("x"), f.connect()
		in, quiet := x.create("t", 1), x.create("quiet", 1)
		begin := func() {
			x.addPartitions(3, in, 0)
			hasCode(t, x.write(9, in, "value").ErrorCode, nil)
		}
		begin()
		poll, end := fetchRequest(12, quiet, 0), &kmsg.EndTxnRequest{Version: 3, TransactionalID: "x", ProducerID: x.id, ProducerEpoch: x.epoch, Commit: true}
		_, err := slow.Write(append(slow.frame(poll), slow.frame(end)...))
		must(t, err)
		synctest.Wait()
		hasCode(t, x.end(3, true), nil)
		begin()
		slow.receive(poll)
		hasCode(t, slow.receive(end).(*kmsg.EndTxnResponse).ErrorCode, kerr.ConcurrentTransactions)
		hasCode(t, x.end(3, false), nil)
	})
}

func TestBadTransactionalIDsAndTimeoutsAreRefused(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		code := func(req kmsg.Request) int16 { return c.do(req).(*kmsg.InitProducerIDResponse).ErrorCode }
		for _, req := range []kmsg.Request{initRequest(4, "", -1, -1), initRequest(4, strings.Repeat("x", 1025), -1, -1), initRequest(4, "x", 5, -1)} {
			hasCode(t, code(req), kerr.InvalidRequest)
		}
		for _, millis := range []int32{-1, 0, 900_001} {
			req := initRequest(4, "x", -1, -1)
			req.TransactionTimeoutMillis = millis
			hasCode(t, code(req), kerr.InvalidTransactionTimeout)
		}
		x := c.transactor("x")
		c.transactor("x")
		hasCode(t, code(initRequest(3, "x", x.id, x.epoch)), kerr.InvalidProducerEpoch)
		hasCode(t, code(initRequest(4, "x", x.id, x.epoch)), kerr.ProducerFenced)
		described := c.do(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"x", "x"}}).(*kmsg.DescribeTransactionsResponse)
		equal(t, "descriptions of an id named twice", len(described.TransactionStates), 1)
	})
}

func TestFranzGoTransactsAcrossTheLossOfTheSequencer(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		in := c.frontends[2].connect().create("t", 1)
		cl, err := kgo.NewClient(kgo.SeedBrokers("varve:9092"), kgo.Dialer(c.frontends[0].dial), kgo.TransactionalID("x"), kgo.DefaultProduceTopic("t"))
		must(t, err)
		defer cl.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for i := range 6 {
			must(t, cl.BeginTransaction())
			must(t, cl.ProduceSync(ctx, kgo.StringRecord(fmt.Sprint(i))).FirstErr())
			if i == 3 {
				c.frontends[0].crash()
			}
			must(t, cl.EndTransaction(ctx, i%3 != 1))
		}
		equal(t, "read", fmt.Sprint(c.frontends[1].connect().readCommitted(in, 0, 1<<20)), "[0 2 3 5] 12")
	})
}
