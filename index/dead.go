package index

import (
	"slices"

	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/segment"
)

// seriesKey names the objects of one kind that one incarnation writes.
type seriesKey struct {
	Kind  segment.Kind
	Owner journal.Incarnation
}

func (k *seriesKey) Code(c *codec.Codec) {
	codec.Uint(c, &k.Kind)
	codec.Uint(c, &k.Owner)
}

// series makes death final after a segment's own row is gone: a name at or
// below Last can never be committed.
type series struct{ Last uint64 }

func (s *series) Code(c *codec.Codec) { codec.Uint(c, &s.Last) }

func (s *state) nameIsSpent(id segment.ID) bool {
	spent := s.series.get(seriesKey{id.Kind, id.Owner})
	return id.Number == 0 || spent != nil && id.Number <= spent.Last
}

// takeName spends a name and all before it, and reports whether it was neither
// spent nor listed as dead.
func (a *applier) takeName(id segment.ID) bool {
	if a.nameIsSpent(id) {
		return false
	}
	key := seriesKey{id.Kind, id.Owner}
	if a.series.get(key) == nil {
		// A retired incarnation can commit nothing, so its series need no row.
		for old := range a.series.rows {
			if !a.isMember(old.Owner) {
				a.series.put(old, nil)
			}
		}
	}
	a.series.put(key, &series{id.Number})
	return a.segments.get(id) == nil
}

// isMember counts one that this entry retires, if it still has commands in it.
func (a *applier) isMember(in journal.Incarnation) bool {
	_, found := slices.BinarySearch(a.Members, in)
	return found || slices.ContainsFunc(a.Commands, func(c journal.Decided) bool { return c.Proposer == in })
}

// Condemn lists as dead those of the given objects that nothing refers to, and
// makes sure that nothing ever will.
type Condemn struct{ Segments []segment.ID }

// Code implements codec.Value.
func (m *Condemn) Code(c *codec.Codec) { segment.CodeList(c, &m.Segments) }

func (*Condemn) tag() tag { return condemnTag }

func (m *Condemn) apply(a *applier) *Count {
	var condemned Count
	for _, id := range m.Segments {
		if id.Kind == segment.Inline || id.Kind == segment.Marker || a.segments.get(id) != nil {
			continue
		}
		if a.isMember(id.Owner) && !a.nameIsSpent(id) {
			// Refusing one upload of a member would let its later ones overtake
			// it. It is committed in time, or its owner is retired.
			if id.Kind == segment.Uploaded {
				continue
			}
			a.takeName(id)
		}
		a.putSegment(id, Segment{Level: Settled, Born: a.Position})
		condemned.N++
	}
	return &condemned
}

// Forget drops dead segments whose objects were deleted or, if they are inline,
// may now be.
type Forget struct{ Segments []segment.ID }

// Code implements codec.Value.
func (m *Forget) Code(c *codec.Codec) { segment.CodeList(c, &m.Segments) }

func (*Forget) tag() tag { return forgetTag }

func (m *Forget) apply(a *applier) *Count {
	var forgotten Count
	var objects int64
	for _, id := range m.Segments {
		row := a.segments.get(id)
		if row == nil || !row.Dead() || row.Born == a.Position {
			continue
		}
		if id.Kind == segment.Inline {
			n := a.changeCounters()
			n.ReleasedBelow = max(n.ReleasedBelow, journal.Position(id.Number)+1)
		} else {
			objects++
		}
		a.usage.count(id, row, -1)
		a.segments.put(id, nil)
		forgotten.N++
	}
	// A few commands can empty the index. The checkpoints from before would then
	// stay as large as it was, since so few entries make no new ones due.
	if objects > a.usage.Segments {
		a.changeCounters().ReleasedBelow = a.Position
	}
	return &forgotten
}
