package index

import (
	"math"
	"testing"

	"varve/storage/journal"
	"varve/storage/segment"
)

func TestRefusedAndRepeatedBatchesAreLeftOutOfExtents(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	first := Batch{Partition: p, Size: 100, Span: 10, ProducerID: 7}
	gap, second := first, first
	gap.BaseSequence, second.BaseSequence = 11, 10
	id, placed := f.commit(first, first, gap, plain(Partition{p.Topic, 1}), second)

	equal(t, "placements", [5]Placement(placed), [5]Placement{{}, {}, {Refusal: ErrOutOfOrderSequence}, {Refusal: ErrUnknownPartition}, {Offset: 10}})
	extents := f.extents(p)
	equal(t, "extents", len(extents), 2)
	equal(t, "bytes", [4]int64{extents[0].Start, extents[0].End(), extents[1].Start, extents[1].End()}, [4]int64{0, 100, 400, 500})
	equal(t, "the segment has space to reclaim since", f.row(id).Shrank, timeOf(f.position))
	f.checkConsistent()
}

func TestSequencesWrapAsKafkasDo(t *testing.T) {
	f := newFixture(t)
	b := Batch{Partition: f.createTopic("t", 1).Partition(0), Size: 100, Span: 10, ProducerID: 7, BaseSequence: math.MaxInt32 - 3}
	next := b
	next.BaseSequence = 6
	_, placed := f.commit(b, next, b)
	equal(t, "placements", [3]Placement(placed), [3]Placement{{}, {Offset: 10}, {}})
}

func TestDigestTellsResultsApart(t *testing.T) {
	digestAfter := func(batches int) uint32 {
		f := newFixture(t)
		p := f.createTopic("t", 1).Partition(0)
		for range batches {
			f.commit(plain(p))
		}
		_, digest, err := f.Apply(&journal.Decision{Position: 9, Members: f.members, Commands: []journal.Decided{by(self, &Commit{Number: 9, Batches: []Batch{plain(p)}})}})
		must(t, err)
		return digest
	}
	if digestAfter(1) == digestAfter(2) {
		t.Fatal("different offsets gave the same digest")
	}
}

func TestSwapIsTakenOrRefusedPerPartition(t *testing.T) {
	f := newFixture(t)
	kept, remade := f.createTopic("kept", 1).Partition(0), f.createTopic("remade", 1).Partition(0)
	in, _ := f.commit(plain(kept), plain(remade))
	swap := f.planSwap(1, 1, in)
	do(f, &DeleteTopic{remade.Topic})
	remade = f.createTopic("remade", 1).Partition(0)
	later, _ := f.commit(plain(remade))

	equal(t, "placements", [2]Placement(do(f, swap).Each), [2]Placement{{}, {Refusal: ErrUnknownTopic}})
	equal(t, "the kept topic's segment", f.extents(kept)[0].Segment, archived(1))
	equal(t, "the new topic's segment", f.extents(remade)[0].Segment, later)
	equal(t, "live bytes of the input", f.row(in).Live, 0)
	f.checkConsistent()
}

func TestSwapIsRefusedOnceItsInputsWereReplaced(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	in, _ := f.commit(plain(p))
	first, second := f.planSwap(1, 1, in), f.planSwap(2, 1, in)
	do(f, first)

	equal(t, "refusal", do(f, second).Each[0].Refusal, ErrStaleSegment)
	equal(t, "segment", f.extents(p)[0].Segment, archived(1))
	equal(t, "live bytes of the late archive", f.row(archived(2)).Live, 0)
	f.checkConsistent()
}

func TestSwapIsClippedToTheLogStart(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	var inputs []segment.ID
	for range 6 {
		id, _ := f.commit(plain(p))
		inputs = append(inputs, id)
	}
	swap := f.planSwap(1, 2, inputs...)
	do(f, &Trim{[]Cut{{p, 35}}})

	must(t, do(f, swap).Each[0].Refusal.Err())
	bounds, err := f.Bounds(p)
	must(t, err)
	equal(t, "bounds", bounds, Bounds{Start: 35, Next: 60, Bytes: 400, Stable: 60})
	f.checkConsistent()
}

func TestCondemnedNamesCanNeverBeCommitted(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	in, _ := f.commit(plain(p))
	swap := f.planSwap(1, 1, in)

	equal(t, "condemned", do(f, &Condemn{[]segment.ID{in, archived(1)}}).N, 1)
	equal(t, "forgotten", do(f, &Forget{[]segment.ID{in, archived(1)}}).N, 1)
	equal(t, "refusal", do(f, swap).Each[0].Refusal, ErrStaleSegment)
	equal(t, "segment", f.extents(p)[0].Segment, in)
	f.checkConsistent()
}

func TestCondemnedNameStaysSpentInTheEntryThatRetiresItsOwner(t *testing.T) {
	const newcomer = self + 1
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	in, _ := f.commit(plain(p))
	swap := f.planSwap(1, 1, in)
	do(f, &Condemn{[]segment.ID{archived(1)}})
	do(f, &Forget{[]segment.ID{archived(1)}})

	f.members = []journal.Incarnation{newcomer}
	results := f.enter(by(newcomer, &Commit{Number: 1, Batches: []Batch{plain(p)}}), by(self, swap))
	equal(t, "refusal", results[1].(*Placements).Each[0].Refusal, ErrStaleSegment)
}

func TestDeathIsFinalForANameCondemnedBeforeItsOwnerJoined(t *testing.T) {
	const newcomer = self + 1
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	do(f, &Condemn{[]segment.ID{uploaded(newcomer, 1)}})

	f.members = []journal.Incarnation{self, newcomer}
	results := f.enter(by(newcomer, &Commit{Number: 1, Batches: []Batch{plain(p)}}))
	equal(t, "refusal", results[0].(*Placements).Each[0].Refusal, ErrStaleSegment)
}

func TestMembersUploadIsNotCondemnedWhileItMayStillCommit(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	equal(t, "condemned", do(f, &Condemn{[]segment.ID{uploaded(self, 1), uploaded(retired, 1)}}).N, 1)
	_, placed := f.commit(plain(p))
	equal(t, "placement", placed[0], Placement{})
}

func TestJournalKeepsAnInlineSegmentUntilItIsForgotten(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	command := by(self, &Commit{Batches: []Batch{plain(p)}})
	command.InlineStart, command.InlineSize = 80, 100
	f.enter(command)
	at := f.position
	use := func() [2]journal.Position {
		keepFrom, releasedBelow := f.InlineUse()
		return [2]journal.Position{keepFrom, releasedBelow}
	}

	forget := &Forget{[]segment.ID{segment.InlineAt(at)}}
	do(f, forget)
	equal(t, "while it is live", use(), [2]journal.Position{at, 0})
	do(f, f.planSwap(1, 1, segment.InlineAt(at)))
	equal(t, "within its grace", use(), [2]journal.Position{at, 0})
	do(f, forget)
	equal(t, "once forgotten", use(), [2]journal.Position{math.MaxUint64, at + 1})
}

func TestLargestBatchFitsItsBoundInACommit(t *testing.T) {
	largest := Batch{Partition{math.MaxUint32, math.MaxInt32}, math.MaxInt32, math.MaxInt32, math.MaxInt64, math.MaxInt64, math.MinInt16, math.MinInt32, Enlisting, math.MaxInt64}
	equal(t, "bytes", len(Encode(&Commit{Batches: []Batch{largest}}))-len(Encode(new(Commit))), MaxBatchEncoding)
}
