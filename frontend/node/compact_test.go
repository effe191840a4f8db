package node_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/protocol/batch"
	"varve/storage/objstore"
	"varve/test/faulty"
)

// compactionDelay is long enough for a merge, and the compaction after it.
const compactionDelay = 4 * mergeInterval

func TestTombstoneStaysForItsRetentionOnceCompacted(t *testing.T) {
	inCluster(t, func(_ *testing.T, c *cluster) {
		f := c.start()
		l := f.createCompacted("t", 1, time.Minute, "min.cleanable.dirty.ratio", "0.9")[0]
		f.put(l, "a", "b", "a")
		old := tombstone("b")
		old.Timestamp -= time.Hour.Milliseconds() // which does not count
		f.appendTo(l, nil, batch.None, old)
		time.Sleep(time.Minute)
		f.holds(l, 2, 3)
		time.Sleep(2 * compactionDelay)
		f.holds(l, 2)
	})
}

func TestCompactionWaitsForTheDirtyRatio(t *testing.T) {
	inCluster(t, func(_ *testing.T, c *cluster) {
		f := c.start()
		l := f.createCompacted("t", 1, 0, "min.cleanable.dirty.ratio", "0.5")[0]
		f.put(l, "a", "b", "c", "d")
		time.Sleep(compactionDelay)
		f.put(l, "a", "b")
		time.Sleep(10 * compactionDelay)
		f.holds(l, 0, 1, 2, 3, 4, 5)
		f.put(l, "a", "b", "c")
		time.Sleep(compactionDelay)
		f.holds(l, 3, 6, 7, 8)
	})
}

func TestMinimumLagKeepsYoungRecords(t *testing.T) {
	inCluster(t, func(_ *testing.T, c *cluster) {
		f := c.start()
		l := f.createCompacted("t", 1, 0, "min.compaction.lag.ms", inMillis(2*time.Minute))[0]
		f.put(l, "a", "a")
		time.Sleep(time.Minute)
		f.put(l, "a", "a")
		time.Sleep(time.Minute - time.Second)
		f.holds(l, 0, 1, 2, 3)
		time.Sleep(compactionDelay)
		f.holds(l, 1, 2, 3)
		time.Sleep(time.Minute)
		f.holds(l, 3)
	})
}

// The trickle makes merges join the record's extent to ever newer ones.
func TestMaximumLagOverridesTheDirtyRatio(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		const lag = 2 * time.Minute
		c.config.SegmentSize = 16 << 20
		f := c.start()
		l := f.createCompacted("t", 1, 0, "min.cleanable.dirty.ratio", "1", "max.compaction.lag.ms", inMillis(lag))[0]
		f.put(l, "a")
		time.Sleep(compactionDelay)
		f.put(l, "a")
		trickle := func(d time.Duration) {
			for start := time.Now(); time.Since(start) < d; time.Sleep(time.Second) {
				f.put(l, fmt.Sprint(l.end))
			}
		}
		trickle(lag / 2)
		equal(t, "the first offset, early", f.stored(l)[0], 0)
		trickle(lag/2 + mergeInterval)
		equal(t, "the first offset", f.stored(l)[0], 1)
	})
}

func TestRetentionActsOnlyBesideDelete(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		const retention = 4 * time.Minute
		kept := f.createCompacted("kept", 1, 0, "retention.ms", inMillis(retention))[0]
		both := f.createCompacted("both", 1, 0, "retention.ms", inMillis(retention), "cleanup.policy", "compact,delete")[0]
		for _, key := range []string{"a", "b"} {
			f.put(kept, key, key)
			f.put(both, key, key)
			time.Sleep(retention / 2)
		}
		time.Sleep(compactionDelay)
		f.holds(kept, 1, 3)
		both.start = f.offset(broker.Earliest, both.partition)
		equal(t, "the start", both.start, 2)
		f.holds(both, 3)
	})
}

func TestCompactedTopicRefusesNullKeysAndDeleteRecords(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		l := f.createCompacted("t", 1, 0, "cleanup.policy", "delete")[0]
		f.appendTo(l, nil, batch.None, f.record(small), batch.Record{}, f.keyed("a", small), f.keyed("a", small))
		time.Sleep(compactionDelay)
		f.holds(l, 0, 1, 2, 3)
		f.setSetting("t", "cleanup.policy", "compact")

		appended, err := f.submit(batchFor(l.partition, f.keyed("a", small), f.record(small)))()
		must(t, err)
		equal(t, "a null key is invalid", errors.Is(appended[0].Err, batch.ErrInvalid), true)
		cut, err := f.DeleteRecords(t.Context(), []broker.Cut{{Partition: l.partition, Offset: 1}})
		must(t, err)
		equal(t, "DeleteRecords", cut[0].Err, broker.ErrOnlyCompacted)
		time.Sleep(compactionDelay)
		f.holds(l, 0, 1, 3)
	})
}

func TestCompactionStopsAtTheStableOffset(t *testing.T) {
	for result, want := range map[outcome][]int64{committed: {2, 5}, aborted: {1, 5}} {
		inCluster(t, func(_ *testing.T, c *cluster) {
			f := c.start()
			l, open := f.createCompacted("t", 1, 0)[0], f.beginKeyed("writer")
			f.put(l, "a", "a")
			time.Sleep(mergeInterval + 2*time.Second)
			f.appendTo(l, open, batch.None, f.keyed("a", small))
			f.put(l, "b", "b", "b")
			time.Sleep(compactionDelay)
			f.holds(l, 1, 2, 3, 4, 5)
			f.decide(open, result)
			time.Sleep(compactionDelay)
			f.holds(l, want...)
		})
	}
}

func TestSeeksLandAfterAGap(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		l := f.createCompacted("t", 1, 0)[0]
		for _, key := range []string{"a", "b", "a", "a", "a", "c"} {
			f.put(l, key)
			time.Sleep(time.Millisecond)
		}
		f.appendTo(l, nil, batch.None, tombstone("c"))
		time.Sleep(2 * compactionDelay)
		f = f.replace()
		equal(t, "bounds", [2]int64{f.offset(broker.Earliest, l.partition), f.offset(broker.Latest, l.partition)}, [2]int64{0, 7})
		equal(t, "the newest record", f.offset(broker.MaxTimestamp, l.partition), 4)
		for offset, want := range []int64{1, 1, 4, 4, 4, -1, -1} {
			equal(t, "by time", f.offset(l.entries[offset].Timestamp, l.partition), want)
			r := l.reader(true)
			r.next = int64(offset)
			f.readOn(r, 1)
			equal(t, "by offset", append(r.seen, -1)[0], want)
		}
	})
}

func TestWaitingFetchRepeatsNothingThatIsCompactedUnderIt(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		logs := f.createCompacted("t", 2, 0)
		l := logs[0]
		f.put(l, "a")
		f.appendTo(l, nil, batch.None, f.keyed("b", large))
		f.put(l, "b")
		request := from(0, large/2, l.partition, logs[1].partition)
		request.MinBytes, request.MaxWait = large, 2*compactionDelay
		answers, client := make(chan []broker.Fetched), f.connect()
		go func() {
			fetched, _ := client.Fetch(t.Context(), request) // a failure gives no answers
			answers <- fetched
		}()
		time.Sleep(compactionDelay)
		f.put(l, "c")
		r := l.reader(false)
		f.takeKeyed(r, (<-answers)[0])
		f.readOn(r, large)
		equal(t, "offsets", fmt.Sprint(r.seen), "[0 2 3]")
	})
}

// awaitingCompaction fills a partition of several stages with each key twice, in
// uploads that settle as they are. Its cleanup.policy is still delete.
func (f *frontend) awaitingCompaction(topic string) *keyedLog {
	f.t.Helper()
	l := f.createCompacted(topic, 1, 0, "cleanup.policy", "delete")[0]
	for i := range 200 {
		f.appendTo(l, nil, batch.None, f.keyed(fmt.Sprint(i%100), 400))
	}
	f.awaitMerge()
	return l
}

func inSmallCluster(t *testing.T, test func(*testing.T, *cluster)) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.SegmentSize, c.config.CacheSize = 1024, 1
		test(t, c)
	})
}

func TestFailedReadAbandonsACompaction(t *testing.T) {
	inSmallCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		l := f.awaitingCompaction("t")
		time.Sleep(2 * grace)
		// The first stages can be read, and the last cannot.
		segments := c.keys("segments/")
		f.door.refuse(faulty.Get, segments[len(segments)-1], objstore.ErrInvalid)
		f.setSetting("t", "cleanup.policy", "compact")
		time.Sleep(10 * compactionDelay)
		within(t, "failures", f.metric("varve_merge_failures_total"), 1, 50)
		f.door.reopen()
		equal(t, "records", len(f.stored(l)), 200)
		time.Sleep(compactionDelay)
		f.holdsLatest(l, false)
	})
}

// kafka-go starts again on an answer with only an empty batch, and cannot parse
// several in a row.
func TestStageWithNoSurvivorLeavesNoEmptyBatch(t *testing.T) {
	inSmallCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		l := f.createCompacted("t", 1, 0, "cleanup.policy", "delete")[0]
		f.put(l, "early")
		for range 300 {
			f.appendTo(l, nil, batch.None, f.keyed("busy", 400))
		}
		f.awaitMerge()
		f.setSetting("t", "cleanup.policy", "compact")
		time.Sleep(compactionDelay)
		f.holds(l, 0, 300)
		for next := int64(0); next < l.end; {
			request := from(next, 1, l.partition)
			request.MaxWait = 10 * time.Second
			b, _, err := batch.Next(f.fetch(request)[0].Batches)
			must(t, err)
			equal(t, fmt.Sprint("records in the batch at ", next), b.Count(), 1)
			next = b.BaseOffset() + int64(b.Span())
		}
	})
}

func TestDamageHoldsUpTheCompactionOfOnlyItsPartitions(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.CacheSize = 1
		f := c.start()
		logs := f.createCompacted("t", 2, 0, "cleanup.policy", "delete")
		for _, l := range logs {
			f.put(l, "a", "a")
			f.awaitMerge()
		}
		key := c.keys("archives/")[0]
		whole := c.object(key)
		c.putObject(key, append(whole[:len(whole)-1:len(whole)-1], '!'))
		f.setSetting("t", "cleanup.policy", "compact")
		time.Sleep(4 * compactionDelay)
		f.holds(logs[1], 1)
		equal(t, "the log names the object", f.logged(key), true)

		c.putObject(key, whole)
		time.Sleep(compactionDelay)
		f.holds(logs[0], 1)
	})
}

func TestTrimAndDeletionDuringACompactionAreNotUndone(t *testing.T) {
	for _, start := range []int64{5, 150, 200} {
		inSmallCluster(t, func(t *testing.T, c *cluster) {
			f := c.start()
			l, deleted := f.awaitingCompaction("t"), f.awaitingCompaction("deleted")
			time.Sleep(grace)
			reached, release := f.holdPut("archives/", false)
			f.setSetting("t", "cleanup.policy", "compact,delete")
			f.setSetting("deleted", "cleanup.policy", "compact")
			<-reached
			l.start = start
			f.trim(l.partition, start)
			f.deleteTopic(deleted.partition)
			release()
			time.Sleep(2 * compactionDelay)
			f.holdsLatest(l, false)
			equal(t, "failures", f.metric("varve_merge_failures_total"), 0)
		})
	}
}

func TestMergeOfACompactionsInputsLosesNothing(t *testing.T) {
	inCluster(t, func(_ *testing.T, c *cluster) {
		c.config.SegmentSize = 16 << 20
		f := c.start()
		l := f.createCompacted("t", 1, 0, "cleanup.policy", "delete")[0]
		fill := func() {
			for range 5 {
				f.put(l, "a", fmt.Sprint(l.end))
				f.awaitMerge()
			}
		}
		fill()
		reached, release := f.holdPut("archives/", false)
		f.setSetting("t", "cleanup.policy", "compact")
		<-reached
		// The other frontend merges these, and then the small extents of all again.
		other := c.start()
		for range 5 {
			other.put(l, "a")
			time.Sleep(2 * mergeInterval)
		}
		release()
		time.Sleep(2 * compactionDelay)
		f.replace().holdsLatest(l, false)
	})
}

func TestLongCompactionDoesNotHoldUpMerging(t *testing.T) {
	inSmallCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		l, plain := f.awaitingCompaction("t"), f.createTopic("plain", 1)[0]
		time.Sleep(2 * grace)
		f.link.SetHook(func(call faulty.Call) {
			if call.Op == faulty.Get && !call.After && strings.HasPrefix(call.Key, "segments/") {
				time.Sleep(time.Second)
			}
		})
		f.setSetting("t", "cleanup.policy", "compact")
		time.Sleep(compactionDelay)
		f.write(1, small, plain)
		f.awaitMerge()
		equal(t, "bytes compacted by then", f.metric("varve_compacted_bytes_total"), 0)
		f.link.SetHook(nil)
		time.Sleep(compactionDelay)
		f.holdsLatest(l, false)
	})
}

func TestSmallCompactedPartitionsShareRequests(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.SegmentSize, c.config.CacheSize = 16<<20, 1
		f := c.start()
		logs := f.createCompacted("t", 3000, 0, "cleanup.policy", "delete")
		var batches []broker.Records
		records := []batch.Record{f.keyed("a", 10), f.keyed("a", 10)}
		for _, l := range logs {
			batches = append(batches, batchFor(l.partition, records...))
			l.note(broker.Appended{}, batch.None, new(committed), records)
		}
		f.accepted(f.submit(batches...))
		f.awaitMerge()
		f.door.takeReads()
		puts := f.link.Calls(faulty.Put)
		f.setSetting("t", "cleanup.policy", "compact")
		time.Sleep(compactionDelay)
		within(t, "reads", f.door.takeReads().count, 1, 2)
		within(t, "uploads", f.link.Calls(faulty.Put)-puts, 1, 5)
		for _, l := range logs {
			f.holds(l, 1)
		}
	})
}

func TestCompactionFreesSpace(t *testing.T) {
	inSmallCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		l := f.awaitingCompaction("t")
		f.setSetting("t", "cleanup.policy", "compact")
		time.Sleep(compactionDelay + 3*grace)
		within(t, "stored bytes", f.metric("varve_stored_bytes"), 100*400, 110*450)
		for _, offset := range []int{0, 99, 100, 199} {
			equal(t, fmt.Sprint("copies of offset ", offset), c.copies("", string(l.entries[offset].Value)), offset/100)
		}
	})
}
