package index

import (
	"iter"
	"slices"

	"varve/storage/codec"
	"varve/storage/journal"
)

// Committed is where a group is to resume in a partition.
type Committed struct {
	Partition   Partition
	Offset      Offset
	LeaderEpoch int32
	Metadata    string
}

// Code implements codec.Value.
func (o *Committed) Code(c *codec.Codec) {
	o.Partition.Code(c)
	codec.Int(c, &o.Offset)
	codec.Int(c, &o.LeaderEpoch)
	codec.String(c, &o.Metadata)
}

// StoredOffset is a committed offset, with when and through whom it was.
type StoredOffset struct {
	Committed
	Time     int64
	Position journal.Position
	Through  journal.Incarnation
	Serial   uint64
}

// Code implements codec.Value.
func (o *StoredOffset) Code(c *codec.Codec) {
	o.Committed.Code(c)
	codec.Int(c, &o.Time)
	codec.Uint(c, &o.Position)
	codec.Uint(c, &o.Through)
	codec.Uint(c, &o.Serial)
}

type offsetKey struct {
	Group     Name
	Partition Partition
}

func (k *offsetKey) Code(c *codec.Codec) {
	k.Group.Code(c)
	k.Partition.Code(c)
}

func (a *applier) putOffset(group Name, p Partition, row *StoredOffset) {
	a.room.offsets += a.offsets.get(offsetKey{group, p}).weight() - row.weight()
	a.offsets.put(offsetKey{group, p}, row)
	a.offsetsOf.set(group, p, row != nil)
}

// Committer is who commits for a group. A negative Epoch is someone outside it,
// who may commit only while it has no members.
type Committer struct {
	Group, Member Name
	Instance      string
	Epoch         int32
}

// Code implements codec.Value.
func (m *Committer) Code(c *codec.Codec) {
	m.Group.Code(c)
	m.Member.Code(c)
	codec.String(c, &m.Instance)
	codec.Int(c, &m.Epoch)
}

// judge says whether a committer speaks for its group as last settled. No member
// learns of a new assignment before that is in the journal, so the order of
// entries alone fences the member who had a partition before.
func (s *state) judge(who Committer) Refusal {
	group, members := s.groups.get(who.Group), s.membersOf[who.Group]
	member := s.members.get(memberKey{who.Group, who.Member})
	switch {
	case who.Epoch < 0 && len(members) == 0:
		return 0
	case group == nil:
		return ErrUnknownGroup
	case !group.MemberEpochs && who.Epoch == group.Epoch+1:
		return ErrRebalancing // it has joined, and the generation is not settled yet
	case who.Instance != "" && !group.MemberEpochs && (member == nil || member.Instance != who.Instance):
		for id := range members {
			if s.members.get(memberKey{who.Group, id}).Instance == who.Instance {
				return ErrFencedInstance
			}
		}
		return ErrUnknownMember
	case member == nil:
		return ErrUnknownMember
	case member.LeastEpoch <= who.Epoch && who.Epoch <= member.Epoch:
		return 0
	case member.Classic:
		return ErrWrongGeneration
	}
	return ErrStaleMemberEpoch
}

// CommitOffsets stores a group's offsets. Its placements hold only refusals.
type CommitOffsets struct {
	Committer
	// A commit that was held up must not undo one that the client has made over
	// another connection since. Seen is the position that the frontend had applied
	// when the request came, and Serial numbers its requests as they come.
	Seen    journal.Position
	Serial  uint64
	Offsets []Committed

	// Unless Mode is Plain, the offsets wait for a producer's transaction.
	Mode        BatchMode
	Transaction Name
	Producer    ProducerRef
}

// Code implements codec.Value.
func (m *CommitOffsets) Code(c *codec.Codec) {
	m.Committer.Code(c)
	codec.Uint(c, &m.Seen)
	codec.Uint(c, &m.Serial)
	codec.List(c, &m.Offsets)
	if codec.Uint(c, &m.Mode); m.Mode != Plain {
		m.Transaction.Code(c)
		m.Producer.Code(c)
	}
}

// Parts divides the commit into commands that each fit the journal.
func (m *CommitOffsets) Parts() iter.Seq[*CommitOffsets] {
	return func(yield func(*CommitOffsets) bool) {
		for offsets := range chunks(m.Offsets, func(o *Committed) int { return len(o.Metadata) + 32 }) {
			part := *m
			if part.Offsets = offsets; len(offsets) == 0 || !yield(&part) {
				return
			}
		}
	}
}

func (*CommitOffsets) tag() tag { return commitOffsetsTag }

func (m *CommitOffsets) apply(a *applier) *Placements {
	result := &Placements{Time: a.Time, Each: make([]Placement, len(m.Offsets))}
	var verdict Refusal
	if m.Mode == Plain {
		verdict = a.judge(m.Committer)
	} else {
		verdict = a.checkStaging(m)
	}
	for i, o := range m.Offsets {
		refusal := verdict
		if refusal == 0 && !a.groupsOnly {
			_, refusal = a.log(o.Partition)
		}
		key := stagedKey{m.Producer.ID, offsetKey{m.Group, o.Partition}}
		if refusal == 0 && m.isOvertaken(a, key) {
			refusal = ErrOvertaken
		}
		row := &StoredOffset{o, a.Time, a.Position, a.Proposer, m.Serial}
		if refusal == 0 {
			refusal = a.roomForOffset(key, m.Mode, row)
		}
		if refusal == 0 {
			refusal = a.openGroup(m.Group)
		}
		result.Each[i].Refusal = refusal
		if refusal == 0 && m.Mode == Plain {
			a.putOffset(m.Group, o.Partition, row)
		} else if refusal == 0 {
			a.putStaged(key, row)
		}
	}
	return result
}

// isOvertaken reports whether the commit would undo one that may have been sent
// after it. A plain commit undoes what was staged before it, too.
func (m *CommitOffsets) isOvertaken(a *applier, key stagedKey) bool {
	if m.Mode != Plain {
		return m.overtakenBy(a.staged.get(key), a.Proposer)
	}
	for key.ProducerID = range a.stagersOf[key.offsetKey] {
		if m.overtakenBy(a.staged.get(key), a.Proposer) {
			return true
		}
	}
	return m.overtakenBy(a.offsets.get(key.offsetKey), a.Proposer)
}

// overtakenBy reports whether a stored offset may have been sent after this commit.
func (m *CommitOffsets) overtakenBy(stored *StoredOffset, proposer journal.Incarnation) bool {
	return stored != nil && stored.Position > m.Seen && (stored.Through != proposer || stored.Serial > m.Serial)
}

// DropOffsets removes some of a group's offsets, if they were committed before a time.
type DropOffsets struct {
	Group      Name
	Before     int64
	Partitions []Partition
}

// Code implements codec.Value.
func (m *DropOffsets) Code(c *codec.Codec) {
	m.Group.Code(c)
	codec.Int(c, &m.Before)
	codec.List(c, &m.Partitions)
}

func (*DropOffsets) tag() tag { return dropOffsetsTag }

func (m *DropOffsets) apply(a *applier) *Outcome {
	for _, p := range m.Partitions {
		if row := a.offsets.get(offsetKey{m.Group, p}); row != nil && row.Time < m.Before {
			a.putOffset(m.Group, p, nil)
		}
	}
	return &Outcome{}
}

func (a *applier) dropOffsetsOf(topic TopicID) {
	for key := range a.offsets.rows {
		if key.Partition.Topic == topic {
			a.putOffset(key.Group, key.Partition, nil)
		}
	}
	for key := range a.staged.rows {
		if key.Partition.Topic == topic {
			a.putStaged(key, nil)
		}
	}
}

// Offset gives a group's committed offset in a partition, or nil.
func (ix *Index) Offset(group string, p Partition) *StoredOffset {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return ix.state.offsets.get(offsetKey{Name(group), p})
}

// TopicOffset is a committed offset beside its topic.
type TopicOffset struct {
	Topic *Topic
	*StoredOffset
}

// Offsets gives all of a group's committed offsets, by partition. A deleted topic
// that has left one behind has no name.
func (ix *Index) Offsets(group string) []TopicOffset {
	var offsets []TopicOffset
	ix.mu.RLock()
	s := ix.state
	for p := range s.offsetsOf[Name(group)] {
		offsets = append(offsets, TopicOffset{StoredOffset: s.offsets.get(offsetKey{Name(group), p})})
	}
	ix.mu.RUnlock()
	for i, o := range offsets {
		if offsets[i].Topic = ix.Catalog().TopicByID(o.Partition.Topic); offsets[i].Topic == nil {
			offsets[i].Topic = &Topic{ID: o.Partition.Topic}
		}
	}
	slices.SortFunc(offsets, func(a, b TopicOffset) int { return a.Partition.Compare(b.Partition) })
	return offsets
}

// JudgeReader says why a member of a group of the consumer protocol may not read
// its offsets, or nil. Others always may.
func (ix *Index) JudgeReader(who Committer) error {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	group, member := ix.state.groups.get(who.Group), ix.state.members.get(memberKey{who.Group, who.Member})
	switch {
	case group == nil || !group.MemberEpochs || who.Member == "" && who.Epoch < 0:
		return nil
	case member == nil:
		return ErrUnknownMember
	case member.Epoch != who.Epoch:
		return ErrStaleMemberEpoch
	}
	return nil
}
