package index

import (
	"cmp"
	"math"
	"slices"

	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/segment"
)

// Level says how far along merging a segment is. Between Fresh and Settled are
// the archives of small extents, by how often those have been merged.
type Level uint8

// The first and last levels.
const (
	Fresh   Level = 0
	Settled Level = math.MaxUint8
)

// Segment is the index's account of a stored segment. It is dead once Live is
// zero, which is final, and is then listed until it is deleted and forgotten.
type Segment struct {
	Size  int64
	Live  int64 // bytes that extents refer to
	Level Level
	// Batches counts those that a fresh segment was committed with.
	Batches int64
	// Born orders segments: the position of the commit, or for an archive that
	// at which its merge was planned.
	Born journal.Position
	// Oldest and Newest bound the Committed times of its extents.
	Oldest, Newest int64
	// Shrank is when it first held bytes that no extent refers to or, once it is
	// dead, when it died. It is zero for a segment that is whole.
	Shrank int64
}

// Code implements codec.Value.
func (s *Segment) Code(c *codec.Codec) {
	codec.Int(c, &s.Size)
	codec.Delta(c, &s.Live, s.Size)
	codec.Uint(c, &s.Level)
	codec.Int(c, &s.Batches)
	codec.Uint(c, &s.Born)
	codec.Int(c, &s.Oldest)
	codec.Delta(c, &s.Newest, s.Oldest)
	codec.Int(c, &s.Shrank)
}

// Dead reports whether nothing refers to the segment any more.
func (s *Segment) Dead() bool { return s.Live == 0 }

// atRest reports whether no merge or collection has business with the segment.
func (s *Segment) atRest() bool { return s.Level == Settled && s.Shrank == 0 && !s.Dead() }

// Usage sums up the segments.
type Usage struct {
	Segments, Bytes                 int64 // dead ones included, until they are forgotten
	UnmergedSegments, UnmergedBytes int64 // fresh and alive
	UnmergedInlineBytes             int64
	InlineBytes                     int64 // that the journal must keep
}

func (u *Usage) count(id segment.ID, s *Segment, sign int64) {
	if s == nil {
		return
	}
	u.Segments += sign
	u.Bytes += sign * s.Size
	var inline int64
	if id.Kind == segment.Inline {
		inline = sign * s.Size
	}
	u.InlineBytes += inline
	if s.Level == Fresh && !s.Dead() {
		u.UnmergedSegments += sign
		u.UnmergedBytes += sign * s.Size
		u.UnmergedInlineBytes += inline
	}
}

func (a *applier) putSegment(id segment.ID, row Segment) {
	if row.Dead() {
		row.Shrank = a.Time
	}
	a.usage.count(id, a.segments.get(id), -1)
	a.usage.count(id, &row, +1)
	a.segments.put(id, &row)
}

// release lets go of an extent's bytes.
func (a *applier) release(e Extent) {
	if e.Segment.Kind == segment.Marker {
		return
	}
	found := a.segments.get(e.Segment)
	if found == nil {
		a.noteDamage(codec.ErrCorrupt)
		return
	}
	row := *found
	row.Live, row.Shrank = row.Live-e.Size, cmp.Or(row.Shrank, a.Time)
	a.putSegment(e.Segment, row)
}

// Listed is a segment with its id.
type Listed struct {
	ID segment.ID
	Segment
}

// Usage sums up the segments.
func (ix *Index) Usage() Usage {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return ix.state.usage
}

// Restless lists, oldest first, the segments that match among those that are
// not yet settled, have shrunk or are dead.
func (ix *Index) Restless(match func(segment.ID, *Segment) bool) []Listed {
	var listed []Listed
	ix.mu.RLock()
	for id, row := range ix.state.segments.rows {
		if row != nil && !row.atRest() && match(id, row) {
			listed = append(listed, Listed{id, *row})
		}
	}
	ix.mu.RUnlock()
	slices.SortFunc(listed, func(a, b Listed) int { return cmp.Or(cmp.Compare(a.Born, b.Born), a.ID.Compare(b.ID)) })
	return listed
}

// Segment gives the account of a segment, or nil if it has none.
func (ix *Index) Segment(id segment.ID) (*Segment, error) {
	return view(ix, func(s *state) (*Segment, error) { return s.segments.get(id), nil })
}

// InlineUse implements journal.Machine.
func (ix *Index) InlineUse() (keepFrom, releasedBelow journal.Position) {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	keepFrom = math.MaxUint64
	for id, row := range ix.state.segments.rows {
		if row != nil && id.Kind == segment.Inline {
			keepFrom = min(keepFrom, journal.Position(id.Number))
		}
	}
	return keepFrom, cmp.Or(ix.state.counters.get(none{}), new(counters)).ReleasedBelow
}
