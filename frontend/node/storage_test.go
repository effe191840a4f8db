package node_test

import (
	"errors"
	"testing"

	"varve/frontend/broker"
	"varve/index"
	"varve/tiering"
)

// stretches checks that the answer for a partition covers its offsets and its bytes.
func (f *frontend) stretches(p partition) []tiering.Stretch {
	f.t.Helper()
	results, err := f.Storage(f.t.Context(), []partition{p})
	must(f.t, err)
	must(f.t, results[0].Err)
	next, size := index.Offset(f.offset(broker.Earliest, p)), int64(0)
	for _, s := range results[0].Stretches {
		equal(f.t, "a stretch's base", s.Base, next)
		next, size = s.Next, size+s.Local+s.Fresh+s.Archived
	}
	equal(f.t, "the end of the stretches", int64(next), f.offset(broker.Latest, p))
	topics, err := f.Topics(f.t.Context(), []broker.TopicRef{p.Topic}, false)
	must(f.t, err)
	stored, err := f.StoredBytes(topics[0].Topic, p.Number)
	must(f.t, err)
	equal(f.t, "the bytes of the stretches", size, stored)
	return results[0].Stretches
}

func (f *frontend) tiers(p partition) (letters string) {
	f.t.Helper()
	for _, s := range f.stretches(p) {
		for i, size := range []int64{s.Local, s.Fresh, s.Archived} {
			if size > 0 {
				letters += "LFA"[i : i+1]
			}
		}
	}
	return letters
}

func TestStorageFollowsRecordsThroughTheTiers(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f := c.start()
		p := f.createTopic("t", 1)[0]
		equal(t, "tiers of an empty partition", f.tiers(p), "")
		f.write(2000, large, p) // several pages of extents
		f.awaitMerge()
		c.config.MergeInterval *= 1000
		f = f.replace()
		equal(t, "tiers on an empty disk", f.tiers(p), "A")
		f.write(3, large, p)
		equal(t, "tiers after a write", f.tiers(p), "AL")
		f = f.replace()
		f.write(1, small, p)
		equal(t, "tiers of the next frontend", f.tiers(p), "AFL")
		equal(t, "the first fresh offset", f.stretches(p)[1].Base, 2000)

		f.trim(p, 5)
		broker.Release(f.fetch(from(5, 1, p)))
		equal(t, "the first tier after reading it", f.tiers(p)[:1], "L")

		p.Number++
		results, err := f.Storage(t.Context(), []partition{p})
		must(t, err)
		equal(t, "an unknown partition is refused", errors.Is(results[0].Err, index.ErrUnknownPartition), true)
	})
}
