package node_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"varve/frontend/diagnose"
	"varve/storage/journal"
	"varve/storage/objstore"
	"varve/test/faulty"
)

func alone(store *objstore.Store) diagnose.Stores {
	return diagnose.Stores{Bucket: store, Journal: store}
}

// distant is a way into the bucket on which every call takes up to twice delay. It fails the test if it is written to.
func (c *cluster) distant(delay time.Duration) (diagnose.Stores, *faulty.Driver) {
	link := faulty.Wrap(c.bucket, uint64(c.sent), faulty.Faults{MaxDelay: delay})
	c.t.Cleanup(func() { equal(c.t, "writes", link.Calls(faulty.Put, faulty.Create, faulty.Delete), 0) })
	return alone(objstore.New(link, objstore.Options{})), link
}

func (c *cluster) verify(deep bool) *diagnose.Report {
	c.t.Helper()
	stores, _ := c.distant(0)
	report, err := diagnose.Verify(c.t.Context(), stores, deep, nil)
	must(c.t, err)
	return report
}

func findings(report *diagnose.Report) string {
	var all []string
	for _, f := range report.Findings {
		all = append(all, fmt.Sprint(f.Object, " ", f.Spans))
	}
	return strings.Join(all, "; ")
}

// holder gives the only object of a folder that holds a record's value, and where it is in it.
func (c *cluster) holder(folder string, p partition, offset int64) (key string, at int) {
	c.t.Helper()
	value := c.acknowledged[p][offset]
	equal(c.t, "copies", c.copies(folder, value), 1)
	keys := c.keys(folder)
	key = keys[slices.IndexFunc(keys, func(key string) bool { return bytes.Contains(c.object(key), []byte(value)) })]
	return key, bytes.Index(c.object(key), []byte(value))
}

// spoil changes an object, or deletes it if change gives nil, until mend is called.
func (c *cluster) spoil(key string, change func([]byte) []byte) (mend func()) {
	whole := c.object(key)
	if changed := change(slices.Clone(whole)); changed != nil {
		c.putObject(key, changed)
	} else {
		must(c.t, c.store().Delete(c.t.Context(), key))
	}
	return func() { c.putObject(key, whole) }
}

func deleted([]byte) []byte { return nil }

func flippedAt(at int) func([]byte) []byte {
	return func(object []byte) []byte { object[at] ^= 1; return object }
}

// churn writes to partitions until it is stopped, and counts the rounds that were acknowledged.
func (f *frontend) churn(partitions ...partition) (rounds func() int, stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var writing sync.WaitGroup
	var mu sync.Mutex
	var done int
	writing.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			f.write(1, []int{small, small, large}[i%3], partitions...)
			mu.Lock()
			done++
			mu.Unlock()
			time.Sleep(400 * time.Millisecond)
		}
	})
	stop = func() { cancel(); writing.Wait() }
	f.t.Cleanup(stop)
	return func() int { mu.Lock(); defer mu.Unlock(); return done }, stop
}

func TestVerifyNamesTheOffsetsOfADamagedSegment(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 2)
		f.write(10, small, p...)
		f.awaitMerge()
		f.trim(p[0], 4)
		f.write(2, large, p...)
		f.write(1, small, p[1])
		f.stop()
		equal(t, "findings", findings(c.verify(true)), "")
		equal(t, "offsets", c.verify(false).Offsets, 6+10+4+1)

		archive, inArchive := c.holder("archives/", p[1], 3)
		upload, inUpload := c.holder("segments/", p[1], 11)
		for _, fault := range []struct {
			key      string
			change   func([]byte) []byte
			deepOnly bool
			want     string
		}{
			{archive, deleted, false, "[{t 0 4 10} {t 1 0 10}]"},
			{archive, flippedAt(inArchive), true, "[{t 1 0 10}]"},
			{upload, deleted, false, "[{t 0 11 12} {t 1 11 12}]"},
			{upload, flippedAt(inUpload), true, "[{t 1 11 12}]"},
			{upload, flippedAt(8), true, "[{t 0 11 12}]"},
			{upload, func(object []byte) []byte { return object[:inUpload] }, false, "[{t 1 11 12}]"},
		} {
			mend := c.spoil(fault.key, fault.change)
			equal(t, "deep findings", findings(c.verify(true)), fault.key+" "+fault.want)
			if !fault.deepOnly {
				equal(t, "findings", findings(c.verify(false)), fault.key+" "+fault.want)
			}
			mend()
		}
	})
}

func TestVerifyFindsAHoleOfAnyLengthAndADamagedEntry(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 2)
		f.write(3, small, p...)
		f.write(40, small, p[1])
		f.stop()
		key, at := c.holder("journal/", p[1], 5)
		want := key + " [{t 1 5 -1}]"
		mend := c.spoil(key, flippedAt(at))
		equal(t, "findings", findings(c.verify(false)), want)
		mend()

		first, _ := journal.ParseEntryKey(key)
		for length := range journal.Position(30) {
			c.spoil(journal.EntryKey(first+length), deleted)
			report := c.verify(false)
			equal(t, "findings", findings(report), want)
			equal(t, "the hole's end is named", strings.HasSuffix(report.Findings[0].Problem, fmt.Sprint(" ", first+length)), length > 0)
		}
	})
}

func TestVerifyReadsOnFromACheckpointAndChecksEveryByteOfOne(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.CheckpointEntries, c.config.MergeInterval = 4, time.Hour
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.write(8, small, p)
		c.await("a checkpoint", time.Minute, func() bool { return len(c.keys("checkpoints/")) > 0 })
		f.write(1, small, p)
		f.stop()
		entry, _ := c.holder("journal/", p, 2)
		mend := c.spoil(entry, deleted)
		report := c.verify(false)
		equal(t, "findings", findings(report), entry+" [{t 0 2 3}]")
		equal(t, "offsets", report.Offsets, 9)
		mend()

		checkpoint := c.keys("checkpoints/")[0]
		for at := 0; at < len(c.object(checkpoint)); at += 3 {
			mend := c.spoil(checkpoint, flippedAt(at))
			equal(t, fmt.Sprint("findings for byte ", at), findings(c.verify(false)), checkpoint+" []")
			mend()
		}

		// A journal that has lost its end shows only by the checkpoint.
		anchor := strings.Replace(checkpoint, "checkpoints/", "journal/", 1)
		must(t, c.store().Delete(t.Context(), slices.DeleteFunc(c.keys("journal/"), func(key string) bool { return key < anchor })...))
		report = c.verify(false)
		equal(t, "object", report.Findings[0].Object, anchor)
	})
}

func TestVerifyFindsACheckpointOfAnotherHistory(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.CheckpointEntries, c.config.MergeInterval = 8, time.Hour
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.stop()
		common := c.keys("")
		branch := func(size int) string {
			must(t, c.store().Delete(t.Context(), slices.DeleteFunc(c.keys(""), func(key string) bool { return slices.Contains(common, key) })...))
			f := c.start()
			f.write(8, size, p)
			c.await("a checkpoint", time.Minute, func() bool { return len(c.keys("checkpoints/")) > 0 })
			f.stop()
			return c.keys("checkpoints/")[0]
		}
		key := branch(small)
		stranger := c.object(key)
		equal(t, "checkpoint", branch(2*small), key)
		c.putObject(key, stranger)
		equal(t, "findings", findings(c.verify(false)), key+" []")
	})
}

func TestVerifyRaisesNoAlarmWhileTheClusterCollectsBeneathIt(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.CheckpointEntries, c.config.MergeInterval, c.config.DeleteGrace = 8, time.Second, time.Second
		f := c.start()
		links := map[time.Duration]diagnose.Stores{}
		var misses sync.Map
		for _, delay := range []time.Duration{0, 100 * time.Millisecond, 400 * time.Millisecond} {
			stores, link := c.distant(delay)
			links[delay] = stores
			link.SetHook(func(call faulty.Call) {
				if folder, _, _ := strings.Cut(call.Key, "/"); call.Op == faulty.Get && call.Err != nil {
					misses.Store(folder, true)
				}
			})
		}
		f.churn(f.createTopic("t", 3, "retention.ms", "20000")...)
		for round := range 8 {
			for delay, stores := range links {
				time.Sleep(700 * time.Millisecond)
				report, err := diagnose.Verify(t.Context(), stores, round%2 == 0, nil)
				must(t, err)
				equal(t, fmt.Sprint("findings at a distance of ", delay), findings(report), "")
			}
		}
		for _, folder := range []string{"journal", "segments"} {
			_, missed := misses.Load(folder)
			equal(t, "collection overtook a read in "+folder, missed, true)
		}
	})
}
