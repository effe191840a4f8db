package index

import (
	"maps"
	"slices"

	"varve/storage/codec"
)

// Limits on groups.
const (
	MaxGroups = 100_000
	// MaxNameSize bounds a group's name and a member's id, which are keys of rows.
	MaxNameSize = 1024
	// maxChangeSize bounds an encoded GroupChange, whose pieces wait in one row.
	maxChangeSize = 60 << 20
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

	// Set by apply.
	Saved  int64  // the journal's time
	pieces []byte // of a change whose last piece is yet to come
}

// Code implements codec.Value.
func (g *Group) Code(c *codec.Codec) {
	codec.Bool(c, &g.MemberEpochs)
	codec.Int(c, &g.Epoch)
	codec.Bytes(c, &g.State)
	codec.Int(c, &g.Saved)
	codec.Bytes(c, &g.pieces)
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

// GroupChange is a group's new row, and the members that changed or left.
type GroupChange struct {
	Group   Group
	Members []Member
}

// Code implements codec.Value.
func (m *GroupChange) Code(c *codec.Codec) {
	m.Group.Code(c)
	codec.List(c, &m.Members)
}

// Commands gives the commands that make the change to a group, in order.
func (m *GroupChange) Commands(name string) (commands []*SaveGroup) {
	at := 0
	for piece := range slices.Chunk(codec.Append(nil, m), commandRoom) {
		commands = append(commands, &SaveGroup{Name: Name(name), At: int64(at), Piece: piece})
		at += len(piece)
	}
	commands[len(commands)-1].Last = true
	return commands
}

// SaveGroup carries a piece of an encoded GroupChange, usually the whole. Only the
// last piece changes the group, so a term that ends between two leaves no group
// half in one generation and half in the next.
type SaveGroup struct {
	Name  Name
	At    int64 // where the piece starts
	Piece []byte
	Last  bool
}

// Code implements codec.Value.
func (m *SaveGroup) Code(c *codec.Codec) {
	m.Name.Code(c)
	codec.Int(c, &m.At)
	codec.Bytes(c, &m.Piece)
	codec.Bool(c, &m.Last)
}

func (*SaveGroup) tag() tag { return saveGroupTag }

func (m *SaveGroup) apply(a *applier) *Outcome {
	if refusal := a.openGroup(m.Name); refusal != 0 {
		return &Outcome{refusal}
	}
	row := *a.groups.get(m.Name)
	if m.At != 0 && m.At != int64(len(row.pieces)) || m.At+int64(len(m.Piece)) > maxChangeSize {
		return &Outcome{ErrMalformed}
	}
	if row.pieces = slices.Concat(row.pieces[:m.At], m.Piece); !m.Last {
		a.groups.put(m.Name, &row)
		return &Outcome{}
	}
	var change GroupChange
	if codec.Decode(row.pieces, &change) != nil {
		return &Outcome{ErrMalformed}
	}
	// States are copied, or each would keep its whole change in memory.
	for _, member := range change.Members {
		row := &member
		if member.State = slices.Clone(member.State); len(member.State) == 0 {
			row = nil
		}
		a.members.put(memberKey{m.Name, member.ID}, row)
		a.membersOf.set(m.Name, member.ID, row != nil)
	}
	g := change.Group
	a.groups.put(m.Name, &Group{MemberEpochs: g.MemberEpochs, Epoch: g.Epoch, State: slices.Clone(g.State), Saved: a.Time})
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

// GroupCount is the number of groups.
func (ix *Index) GroupCount() int {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return len(ix.state.groups.rows)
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
