package node_test

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
)

func TestFetchServesEveryPartitionInTurn(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		partitions := f.createTopic("t", 5)
		f.write(20, 1000, partitions...)
		for _, room := range []int{1, 1500, 2500} {
			request := from(0, 1<<20, partitions...)
			request.MaxBytes = room
			for range 2 * len(partitions) {
				equal(t, "records in an answer", f.advance(request, f.fetch(request)), max(1, room/1100))
			}
			for _, at := range request.Partitions {
				equal(t, "offset", at.Offset, int64(2*max(1, room/1100)))
			}
		}
	})
}

func TestOnlyAnAnswersFirstBatchMayPassItsLimits(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		partitions := f.createTopic("t", 3)
		f.write(3, 1000, partitions...)
		for limit, want := range map[int]int{0: 1, 500: 1, 1500: 3, 2500: 6} {
			request := from(0, limit, partitions...)
			equal(t, "records", f.advance(request, f.fetch(request)), want)
		}
	})
}

func TestPartitionsWhoseBatchesDoNotFitHoldNoMemory(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		partitions := f.createTopic("t", 50)
		f.write(1, 10_000, partitions...)
		shared := from(0, 1<<20, partitions...)
		shared.MaxBytes = 19_000
		for _, request := range []broker.FetchRequest{shared, from(0, 9000, partitions...)} {
			held := 0
			for _, answer := range f.fetch(request) {
				held += cap(answer.Batches)
			}
			within(t, "bytes held for one batch", held, 10_000, 30_000)
		}
	})
}

func TestFetchWaitsForMinBytesOrMaxWait(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		partitions := f.createTopic("t", 2)
		reader := f.connect()
		request := from(0, segmentSize, partitions...)
		request.MinBytes, request.MaxWait = 2000, 2*time.Second
		var fetching sync.WaitGroup
		answers := make(chan []broker.Fetched, 1)
		begin := func() int {
			fetching.Go(func() { fetched, _ := reader.Fetch(t.Context(), request); answers <- fetched })
			f.write(1, 1000, partitions[0])
			time.Sleep(time.Second)
			return len(answers)
		}
		defer fetching.Wait()

		equal(t, "answers below the minimum", begin(), 0)
		f.write(1, 1000, partitions[1])
		synctest.Wait()
		equal(t, "answers at the minimum", len(answers), 1)
		equal(t, "records", f.advance(request, <-answers), 2)

		equal(t, "answers below the minimum", begin(), 0)
		equal(t, "records once the wait is over", f.advance(request, <-answers), 1)
	})
}

func TestFetchOutsideTheLogIsOutOfRange(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.write(4, small, p)
		f.trim(p, 2)
		for offset, want := range map[int64]error{-1: index.ErrOffsetOutOfRange, 1: index.ErrOffsetOutOfRange, 2: nil, 4: nil, 5: index.ErrOffsetOutOfRange} {
			if got := f.fetch(from(offset, large, p))[0].Err; !errors.Is(got, want) {
				t.Errorf("offset %d: got %v, want %v", offset, got, want)
			}
		}
	})
}

func TestOffsetsByTimePassOverTrimmedRecords(t *testing.T) {
	for name, merged := range map[string]bool{"fresh": false, "merged": true} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *cluster) {
				f := c.start()
				p := f.createTopic("t", 1)[0]
				times := []int64{90, 10, 20, 80, 30, 40, 70, 70, 50, 5, 60, 15}
				for i := 0; i < len(times); i += 3 {
					f.accepted(f.submit(batchFor(p, batch.Record{Timestamp: times[i]}, batch.Record{Timestamp: times[i+1]}, batch.Record{Timestamp: times[i+2]})))
				}
				if merged {
					f.awaitMerge()
					f = f.replace()
				}
				for start := range len(times) + 1 {
					f.trim(p, int64(start))
					firstFrom := func(time int64) broker.FoundOffset {
						for i := start; i < len(times); i++ {
							if times[i] >= time {
								return broker.FoundOffset{Offset: int64(i), Timestamp: times[i]}
							}
						}
						return broker.FoundOffset{Offset: -1, Timestamp: -1}
					}
					newest := int64(0)
					for time := int64(0); time <= 100; time += 5 {
						want := firstFrom(time)
						equal(t, "by time", f.offsets(time, p)[0], want)
						newest = max(newest, want.Timestamp)
					}
					equal(t, "newest", f.offsets(broker.MaxTimestamp, p)[0], firstFrom(newest))
				}
			})
		})
	}
}
