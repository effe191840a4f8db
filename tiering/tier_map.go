package tiering

import (
	"maps"
	"math"
	"slices"

	"varve/index"
	"varve/storage/segment"
)

// Stretch is the offsets [Base, Next) of a partition, and their bytes by where a
// read would find them. Only one of the sizes is not zero, unless short
// stretches were joined to keep within a limit.
type Stretch struct {
	Base, Next index.Offset
	Local      int64 // copied in this frontend's memory or on its disk
	Fresh      int64 // only in shared storage, and awaiting a merge
	Archived   int64 // only in the bucket, and merged
}

func (s Stretch) size() int64 { return s.Local + s.Fresh + s.Archived }

func (s Stretch) isLike(other Stretch) bool {
	return (s.Local > 0) == (other.Local > 0) && (s.Fresh > 0) == (other.Fresh > 0) && (s.Archived > 0) == (other.Archived > 0)
}

func (s *Stretch) absorb(next Stretch) {
	s.Next, s.Local, s.Fresh, s.Archived = next.Next, s.Local+next.Local, s.Fresh+next.Fresh, s.Archived+next.Archived
}

// TierMap tells where partitions' records are, by what the caches held when it was made.
type TierMap struct {
	survey *index.Survey
	copies map[segment.ID][]heldRange
}

type heldRange struct{ start, end int64 }

// NewTierMap notes what the caches hold.
func (t *Tiers) NewTierMap() (*TierMap, error) {
	copies := map[segment.ID][]heldRange{}
	t.memory.mu.Lock()
	for id, spans := range t.memory.spans {
		for _, s := range spans {
			if s.data != nil {
				copies[id] = append(copies[id], heldRange{s.start, s.end})
			}
		}
	}
	t.memory.mu.Unlock()
	t.disk.mu.Lock()
	for id := range t.disk.files {
		copies[id] = []heldRange{{0, math.MaxInt64}}
	}
	t.disk.mu.Unlock()
	survey, err := t.index.NewSurvey(slices.Collect(maps.Keys(copies)))
	return &TierMap{survey, copies}, err
}

// Of gives stretches that cover a partition's offsets in order: at most limit,
// which is at least one.
func (m *TierMap) Of(p index.Partition, limit int) (stretches []Stretch, err error) {
	var before Stretch
	err = m.survey.Walk(p, func(e index.Located) {
		before = m.place(e, before)
		stretches = appendStretch(stretches, before, limit)
	})
	return stretches, err
}

// place counts a transaction's marker, which is stored nowhere, with the extent before it.
func (m *TierMap) place(e index.Located, before Stretch) Stretch {
	s := Stretch{Base: e.Base, Next: e.Next}
	isMarker := e.Segment.Kind == segment.Marker
	holds := func(r heldRange) bool { return r.start <= e.Start && e.End() <= r.end }
	switch {
	case isMarker && before.Local > 0, slices.ContainsFunc(m.copies[e.Segment], holds):
		s.Local = e.Size
	case isMarker && before.Fresh > 0, e.FreshSize > 0:
		s.Fresh = e.Size
	default:
		s.Archived = e.Size
	}
	return s
}

// appendStretch keeps within the limit by joining the two smallest neighbours.
func appendStretch(stretches []Stretch, s Stretch, limit int) []Stretch {
	if n := len(stretches); n > 0 && stretches[n-1].isLike(s) {
		stretches[n-1].absorb(s)
		return stretches
	}
	if stretches = append(stretches, s); len(stretches) <= limit {
		return stretches
	}
	pair := func(i int) int64 { return stretches[i].size() + stretches[i+1].size() }
	least := 0
	for i := range len(stretches) - 1 {
		if pair(i) < pair(least) {
			least = i
		}
	}
	stretches[least].absorb(stretches[least+1])
	return slices.Delete(stretches, least+1, least+2)
}
