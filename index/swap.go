package index

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"

	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/segment"
)

// Swap moves runs of extents into the archives that a merge wrote. Each run is
// taken or refused on its own; the placements say which.
type Swap struct {
	Planned journal.Position // tells the archives of one merge from another's
	Inputs  []segment.ID     // ascending
	Outputs []Output         // ascending
	Runs    []Run
	Cleaned []Cleaning // one for each run if they were compacted, and otherwise none
}

// Output is an archive that the proposer wrote.
type Output struct {
	Number uint64
	Size   int64
	Level  Level
}

// Code implements codec.Value.
func (m *Swap) Code(c *codec.Codec) {
	codec.Uint(c, &m.Planned)
	segment.CodeList(c, &m.Inputs)
	codec.ListOf(c, &m.Outputs, func(c *codec.Codec, o *Output) {
		codec.Uint(c, &o.Number)
		codec.Int(c, &o.Size)
		codec.Uint(c, &o.Level)
	})
	codec.List(c, &m.Runs)
	if codec.List(c, &m.Cleaned); len(m.Cleaned) != 0 && len(m.Cleaned) != len(m.Runs) {
		c.Fail("%d runs, of which %d compacted", len(m.Runs), len(m.Cleaned))
	}
}

func (*Swap) tag() tag { return swapTag }

func (m *Swap) apply(a *applier) *Placements {
	// An output whose name is spent was condemned, and may be gone already.
	outputs := map[segment.ID]*Segment{}
	for _, o := range m.Outputs {
		id := segment.ID{Kind: segment.Archive, Owner: a.Proposer, Number: o.Number}
		if o.Level != Fresh && a.takeName(id) {
			outputs[id] = &Segment{Size: o.Size, Level: o.Level, Born: m.Planned, Oldest: math.MaxInt64}
		}
	}
	result := &Placements{Time: a.Time, Each: make([]Placement, len(m.Runs))}
	taken := map[Partition]Offset{}
	for i, run := range m.Runs {
		log, refusal := a.log(run.Partition)
		if log != nil {
			refusal = m.check(a, log, run, outputs, taken[run.Partition])
		}
		if refusal == 0 && len(m.Cleaned) > 0 && m.Cleaned[i].Rewrites != log.Rewrites {
			refusal = ErrStaleSegment
		}
		result.Each[i].Refusal = refusal
		kept := len(run.Extents)
		if refusal == 0 {
			taken[run.Partition] = run.Extents[kept-1].Next
			kept = sort.Search(kept, func(i int) bool { return run.Extents[i].Next > log.Start })
			a.replaceExtents(run.Partition, log, run.Extents[0].Base, taken[run.Partition], run.Extents[kept:])
			if len(m.Cleaned) > 0 {
				a.cleaned(run.Partition, log, run.Extents[0].Base, taken[run.Partition], m.Cleaned[i])
			}
		}
		for i, e := range run.Extents {
			if row := outputs[e.Segment]; row != nil && i < kept {
				row.Shrank = a.Time
			} else if row != nil {
				row.Live += e.Size
				row.Oldest, row.Newest = min(row.Oldest, e.Committed), max(row.Newest, e.Committed)
			}
		}
	}
	for id, row := range outputs {
		a.putSegment(id, *row)
	}
	return result
}

// check makes sure that a run is well formed, lies at or after an offset, and
// would replace whole extents that are still those that the merge read.
func (m *Swap) check(a *applier, log *partitionLog, run Run, outputs map[segment.ID]*Segment, after Offset) Refusal {
	if len(run.Extents) == 0 || run.Extents[0].Base < after {
		return ErrMalformed
	}
	from, next := run.Extents[0].Base, run.Extents[0].Base
	for _, e := range run.Extents {
		row := outputs[e.Segment]
		if row == nil {
			return ErrStaleSegment
		}
		if e.Base != next || e.Next <= e.Base || e.Start < 0 || e.Size <= 0 || e.Size > row.Size-e.Start {
			return ErrMalformed
		}
		next = e.Next
	}
	if next <= log.Start || next > log.Next {
		return ErrStaleSegment
	}
	// A page that began among those that await the sweep could take one's key, and be swept.
	if litter := a.litter[run.Partition]; len(litter) > 0 && from < litter[len(litter)-1].next {
		return ErrStaleSegment
	}
	for e := range a.extentsFrom(run.Partition, log, from) {
		_, wasRead := slices.BinarySearchFunc(m.Inputs, e.Segment, segment.ID.Compare)
		if !wasRead && !e.isMarker() || e.Base < from || e.Next > next || outputs[e.Segment] != nil {
			return ErrStaleSegment
		}
		if e.Next == next {
			break
		}
	}
	return 0
}

// Adopt settles uploaded segments as they are, because merging would not make
// their extents much longer.
type Adopt struct{ Segments []segment.ID }

// Code implements codec.Value.
func (m *Adopt) Code(c *codec.Codec) { segment.CodeList(c, &m.Segments) }

func (*Adopt) tag() tag { return adoptTag }

func (m *Adopt) apply(a *applier) *Count {
	var adopted Count
	for _, id := range m.Segments {
		if found := a.segments.get(id); id.Kind == segment.Uploaded && found != nil && found.Level == Fresh && !found.Dead() {
			row := *found
			row.Level = Settled
			a.putSegment(id, row)
			adopted.N++
		}
	}
	return &adopted
}

// RunsIn gives the extents that lie in the given segments, as the longest runs,
// in order of partition and offset. A run takes in the markers beside it.
func (ix *Index) RunsIn(ids []segment.ID) ([]Run, error) {
	wanted := make(map[segment.ID]bool, len(ids))
	oldest, newest := int64(math.MaxInt64), int64(math.MinInt64)
	partitions, err := view(ix, func(s *state) ([]Partition, error) {
		for _, id := range ids {
			if row := s.segments.get(id); row != nil && !row.Dead() {
				wanted[id], oldest, newest = true, min(oldest, row.Oldest), max(newest, row.Newest)
			}
		}
		return slices.Collect(maps.Keys(s.partitions.rows)), nil
	})
	slices.SortFunc(partitions, Partition.Compare)

	var runs []Run
	// Apply gets its turn between partitions.
	for i := 0; i < len(partitions) && err == nil; i++ {
		runs, err = view(ix, func(s *state) ([]Run, error) {
			return s.appendRuns(runs, partitions[i], wanted, oldest, newest), nil
		})
	}
	return runs, err
}

func (s *state) appendRuns(runs []Run, p Partition, wanted map[segment.ID]bool, oldest, newest int64) []Run {
	log := s.partitions.get(p)
	if log == nil {
		return runs
	}
	first, _ := slices.BinarySearchFunc(log.pages, oldest, func(page pageSummary, time int64) int { return cmp.Compare(page.committed, time) })
	if first == len(log.pages) {
		return runs
	}
	var run []Extent
	worthwhile := false // the run is more than markers
	end := func() {
		if worthwhile {
			runs = append(runs, Run{p, run})
		}
		run, worthwhile = nil, false
	}
	for e := range s.extentsFrom(p, log, s.beforeMarkers(p, log, first)) {
		if wanted[e.Segment] || e.isMarker() {
			run, worthwhile = append(run, e), worthwhile || wanted[e.Segment]
			continue
		}
		// Markers before a fresh extent are left to its merge, which may be under way:
		// of two swaps that took the same marker, the later would be refused.
		for worthwhile && run[len(run)-1].isMarker() && s.locate(e).FreshSize > 0 {
			run = run[:len(run)-1]
		}
		if end(); e.Committed > newest {
			break
		}
	}
	end()
	return runs
}

// beforeMarkers gives an offset at or before the markers that lead up to a page.
func (s *state) beforeMarkers(p Partition, log *partitionLog, page int) Offset {
	for page > 0 {
		page--
		if slices.ContainsFunc(s.readPage(p, log.pages[page]), func(e Extent) bool { return !e.isMarker() }) {
			break
		}
	}
	return log.pages[page].base
}
