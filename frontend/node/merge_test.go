package node_test

import (
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"

	"varve/index"
)

func TestTrimAndDeletionDuringAMergeAreNotUndone(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		trimmed, remade := f.createTopic("trimmed", 1)[0], f.createTopic("remade", 1)[0]
		reached, release := f.holdPut("archives/", false)
		f.write(10, large, trimmed, remade)
		<-reached
		f.trim(trimmed, 5)
		f.deleteTopic(remade)
		f.createTopic("remade", 1)
		f.write(10, large, remade)
		release()

		time.Sleep(4 * grace)
		f = f.replace()
		equal(t, "start", f.fetch(from(5, large, trimmed))[0].LogStart, 5)
		f.readAll(segmentSize, trimmed, remade)
		equal(t, "copies of a trimmed record", c.copies("", c.acknowledged[trimmed][0]), 0)
	})
}

func TestSegmentInLongExtentsIsNotRewritten(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		f.write(3, segmentSize, p)
		f.awaitMerge()
		time.Sleep(2 * grace)
		equal(t, "objects", [2]int{len(c.keys("segments/")), len(c.keys("archives/"))}, [2]int{3, 0})
		f.replace().readAll(1, p)
	})
}

func TestQuietPartitionsExtentsGrowWithTheLogarithmOfAge(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		// A run of 150 records is still small.
		c.config.SegmentSize = 16 << 20
		f := c.start()
		partitions := f.createTopic("t", 3)
		for range 150 {
			f.write(1, small, partitions...)
			f.awaitMerge()
		}
		time.Sleep(3 * grace)
		// 150 is 2·64 + 2·8 + 6, but a level is merged a moment after it is due.
		const most = 3 * 7
		within(t, "archives", len(c.keys("archives/")), 1, most)
		f.readAll(segmentSize, partitions...)

		state := filepath.Dir(f.scratch())
		f.stop()
		ix, _, err := index.Open(state, zap.NewNop())
		must(t, err)
		defer func() { must(t, ix.Close(nil)) }()
		found, err := ix.Locate(nil, ix.Topic("t").Partition(0), 0, 1<<30, false)
		extents := found.Extents
		must(t, err)
		within(t, "extents", len(extents), 1, most)
	})
}

func TestSpaceInASharedObjectIsReclaimed(t *testing.T) {
	for name, test := range map[string]struct {
		live  int32 // partitions, beside four that are deleted
		after time.Duration
	}{"mostly dead": {1, grace}, "mostly alive": {12, 288 * grace}} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *cluster) {
				f := c.start()
				kept, deleted := f.createTopic("kept", test.live), f.createTopic("deleted", 4)
				f.write(3, 1000, append(deleted, kept...)...)
				f.awaitMerge()
				value := c.acknowledged[deleted[0]][0]
				f.deleteTopic(deleted[0])

				time.Sleep(test.after)
				equal(t, "copies before it is due", c.copies("archives/", value), 1)
				time.Sleep(grace + 4*mergeInterval)
				equal(t, "copies", c.copies("", value), 0)
				f.replace().readAll(segmentSize, kept...)
			})
		})
	}
}
