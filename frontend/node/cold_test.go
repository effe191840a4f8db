package node_test

import (
	"fmt"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/protocol/batch"
	"varve/test/faulty"
)

// The largest ranged read, and the memory for all, at the tests' segment size.
const (
	requestSize = segmentSize / 4
	coldBudget  = 10 * segmentSize
)

// history writes rounds of batches of three records, a millisecond apart, merges
// them, and gives a frontend with an empty disk on a slow link.
func (c *cluster) history(partitionCount int32, rounds, size int) (f *frontend, partitions []partition, bytes int) {
	f = c.start()
	partitions = f.createTopic("t", partitionCount)
	for round := range rounds {
		var batches []broker.Records
		for _, p := range partitions {
			records := []batch.Record{c.record(size), c.record(size), c.record(size)}
			for i := range records {
				records[i].Timestamp = int64(3*round + i)
			}
			batches = append(batches, batchFor(p, records...))
			bytes += len(batches[len(batches)-1].Batch)
		}
		f.accepted(f.submit(batches...))
	}
	time.Sleep(4 * grace)
	f = f.replace()
	f.link.SetFaults(faulty.Faults{MaxDelay: 30 * time.Millisecond})
	f.door.takeReads()
	return f, partitions, bytes
}

func TestReplayReadsEachByteAboutOnceInLargeRequests(t *testing.T) {
	for _, shape := range []struct {
		partitions   int32
		rounds, size int
	}{{1, 700, 800}, {64, 16, 300}, {1000, 2, 80}} {
		t.Run(fmt.Sprint(shape.partitions, " partitions"), func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *cluster) {
				f, partitions, bytes := c.history(shape.partitions, shape.rounds, shape.size)
				for _, limit := range []int{1 << 20, 5000, 1} {
					if limit == 1 && len(partitions) > 64 {
						continue // one batch a fetch would take long
					}
					f.readAll(limit, partitions...)
					r := f.door.takeReads()
					t.Logf("limit %d: %+v for %d bytes", limit, r, bytes)
					within(t, "bytes read", r.bytes, bytes, bytes*3/2)
					within(t, "requests", r.count, 1, 4*bytes/requestSize)
					within(t, "largest request", r.largest, 1, requestSize)
					time.Sleep(time.Minute) // what was read leaves memory
				}
			})
		})
	}
}

func TestColdSeekCostsAFewSmallReads(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f, partitions, _ := c.history(1, 300, 800)
		request := from(451, 1000, partitions...)
		equal(t, "records from inside a batch", f.advance(request, f.fetch(request)), 2)
		r := f.door.takeReads()
		within(t, "requests for an offset", r.count, 1, 2)
		within(t, "bytes for an offset", r.bytes, 1, 2*requestSize)

		equal(t, "offset for a time", f.offset(100, partitions[0]), 100)
		r = f.door.takeReads()
		within(t, "requests for a time", r.count, 1, 2)
		within(t, "bytes for a time", r.bytes, 1, 2*requestSize)
	})
}

func TestReadAheadIsSharedAndBounded(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f, partitions, bytes := c.history(1, 700, 800)
		var readers [3]frontend
		var requests [3]broker.FetchRequest
		for i := range readers {
			readers[i], requests[i] = *f, from(0, requestSize, partitions...)
			readers[i].Client = f.connect()
		}
		read, furthest := 0, 0
		for requests[0].Partitions[0].Offset < 3*700 {
			for i := range readers {
				f.advance(requests[i], readers[i].fetch(requests[i]))
			}
			time.Sleep(100 * time.Millisecond)
			read += f.door.takeReads().bytes
			furthest = max(furthest, read-int(requests[0].Partitions[0].Offset)*(bytes/700)/3)
		}
		within(t, "bytes read for three readers", read, bytes, bytes*5/4)
		within(t, "bytes read ahead", furthest, 4*requestSize, coldBudget)
	})
}

func TestAnotherFrontendsFreshSegmentIsFetchedOnce(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		writer := c.start()
		partitions := writer.createTopic("t", 8)
		f := c.start()
		writer.write(1, large, partitions...)
		writer.write(1, small, partitions[0])
		for _, p := range partitions {
			f.Client = f.connect()
			f.readAll(segmentSize, p)
		}
		equal(t, "reads", f.door.takeReads().count, 1)
	})
}
