package index

import (
	"strings"
	"testing"
)

func TestOffsetsAreBoundedAndThoseThatExistStillMove(t *testing.T) {
	f := newFixture(t)
	topic := f.createTopic("t", 4)
	f.state.room.offsets = 3
	commit := func(group Name, partition int32, metadata string) Refusal {
		return do(f, &CommitOffsets{
			Committer: Committer{Group: group, Epoch: -1}, Seen: f.position,
			Offsets: []Committed{{Partition: topic.Partition(partition), Metadata: metadata}},
		}).Each[0].Refusal
	}
	long := strings.Repeat("m", offsetWeightBytes)
	equal(t, "the first", commit("a", 0, ""), 0)
	equal(t, "one that counts twice", commit("b", 0, long), 0)
	equal(t, "one too many", commit("c", 1, ""), ErrTooManyOffsets)
	equal(t, "its group is made", f.state.groups.get("c") != nil, false)
	equal(t, "a move", commit("a", 0, "short"), 0)
	equal(t, "longer metadata", commit("a", 0, long), ErrTooManyOffsets)
	do(f, &DeleteGroup{Name: "b"})
	equal(t, "after a deletion", commit("c", 1, long), 0)
}

func TestRoomForOffsetsSurvivesARestart(t *testing.T) {
	f := &fixture{t: t}
	dir := t.TempDir()
	f.Index, _ = open(t, dir)
	p := f.createTopic("t", 1).Partition(0)
	do(f, &CommitOffsets{Committer: Committer{Group: "g", Epoch: -1}, Offsets: []Committed{{Partition: p, Metadata: strings.Repeat("m", 1000)}}})
	must(t, f.Close([]byte("head")))
	f.Index, _ = open(t, dir)
	equal(t, "room", f.state.room.offsets, MaxOffsets-4)
	must(t, f.Close(nil))
}

func TestProducersAreBoundedAndThoseThatExistGoOn(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	f.state.room.maxProducers = 2
	send := func(id int64, sequence int32) Refusal {
		b := plain(p)
		b.ProducerID, b.BaseSequence = id, sequence
		_, placed := f.commit(b)
		return placed[0].Refusal
	}
	equal(t, "the first", send(1, 0), 0)
	equal(t, "crowded", f.CrowdedWithProducers(), false)
	equal(t, "the second", send(2, 0), 0)
	equal(t, "crowded", f.CrowdedWithProducers(), true)
	equal(t, "one too many", send(3, 0), ErrTooManyProducers)
	equal(t, "one that is not idempotent", send(-1, 0), 0)
	equal(t, "the first again", send(1, 10), 0)
	do(f, &ExpireProducers{Before: timeOf(f.position)})
	equal(t, "after an expiry", send(3, 0), 0)
}
