package node_test

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"varve/storage/objstore"
	"varve/test/faulty"
	"varve/tiering"
)

func TestCacheStaysWithinItsBudget(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.CacheSize = 4 * segmentSize
		f := c.start()
		p := f.createTopic("t", 1)[0]
		for range 20 {
			f.write(1, segmentSize/2, p)
			size := 0
			for _, n := range f.cachedFiles() {
				size += n
			}
			within(t, "cached bytes", size, segmentSize/2, 4*segmentSize)
		}
		newest := from(19, 1, p)
		f.advance(newest, f.fetch(newest))
		equal(t, "reads for the newest record", f.door.takeReads().count, 0)
		f.readAll(segmentSize, p)
	})
}

func TestFailingDiskLosesNothingAndSaysSo(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		scratch := f.scratch()
		must(t, os.RemoveAll(scratch))
		f.write(10, large, p)
		time.Sleep(4 * grace)
		f.readAll(segmentSize, p)
		equal(t, "the log names the disk", f.logged("full or failing"), true)

		must(t, os.Mkdir(scratch, 0o700))
		f.awaitMerge()
		f.replace().readAll(segmentSize, p)
	})
}

func TestDamagedCachedFileIsFetchedAgain(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"flipped":   func(b []byte) []byte { b[len(b)-9]++; return b },
		"truncated": func(b []byte) []byte { return b[:len(b)/2] },
		"zeroed":    func(b []byte) []byte { return make([]byte, len(b)) },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *cluster) {
				f := c.start()
				partitions := f.createTopic("t", 2)
				f.write(2, large, partitions[0])
				f.write(2, large, partitions[1])
				for path := range f.cachedFiles() {
					content, err := os.ReadFile(path)
					must(t, errors.Join(err, os.WriteFile(path, damage(content), 0o600)))
				}
				// A consumer meets two of the files, and the merge the others.
				f.readAll(segmentSize, partitions[0])
				f.awaitMerge()
				equal(t, "reads", f.door.takeReads().count, 4)
				equal(t, "objects blamed", f.metric("varve_damaged_reads_total"), 0)
				f.replace().readAll(segmentSize, partitions...)
			})
		})
	}
}

func TestDamagedObjectIsAnErrorThatNamesItAndHoldsUpNoOther(t *testing.T) {
	for name, damage := range map[string]func(c *cluster, key string, content []byte){
		"flipped":   func(c *cluster, key string, b []byte) { b[len(b)-9]++; c.putObject(key, b) },
		"truncated": func(c *cluster, key string, b []byte) { c.putObject(key, b[:len(b)/2]) },
		"header":    func(c *cluster, key string, b []byte) { b[10]++; c.putObject(key, b) },
		"missing":   func(c *cluster, key string, _ []byte) { must(c.t, c.store().Delete(c.t.Context(), key)) },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *cluster) {
				f := c.start()
				p := f.createTopic("t", 1)[0]
				f.write(3, large, p)
				f.stop()
				key := c.keys("segments/")[1]
				intact := c.object(key)
				damage(c, key, bytes.Clone(intact))

				f = c.start()
				for range 2 { // before the others are merged, and after
					before, after := from(0, segmentSize, p), from(2, segmentSize, p)
					equal(t, "records before the damage", f.advance(before, f.fetch(before)), 1)
					answer := f.fetch(before)[0]
					if !errors.As(answer.Err, new(*tiering.DamageError)) || !strings.Contains(answer.Err.Error(), key) || len(answer.Batches) > 0 {
						t.Fatalf("got %d bytes and %v, want an error that names %s", len(answer.Batches), answer.Err, key)
					}
					equal(t, "records after the damage", f.advance(after, f.fetch(after)), 1)
					time.Sleep(4 * grace)
				}
				equal(t, "unmerged bytes", f.metric("varve_unmerged_bytes"), len(intact))

				c.putObject(key, intact)
				f.awaitMerge()
				f.readAll(segmentSize, p)
			})
		})
	}
}

func TestDamageInAnArchiveSparesItsOtherPartitions(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		partitions := f.createTopic("t", 2)
		f.write(1, large, partitions...)
		f.awaitMerge()
		key := c.keys("archives/")[0]
		content := c.object(key)
		content[large/2]++
		c.putObject(key, content)

		f = f.replace()
		f.fetch(from(0, large, partitions...))
		fetched := f.fetch(from(0, segmentSize, partitions...))
		if fetched[0].Err == nil {
			t.Fatal("the damaged partition has no error")
		}
		equal(t, "records of the other", f.advance(from(0, 0, partitions[1]), fetched[1:]), 1)
	})
}

// The store waits out other failures, so only ErrInvalid gets past it.
func TestFailedReadNeverMeansEmpty(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.write(3, large, p)
		f = f.replace()
		f.door.refuse(faulty.Get, "segments/", objstore.ErrInvalid)

		equal(t, "a fetch fails", errors.Is(f.fetch(from(0, large, p))[0].Err, objstore.ErrInvalid), true)
		equal(t, "a seek by time fails", errors.Is(f.offsets(0, p)[0].Err, objstore.ErrInvalid), true)
		time.Sleep(20 * grace)
		equal(t, "uploads", len(c.keys("segments/")), 3)
		f.door.reopen()
		f.awaitMerge()
		f.readAll(large, p)
	})
}

func TestFailedListingNeverMeansEmpty(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.write(1, segmentSize, p)
		f.door.refuse(faulty.List, "segments/", objstore.ErrInvalid)
		time.Sleep(20 * grace)
		equal(t, "the log says that collection is held up", f.logged("held up"), true)
		f.stop()

		blind := c.prepare(t.TempDir())
		blind.door.refuse(faulty.List, "checkpoints/", objstore.ErrInvalid)
		if err := blind.open(); err == nil {
			t.Fatal("a frontend that cannot list the checkpoints started")
		}
		c.start().readAll(large, p)
	})
}
