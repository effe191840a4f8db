package index

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"

	"varve/storage/journal"
)

// modelGroup is a classic group of the model.
type modelGroup struct {
	generation int32
	members    map[Name]int32 // the generation in which each was saved
	offsets    map[Partition]StoredOffset
}

func (m *model) openGroup(name Name) *modelGroup {
	if m.groups[name] == nil {
		m.groups[name] = &modelGroup{members: map[Name]int32{}, offsets: map[Partition]StoredOffset{}}
	}
	return m.groups[name]
}

func (m *model) drawAboutGroup() (journal.Decided, any) {
	name, id := Name(fmt.Sprint(m.rng.IntN(2))), Name(fmt.Sprint(m.rng.IntN(2)))
	g := m.groups[name]
	switch m.rng.IntN(8) {
	case 0, 1:
		g = m.openGroup(name)
		g.generation++
		member := Member{ID: id, LeastEpoch: g.generation, Epoch: g.generation, Classic: true}
		if delete(g.members, id); m.rng.IntN(2) == 0 {
			member.State, g.members[id] = []byte("state"), g.generation
		}
		change := GroupChange{Group{Epoch: g.generation}, []Member{member}}
		return by(self, change.Commands(string(name))[0]), &Outcome{}
	case 2:
		command := &DeleteGroup{name, m.rng.IntN(2) == 0}
		if g == nil {
			return by(self, command), &Outcome{ErrUnknownGroup}
		} else if len(g.members) > 0 || command.KeepOffsets && len(g.offsets) > 0 {
			return by(self, command), &Outcome{ErrGroupNotEmpty}
		}
		delete(m.groups, name)
		return by(self, command), &Outcome{}
	case 3:
		p, _, _ := m.somePartition()
		before := m.entry.Time - m.rng.Int64N(20_000)
		if g != nil && g.offsets[p].Time < before {
			delete(g.offsets, p)
		}
		return by(self, &DropOffsets{name, before, []Partition{p}}), &Outcome{}
	}
	return m.drawOffsetCommit(name, id)
}

func (m *model) drawOffsetCommit(name, id Name) (journal.Decided, any) {
	p, _, refusal := m.somePartition()
	command := &CommitOffsets{
		Committer: Committer{Group: name, Member: id, Epoch: -1}, Seen: m.position - journal.Position(m.rng.Uint64N(min(20, uint64(m.position)))),
		Serial: m.rng.Uint64N(3), Offsets: []Committed{{p, Offset(m.rng.IntN(100)), 0, string(id)}},
	}
	if g := m.groups[name]; g != nil {
		command.Epoch = []int32{-1, g.generation, g.generation, g.generation + 1}[m.rng.IntN(4)]
		saved, isMember := g.members[id]
		switch old := g.offsets[p]; {
		case command.Epoch > g.generation:
			refusal = ErrRebalancing
		case !isMember && (command.Epoch >= 0 || len(g.members) > 0):
			refusal = ErrUnknownMember
		case isMember && saved != command.Epoch:
			refusal = ErrWrongGeneration
		case old.Position > command.Seen && old.Serial > command.Serial:
			refusal = ErrOvertaken
		}
	}
	for _, w := range m.writers {
		if row := w.staged[offsetKey{name, p}]; refusal == 0 && row.Position > command.Seen && row.Serial > command.Serial {
			refusal = ErrOvertaken
		}
	}
	if refusal == 0 {
		m.openGroup(name).offsets[p] = StoredOffset{command.Offsets[0], m.entry.Time, m.position, self, command.Serial}
	}
	return by(self, command), &Placements{m.entry.Time, []Placement{{Refusal: refusal}}}
}

func (m *model) compareGroups() {
	equal(m.t, "groups", m.GroupCount(), len(m.groups))
	for name, g := range m.groups {
		equal(m.t, "members", len(m.Group(string(name)).Members), len(g.members))
		offsets := map[Partition]StoredOffset{}
		for _, o := range m.Offsets(string(name)) {
			offsets[o.Partition] = *o.StoredOffset
		}
		if !maps.Equal(offsets, g.offsets) {
			m.t.Fatalf("group %s has the offsets %v, want %v", name, offsets, g.offsets)
		}
	}
}

func (f *fixture) change(group string, change GroupChange) {
	for _, command := range change.Commands(group) {
		equal(f.t, "refusal", do(f, command).Refusal, 0)
	}
}

func TestAChangeInPiecesAppliesWholeOrNotAtAll(t *testing.T) {
	f := newFixture(t)
	large := func(epoch int32) GroupChange {
		state := bytes.Repeat([]byte{byte(epoch)}, journal.MaxCommandSize+1)
		return GroupChange{Group{Epoch: epoch}, []Member{{ID: "a", Epoch: epoch, State: state}, {ID: "b", Epoch: epoch, State: state}}}
	}
	holds := func(epoch int32) {
		t.Helper()
		g := f.Group("g")
		equal(t, "epochs", [3]int32{g.Epoch, g.Members[0].Epoch, g.Members[1].Epoch}, [3]int32{epoch, epoch, epoch})
		equal(t, "state is whole", bytes.Equal(g.Members[1].State, large(epoch).Members[1].State), true)
	}
	f.change("g", large(1))

	pieces := new(large(2)).Commands("g")
	for _, piece := range pieces[:len(pieces)-1] {
		equal(t, "fits the journal", len(Encode(piece)) <= journal.MaxCommandSize, true)
		do(f, piece)
	}
	holds(1)
	_, err := f.Restore(bytes.NewReader(f.snapshot()))
	must(t, err)
	do(f, pieces[len(pieces)-1])
	holds(2)

	// The next term starts again where one was cut short.
	pieces = new(large(3)).Commands("g")
	do(f, pieces[0])
	equal(t, "a piece out of turn", do(f, pieces[2]).Refusal, ErrMalformed)
	f.change("g", large(4))
	holds(4)
}

func TestCommitsAreJudgedByTheSavedGroup(t *testing.T) {
	f := newFixture(t)
	p, state := f.createTopic("t", 1).Partition(0), []byte("state")
	f.change("classic", GroupChange{Group{Epoch: 5}, []Member{{"m", "i", 5, 5, true, state}}})
	f.change("consumer", GroupChange{Group{MemberEpochs: true, Epoch: 9}, []Member{{"m", "", 5, 7, false, state}, {"guest", "", 8, 8, true, state}}})
	for who, want := range map[Committer]Refusal{
		{"new", "", "", -1}:          0,
		{"none", "m", "", 1}:         ErrUnknownGroup,
		{"classic", "", "", -1}:      ErrUnknownMember,
		{"classic", "m", "i", 5}:     0,
		{"classic", "m", "i", 4}:     ErrWrongGeneration,
		{"classic", "m", "i", 6}:     ErrRebalancing,
		{"classic", "old", "i", 5}:   ErrFencedInstance,
		{"classic", "m", "j", 5}:     ErrUnknownMember,
		{"consumer", "m", "", 4}:     ErrStaleMemberEpoch,
		{"consumer", "m", "", 5}:     0,
		{"consumer", "m", "", 7}:     0,
		{"consumer", "m", "", 8}:     ErrStaleMemberEpoch,
		{"consumer", "guest", "", 7}: ErrWrongGeneration,
	} {
		got := do(f, &CommitOffsets{Committer: who, Seen: f.position, Offsets: []Committed{{Partition: p}}})
		equal(t, fmt.Sprint(who), got.Each[0].Refusal, want)
	}
}

func TestADelayedCommitUndoesNoLaterOne(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	commit := func(through journal.Incarnation, seen journal.Position, serial uint64) Refusal {
		command := &CommitOffsets{Committer: Committer{Group: "g", Epoch: -1}, Seen: seen, Serial: serial, Offsets: []Committed{{Partition: p}}}
		return f.enter(by(through, command))[0].(*Placements).Each[0].Refusal
	}
	seen := f.position
	equal(t, "the first", commit(self, seen, 5), 0)
	equal(t, "one behind it on the same frontend", commit(self, seen, 7), 0)
	equal(t, "one held up on the same frontend", commit(self, seen, 6), ErrOvertaken)
	equal(t, "one held up on another", commit(self+1, seen, 8), ErrOvertaken)
	equal(t, "its retry", commit(self+1, f.position, 9), 0)
}

func TestALargeCommitIsDividedToFitTheJournal(t *testing.T) {
	whole, offsets := CommitOffsets{Offsets: make([]Committed, 1000)}, 0
	for i := range whole.Offsets {
		whole.Offsets[i].Metadata = strings.Repeat("x", 4096)
	}
	for part := range whole.Parts() {
		equal(t, "fits the journal", len(Encode(part)) <= journal.MaxCommandSize, true)
		offsets += len(part.Offsets)
	}
	equal(t, "offsets", offsets, 1000)
}

func TestGroupsAreLimited(t *testing.T) {
	f := newFixture(t)
	p := f.createTopic("t", 1).Partition(0)
	for i := range MaxGroups {
		f.state.groups.rows[Name(fmt.Sprint(i))] = new(Group)
	}
	equal(t, "a new group", do(f, new(GroupChange).Commands("new")[0]).Refusal, ErrTooManyGroups)
	for name, want := range map[Name]Refusal{"new": ErrTooManyGroups, "7": 0} {
		got := do(f, &CommitOffsets{Committer: Committer{Group: name, Epoch: -1}, Offsets: []Committed{{Partition: p}}})
		equal(t, "a commit", got.Each[0].Refusal, want)
	}
}
