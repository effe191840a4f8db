package index

import (
	"math"
	"testing"
)

var eagerly = Policy{Compacts: true, MaxLagMillis: math.MaxInt64, TombstoneMillis: 10_000}

// compactFresh commits a batch, and swaps it for one that is compacted.
func (f *fixture) compactFresh(p Partition, k Cleaning) Refusal {
	id, _ := f.commit(plain(p))
	swap := f.planSwap(id.Number, 1, id)
	k.Through = swap.Runs[0].Extents[0].Next
	swap.Cleaned = []Cleaning{k}
	return do(f, swap).Each[0].Refusal
}

func TestCompactedRunIsRefusedAfterAnotherCompaction(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	equal(t, "the first", f.compactFresh(p, Cleaning{}), 0)
	equal(t, "one from the same state", f.compactFresh(p, Cleaning{}), ErrStaleSegment)
	equal(t, "one from the new state", f.compactFresh(p, Cleaning{Rewrites: 1}), 0)
	f.checkConsistent()
}

func TestNewerTombstonesNeverDelayTheOldest(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	var times []int64
	for i := range int64(3) {
		must(t, f.compactFresh(p, Cleaning{Rewrites: i, Tombstones: true}).Err())
		times = append(times, timeOf(f.position)+eagerly.TombstoneMillis)
	}
	for now, want := range map[int64]Offset{times[0] - 1: 0, times[0]: 10, times[2] - 1: 10, times[2]: 30} {
		plan, err := f.PlanCompaction(p, eagerly, now)
		must(t, err)
		equal(t, "purge", plan.Purge, want)
		equal(t, "due", len(plan.Extents) > 0, want > 0)
	}
}
