package index

import (
	"maps"
	"slices"
)

// sweepPages bounds the pages that one command lets go of, and so for how long
// deleting terabytes holds up everything else: about 20 ms at a time.
const sweepPages = 512

// discardPages takes the pages that lie wholly below a log's start out of it,
// and gives the bytes that they refer to.
func (s *state) discardPages(p Partition, log *partitionLog) (bytes int64) {
	n := log.pageAt(log.Start)
	if n == 0 {
		return 0
	}
	for _, summary := range log.pages[:n] {
		bytes += summary.bytes
	}
	s.litter[p], log.pages = append(s.litter[p], log.pages[:n]...), log.pages[n:]
	return bytes
}

// Sweep goes on letting go of the extents of records that were deleted.
type Sweep struct{ none }

func (*Sweep) tag() tag { return sweepTag }

func (*Sweep) apply(a *applier) *Count { return &Count{a.sweep()} }

func (a *applier) sweep() (pages int) {
	for _, p := range slices.SortedFunc(maps.Keys(a.litter), Partition.Compare) {
		n := min(len(a.litter[p]), sweepPages-pages)
		for _, summary := range a.litter[p][:n] {
			for _, e := range a.readPage(p, summary) {
				a.release(e)
			}
			a.pages.put(pageKey{p, summary.base}, nil)
		}
		if pages += n; n < len(a.litter[p]) {
			a.litter[p] = a.litter[p][n:]
			break
		}
		delete(a.litter, p)
	}
	return pages
}

// NeedsSweep reports whether Sweep would do anything.
func (ix *Index) NeedsSweep() bool {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return len(ix.state.litter) > 0
}
