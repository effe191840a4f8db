package index

import (
	"iter"
	"maps"
	"slices"

	"varve/storage/codec"
)

// Limits on groups.
const (
	MaxGroups = 100_000
	// MaxNameSize bounds a group's name and a member's id, which are keys of rows.
	MaxNameSize = 1024
)

// Name is a name that is the key of a row.
type Name string

// Code implements codec.Value.
func (n *Name) Code(c *codec.Codec) {
	if codec.String(c, n); len(*n) > MaxNameSize {
		c.Fail("name of %d bytes", len(*n))
	}
}

// Group is a consumer group as last settled. The index reads only what it needs
// to judge a commit of offsets; State is the coordinator's own.
type Group struct {
	// MemberEpochs is set for a group of the consumer protocol (KIP-848), whose
	// members each have an epoch. A classic group has one generation for all.
	MemberEpochs bool
	Epoch        int32
	State        []byte
	Saved        int64 // the journal's time, set by apply
}

// Code implements codec.Value.
func (g *Group) Code(c *codec.Codec) {
	codec.Bool(c, &g.MemberEpochs)
	codec.Int(c, &g.Epoch)
	codec.Bytes(c, &g.State)
	codec.Int(c, &g.Saved)
}

// Member is a member of a group. One with no State stands for its removal.
type Member struct {
	ID       Name
	Instance string // of a static member
	// Its commits are taken with an epoch from LeastEpoch to Epoch: it has given
	// up no partition in between.
	LeastEpoch, Epoch int32
	Classic           bool // it speaks the classic protocol
	State             []byte
}

// Code implements codec.Value.
func (m *Member) Code(c *codec.Codec) {
	m.ID.Code(c)
	codec.String(c, &m.Instance)
	codec.Int(c, &m.LeastEpoch)
	codec.Int(c, &m.Epoch)
	codec.Bool(c, &m.Classic)
	codec.Bytes(c, &m.State)
}

type memberKey struct{ Group, ID Name }

func (k *memberKey) Code(c *codec.Codec) {
	k.Group.Code(c)
	k.ID.Code(c)
}

// byGroup lists the rows of a table that belong to each group.
type byGroup[K comparable] map[Name]map[K]struct{}

func (b byGroup[K]) set(group Name, key K, present bool) {
	switch {
	case !present:
		if delete(b[group], key); len(b[group]) == 0 {
			delete(b, group)
		}
	case b[group] == nil:
		b[group] = map[K]struct{}{key: {}}
	default:
		b[group][key] = struct{}{}
	}
}

// SaveGroup records a change to a group. One too large for a command is split,
// with the group's own row in the last part.
type SaveGroup struct {
	Name    Name
	Members []Member
	Last    bool
	Group   Group // if Last
}

// Code implements codec.Value.
func (m *SaveGroup) Code(c *codec.Codec) {
	m.Name.Code(c)
	codec.List(c, &m.Members)
	codec.Bool(c, &m.Last)
	m.Group.Code(c)
}

// Parts divides the change into commands that each fit the journal.
func (m *SaveGroup) Parts() iter.Seq[*SaveGroup] {
	return func(yield func(*SaveGroup) bool) {
		for members, last := range chunks(m.Members, func(m *Member) int { return len(m.ID) + len(m.Instance) + len(m.State) + 32 }) {
			if !yield(&SaveGroup{m.Name, members, last, m.Group}) {
				return
			}
		}
	}
}

func (*SaveGroup) tag() tag { return saveGroupTag }

func (m *SaveGroup) apply(a *applier) *Outcome {
	if refusal := a.openGroup(m.Name); refusal != 0 {
		return &Outcome{refusal}
	}
	// States are copied, or each would keep its whole entry in memory.
	for _, member := range m.Members {
		row := &member
		if member.State = slices.Clone(member.State); len(member.State) == 0 {
			row = nil
		}
		a.members.put(memberKey{m.Name, member.ID}, row)
		a.membersOf.set(m.Name, member.ID, row != nil)
	}
	if m.Last {
		a.groups.put(m.Name, &Group{m.Group.MemberEpochs, m.Group.Epoch, slices.Clone(m.Group.State), a.Time})
	}
	return &Outcome{}
}

// openGroup makes a group's row if it has none.
func (a *applier) openGroup(name Name) Refusal {
	if a.groups.get(name) == nil {
		if len(a.groups.rows) >= MaxGroups {
			return ErrTooManyGroups
		}
		a.groups.put(name, &Group{})
	}
	return 0
}

// DeleteGroup removes a group that has no members, and its offsets.
type DeleteGroup struct {
	Name Name
	// KeepOffsets spares a group that has any.
	KeepOffsets bool
}

// Code implements codec.Value.
func (m *DeleteGroup) Code(c *codec.Codec) {
	m.Name.Code(c)
	codec.Bool(c, &m.KeepOffsets)
}

func (*DeleteGroup) tag() tag { return deleteGroupTag }

func (m *DeleteGroup) apply(a *applier) *Outcome {
	switch {
	case a.groups.get(m.Name) == nil:
		return &Outcome{ErrUnknownGroup}
	case len(a.membersOf[m.Name]) > 0 || m.KeepOffsets && len(a.offsetsOf[m.Name]) > 0:
		return &Outcome{ErrGroupNotEmpty}
	}
	for p := range a.offsetsOf[m.Name] {
		a.putOffset(m.Name, p, nil)
	}
	a.groups.put(m.Name, nil)
	return &Outcome{}
}

// StoredGroup is a group with its members, by id.
type StoredGroup struct {
	Group
	Members []Member
}

// Group gives a group, or nil.
func (ix *Index) Group(name string) *StoredGroup {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	s := ix.state
	row := s.groups.get(Name(name))
	if row == nil {
		return nil
	}
	g := &StoredGroup{Group: *row}
	for _, id := range slices.Sorted(maps.Keys(s.membersOf[Name(name)])) {
		g.Members = append(g.Members, *s.members.get(memberKey{Name(name), id}))
	}
	return g
}

// GroupNames lists the groups, in order.
func (ix *Index) GroupNames() []string {
	ix.mu.RLock()
	names := make([]string, 0, len(ix.state.groups.rows))
	for name := range ix.state.groups.rows {
		names = append(names, string(name))
	}
	ix.mu.RUnlock()
	slices.Sort(names)
	return names
}
