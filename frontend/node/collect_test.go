package node_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/protocol/batch"
	"varve/test/faulty"
)

func TestObjectIsDeletedOnlyOnceItIsDeadAndItsGraceHasPassed(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.door.refuse(faulty.Put, "archives/", faulty.ErrInjected)
		f.write(1, large, p)
		time.Sleep(20 * grace)
		equal(t, "uploads while merging fails", len(c.keys("segments/")), 1)

		f.door.reopen()
		f.awaitMerge()
		time.Sleep(grace - time.Second)
		equal(t, "uploads within the grace", len(c.keys("segments/")), 1)
		time.Sleep(2 * mergeInterval)
		equal(t, "uploads after it", len(c.keys("segments/")), 0)
		f.replace().readAll(large, p)
	})
}

func TestJournalIsNotCollectedPastLiveInlineBytes(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.CheckpointEntries = 4
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.door.refuse(faulty.Put, "archives/", faulty.ErrInjected)
		for range 60 {
			f.write(1, small, p)
			time.Sleep(time.Second)
		}
		first := c.acknowledged[p][0]
		equal(t, "copies in the journal", c.copies("journal/", first), 1)

		f = f.replace()
		f.readAll(large, p)
		c.await("collection", 2*time.Minute, func() bool { return c.copies("journal/", first) == 0 })
		f.replace().readAll(large, p)
	})
}

func TestLaggingReaderThatMeetsA404TakesABarrierAndLooksAgain(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		sequencer := c.start()
		p := sequencer.createTopic("t", 1)[0]
		f := c.start()
		sequencer.write(1, large, p)
		f.fetch(broker.FetchRequest{}) // a connection's first fetch takes a barrier

		// The frontend hears nothing while the segment is merged and deleted.
		read, rest := make(chan struct{}), make(chan struct{})
		f.link.SetHook(func(call faulty.Call) {
			if strings.HasPrefix(call.Key, "segments/") {
				<-read
			} else {
				<-rest
			}
		})
		c.network.Cut(sequencer.address, f.address)
		request := from(0, large, p)
		request.MaxWait = time.Minute
		var fetched []broker.Fetched
		var fetching sync.WaitGroup
		fetching.Go(func() { fetched, _ = f.Fetch(t.Context(), request) })
		time.Sleep(grace + 4*mergeInterval)
		left := len(c.keys("segments/"))
		close(read)
		time.Sleep(time.Second)
		c.network.Heal()
		close(rest)

		fetching.Wait()
		equal(t, "uploads left", left, 0)
		equal(t, "records", f.advance(request, fetched), 1)
		equal(t, "damaged reads", f.metric("varve_damaged_reads_total"), 0)
	})
}

func TestOrphansAreCollectedAndStrangersLeftAlone(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.write(1, segmentSize, p)
		strangers := []string{"archives/1-2", "notes.txt", "segments/notes.txt"}
		for _, key := range strangers {
			c.putObject(key, []byte("a stranger's"))
		}
		reached, release := f.holdPut("segments/", true)
		lost := c.record(large)
		wait := f.submit(batchFor(p, lost))
		<-reached
		f.link.Crash()
		release()

		f = f.replace()
		if _, err := wait(); err == nil {
			t.Fatal("the crashed frontend acknowledged")
		}
		equal(t, "copies of the orphan", c.copies("segments/", string(lost.Value)), 1)
		time.Sleep(20 * grace)
		equal(t, "copies after collection", c.copies("segments/", string(lost.Value)), 0)
		equal(t, "strangers", c.copies("", "a stranger's"), len(strangers))
		f.readAll(large, p)
	})
}

func TestArchiveCollectedAsAnOrphanIsNeverSwappedIn(t *testing.T) {
	inCluster(t, func(_ *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		reached, release := f.holdPut("archives/", true)
		f.write(3, large, p)
		<-reached
		c.await("the archive's deletion", 20*grace, func() bool { return len(c.keys("archives/")) == 0 })
		time.Sleep(grace)
		release()

		c.await("another merge", 4*grace, func() bool { return len(c.keys("segments/")) == 0 })
		f.replace().readAll(large, p)
	})
}

func TestRetentionByTimeLeavesAFewSmallObjectsAndThenWritesNothing(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1, "retention.ms", "80000")[0]
		for range 30 {
			f.write(1, large, p)
			f.write(1, small, p)
			time.Sleep(2 * time.Second)
		}
		equal(t, "start while all are young", f.offset(broker.Earliest, p), 0)
		time.Sleep(60 * time.Second)
		// Those of the first 40 s are due; an extent spans up to an eighth of the period.
		within(t, "start", f.offset(broker.Earliest, p), 40-10-4, 42)
		f.readAll(segmentSize, p)

		time.Sleep(3 * time.Minute)
		equal(t, "start once all are old", f.offset(broker.Earliest, p), 60)
		equal(t, "segments and archives", len(slices.Concat(c.keys("segments/"), c.keys("archives/"))), 0)
		equal(t, "copies of an inline record", c.copies("", c.acknowledged[p][59]), 0)
		within(t, "objects", len(c.keys("")), 1, 20)

		writes := f.link.Calls(faulty.Put, faulty.Create)
		time.Sleep(time.Hour)
		equal(t, "writes of an idle cluster", f.link.Calls(faulty.Put, faulty.Create), writes)
	})
}

func TestRetentionByBytesNeverUndershootsAndTheDefaultKeepsAll(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		limited, kept := f.createTopic("limited", 1, "retention.bytes", "30000")[0], f.createTopic("kept", 1)[0]
		f.accepted(f.submit(batchFor(kept, batch.Record{Timestamp: 1, Value: []byte("ancient")})))
		f.write(40, large, limited, kept)
		time.Sleep(3 * mergeInterval)
		within(t, "records left", 40-f.offset(broker.Earliest, limited), 10, 12)
		equal(t, "start by default", f.offset(broker.Earliest, kept), 0)
		f.readAll(segmentSize, limited, kept)
	})
}

func TestBadClockProposesNoExpiry(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1, "retention.ms", "900000")[0]
		f.write(1, small, p)
		f.link.SetSkew(-time.Hour)
		time.Sleep(20 * time.Minute)
		equal(t, "start", f.offset(broker.Earliest, p), 0)
		equal(t, "the log names the clock", f.logged("clock"), true)

		f.link.SetSkew(0)
		time.Sleep(2 * mergeInterval)
		equal(t, "start with a good clock", f.offset(broker.Earliest, p), 1)
	})
}
