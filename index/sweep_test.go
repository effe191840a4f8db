package index

import (
	"bytes"
	"testing"
)

func TestLargeDeletionHidesAtOnceAndReleasesInSteps(t *testing.T) {
	const pages = 3 * sweepPages
	for name, remove := range map[string]func(*fixture, *Topic){
		"trim": func(f *fixture, topic *Topic) {
			do(f, &Trim{[]Cut{{topic.Partition(0), ToEnd}, {topic.Partition(1), ToEnd}}})
		},
		"delete": func(f *fixture, topic *Topic) { do(f, &DeleteTopic{topic.ID}) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			topic := f.createTopic("t", 2)
			batches := make([]Batch, pages*pageCapacity)
			for i := range batches {
				batches[i] = plain(topic.Partition(int32(i % 2)))
			}
			id, _ := f.commit(batches...)

			remove(f, topic)
			bounds, _ := f.Bounds(topic.Partition(1))
			equal(t, "bounds", bounds, Bounds{Start: bounds.Next, Next: bounds.Next, Stable: bounds.Next})
			equal(t, "live bytes", f.row(id).Live, (pages-sweepPages)*pageCapacity*100)

			// A frontend that starts from a checkpoint takes the same steps.
			other := newFixture(t)
			_, err := other.Restore(bytes.NewReader(f.snapshot()))
			must(t, err)
			other.position = f.position
			for _, each := range []*fixture{f, other} {
				for range 2 {
					equal(t, "needs a sweep", each.NeedsSweep(), true)
					equal(t, "pages swept", do(each, new(Sweep)).N, sweepPages)
				}
				equal(t, "needs a sweep", each.NeedsSweep(), false)
				equal(t, "live bytes", each.row(id).Live, 0)
				each.checkConsistent()
			}
			equal(t, "states are equal", bytes.Equal(f.snapshot(), other.snapshot()), true)
		})
	}
}

func TestSwapNeverReachesBackOverUnsweptPages(t *testing.T) {
	f := newFixture(t)
	topic := f.createTopic("t", 2)
	batches := make([]Batch, 4*sweepPages*pageCapacity)
	for i := range batches {
		batches[i] = plain(topic.Partition(int32(i % 2)))
	}
	id, _ := f.commit(batches...)
	swap := f.planSwap(1, 4*pageCapacity, id)
	const start = 2 * pageCapacity * 10
	do(f, &Trim{[]Cut{{topic.Partition(0), ToEnd}, {topic.Partition(1), start}}})
	do(f, swap)
	for f.NeedsSweep() {
		do(f, new(Sweep))
	}
	f.checkConsistent()
	equal(t, "the merge that follows", do(f, f.planSwap(2, 4*pageCapacity, id)).Each[0].Refusal, 0)
}
