package node_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/storage/objstore"
	"varve/storage/objstore/dir"
	"varve/test/faulty"
	"varve/tiering"
)

// lender is a link to a directory, whose files the cache borrows.
type lender struct {
	*faulty.Driver
	directory *dir.Driver
}

func (l lender) OpenFile(key string) (objstore.File, error) { return l.directory.OpenFile(key) }

// inDirectory is inCluster on real files, with segments large enough to bypass the page cache.
func inDirectory(t *testing.T, test func(t *testing.T, c *cluster, root string)) {
	inCluster(t, func(t *testing.T, c *cluster) {
		root := t.TempDir()
		driver, err := dir.Open(root)
		must(t, err)
		c.bucket, c.config.SegmentSize = driver, 16*segmentSize
		test(t, c, root)
	})
}

func TestDamageInABorrowedFileIsAnErrorThatNamesItsObject(t *testing.T) {
	for name, damage := range map[string]func(own, other []byte) []byte{
		"flipped":   func(b, _ []byte) []byte { b[len(b)-9]++; return b },
		"truncated": func(b, _ []byte) []byte { return b[:len(b)/2+1] },
		"replaced":  func(_, other []byte) []byte { return other },
	} {
		for _, finder := range []string{"a consumer", "the merge"} {
			t.Run(name+", found by "+finder, func(t *testing.T) {
				inDirectory(t, func(t *testing.T, c *cluster, root string) {
					f := c.start()
					p := f.createTopic("t", 16)
					f.write(3, 16<<10, p...) // extents that are short enough to be merged, and neighbours
					keys, last := c.keys("segments/"), p[len(p)-1]
					intact, path := c.object(keys[1]), filepath.Join(root, keys[1])
					must(t, os.WriteFile(path, damage(bytes.Clone(intact), c.object(keys[0])), 0o600))
					if finder == "the merge" {
						time.Sleep(2 * mergeInterval)
					}
					for range 2 {
						answer := f.fetch(from(1, segmentSize, last))[0]
						if !errors.As(answer.Err, new(*tiering.DamageError)) || !strings.Contains(answer.Err.Error(), keys[1]) || len(answer.Batches) > 0 {
							t.Fatalf("got %d bytes and %v, want an error that names %s", len(answer.Batches), answer.Err, keys[1])
						}
						time.Sleep(2 * grace)
					}
					equal(t, "unmerged bytes", f.metric("varve_unmerged_bytes"), len(intact))
					within(t, "reads of the bucket", f.door.takeReads().count, 1, 200)

					must(t, os.WriteFile(path, intact, 0o600))
					f.awaitMerge()
					f.replace().readAll(segmentSize, p...)
				})
			})
		}
	}
}

func TestARequestLargerThanAllRoomInFlightReachesADirectory(t *testing.T) {
	inDirectory(t, func(t *testing.T, c *cluster, _ string) {
		f := c.start()
		p := f.createTopic("t", 12)
		tail := from(0, segmentSize, p[0])
		f.advance(tail, f.fetch(tail)) // a watcher has segments kept in memory
		var waits []func() ([]broker.Appended, error)
		for range 2 {
			var batches []broker.Records
			for _, each := range p {
				batches = append(batches, batchFor(each, c.record(8*segmentSize)))
			}
			waits = append(waits, f.submit(batches...), f.submit(batchFor(p[0], c.record(small))))
		}
		for i, wait := range waits {
			equal(t, "offset", f.accepted(wait), int64(i))
		}
		f.readAll(segmentSize, p...)
		within(t, "bytes read from memory", f.metric("varve_read_bytes_total", "memory"), 8*segmentSize, 4*int(c.config.SegmentSize))
		equal(t, "files copied", len(f.cachedFiles()), 0)
	})
}

func TestFrontendsOnOneDirectoryShareInlineBytesAndCollectThem(t *testing.T) {
	inDirectory(t, func(t *testing.T, c *cluster, _ string) {
		a, b := c.start(), c.start()
		p := a.createTopic("t", 2)
		for range 40 { // faster than a bucket's journal would take
			a.write(1, 15<<10, p...)
			b.write(1, 15<<10, p...)
			time.Sleep(5 * time.Millisecond)
		}
		equal(t, "uploads", len(c.keys("segments/")), 0)
		b.readAll(segmentSize, p...)
		c.await("collection", 2*time.Minute, func() bool { return len(c.keys("journal/")) < 20 })
		a.replace().readAll(segmentSize, p...)
	})
}
