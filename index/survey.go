package index

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"varve/storage/segment"
)

// A Survey walks partitions in search of the extents that are fresh or lie in
// some chosen segments. It reads only the pages whose times meet those of such a
// segment, so its cost does not grow with the history that is retained.
type Survey struct {
	index *Index
	times []timeSpan // ascending and apart
}

// timeSpan is the Committed times from oldest to newest, both included.
type timeSpan struct{ oldest, newest int64 }

// NewSurvey prepares a survey of the fresh segments and the chosen ones.
func (ix *Index) NewSurvey(chosen []segment.ID) (*Survey, error) {
	var times []timeSpan
	for _, s := range ix.Restless(func(_ segment.ID, s *Segment) bool { return s.Level == Fresh && !s.Dead() }) {
		times = append(times, timeSpan{s.Oldest, s.Newest})
	}
	for _, id := range chosen {
		s, err := ix.Segment(id)
		if err != nil {
			return nil, err
		}
		if s != nil && !s.Dead() {
			times = append(times, timeSpan{s.Oldest, s.Newest})
		}
	}
	slices.SortFunc(times, func(a, b timeSpan) int { return cmp.Compare(a.oldest, b.oldest) })
	var joined []timeSpan
	for _, t := range times {
		if last := len(joined) - 1; last >= 0 && t.oldest <= joined[last].newest {
			joined[last].newest = max(joined[last].newest, t.newest)
		} else {
			joined = append(joined, t)
		}
	}
	return &Survey{ix, joined}, nil
}

func (v *Survey) meets(t timeSpan) bool {
	i := sort.Search(len(v.times), func(i int) bool { return v.times[i].newest >= t.oldest })
	return i < len(v.times) && v.times[i].oldest <= t.newest
}

// Walk shows visit, in order, extents that cover a partition's offsets. A page
// that holds nothing of interest is shown as one extent with no segment. The
// index is held meanwhile, so visit must not call it.
func (v *Survey) Walk(p Partition, visit func(Located)) error {
	_, err := viewLog(v.index, p, func(s *state, log *partitionLog) (none, error) {
		show := func(e Located) {
			if e.Base = max(e.Base, log.Start); e.Base < e.Next {
				visit(e)
			}
		}
		before := int64(math.MinInt64)
		for _, summary := range log.pages {
			// The last page may have grown since the survey was prepared.
			if summary.next == log.Next || v.meets(timeSpan{before, summary.committed}) {
				for _, e := range s.readPage(p, summary) {
					show(s.locate(e))
				}
			} else {
				show(Located{Extent: Extent{Base: summary.base, Next: summary.next, Size: summary.bytes}})
			}
			before = summary.committed
		}
		return none{}, nil
	})
	return err
}
