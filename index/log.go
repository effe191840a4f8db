package index

import (
	"iter"
	"math"
	"slices"
	"sort"

	"varve/storage/codec"
)

// pageCapacity is how many extents share a row. Delta coding within a page is
// what keeps the index small.
const pageCapacity = 64

// Bounds is what a partition holds: the offsets [Start, Next).
type Bounds struct {
	Start, Next Offset
	Bytes       int64 // of its extents; the first may begin before Start
	// Stable is where the first undecided transaction begins, or else Next.
	Stable Offset
}

// partitionLog is a partition's bounds and the directory of its extents, which
// cover [Start, Next) without gap or overlap.
type partitionLog struct {
	Start, Next Offset
	Bytes       int64
	Open        []openSpan // ascending
	cleanliness

	// Derived from their tables; ascending.
	pages  []pageSummary
	aborts []Abort
}

func (l *partitionLog) bounds() Bounds { return Bounds{l.Start, l.Next, l.Bytes, l.stable()} }

func (l *partitionLog) Code(c *codec.Codec) {
	codec.Int(c, &l.Start)
	codec.Int(c, &l.Next)
	codec.Int(c, &l.Bytes)
	codec.List(c, &l.Open)
	l.cleanliness.Code(c)
}

type pageKey struct {
	Partition Partition
	Base      Offset
}

func (k *pageKey) Code(c *codec.Codec) {
	k.Partition.Code(c)
	codec.Int(c, &k.Base)
}

// page is consecutive extents, at least one.
type page struct{ Extents []Extent }

func (p *page) Code(c *codec.Codec) {
	if codeExtents(c, &p.Extents); len(p.Extents) == 0 {
		c.Fail("empty page")
	}
}

// pageSummary is enough to find the right page without reading any.
type pageSummary struct {
	base, next              Offset
	maxTimestamp, committed int64
	extents                 int
	bytes                   int64
}

func (p *page) summary() pageSummary {
	s := pageSummary{base: p.Extents[0].Base, maxTimestamp: math.MinInt64, extents: len(p.Extents)}
	for i := range p.Extents {
		s.cover(&p.Extents[i])
	}
	return s
}

func (s *pageSummary) cover(e *Extent) {
	s.bytes += e.Size
	s.next, s.committed, s.maxTimestamp = e.Next, e.Committed, max(s.maxTimestamp, e.MaxTimestamp)
}

// pageAt is the index of the first page that ends after an offset.
func (l *partitionLog) pageAt(offset Offset) int {
	return sort.Search(len(l.pages), func(i int) bool { return l.pages[i].next > offset })
}

// readPage gives no extents only if the database is damaged.
func (s *state) readPage(p Partition, summary pageSummary) []Extent {
	if found := s.pages.get(pageKey{p, summary.base}); found != nil {
		return found.Extents
	}
	s.noteDamage(codec.ErrCorrupt)
	return nil
}

// extentsFrom yields the extents that end after an offset, in order.
func (s *state) extentsFrom(p Partition, log *partitionLog, offset Offset) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		for _, summary := range log.pages[log.pageAt(offset):] {
			extents := s.readPage(p, summary)
			first := sort.Search(len(extents), func(i int) bool { return extents[i].Next > offset })
			for _, e := range extents[first:] {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// appendExtent adds an extent that begins at the log's end.
func (a *applier) appendExtent(p Partition, log *partitionLog, e Extent) {
	log.Next, log.Bytes = e.Next, log.Bytes+e.Size
	a.partitions.put(p, log)
	a.changed = append(a.changed, p)
	if n := len(log.pages); n > 0 {
		last := &log.pages[n-1]
		key := pageKey{p, last.base}
		if tail := a.pages.get(key); tail != nil {
			absorbed := tail.Extents[len(tail.Extents)-1].Absorb(e)
			if absorbed || last.extents < pageCapacity {
				if !absorbed {
					tail.Extents = append(tail.Extents, e)
				}
				last.extents = len(tail.Extents)
				last.cover(&e)
				a.pages.put(key, tail)
				return
			}
		} else {
			a.noteDamage(codec.ErrCorrupt)
		}
	}
	log.pages = append(log.pages, a.putPage(p, []Extent{e}))
}

func (a *applier) putPage(p Partition, extents []Extent) pageSummary {
	written := &page{extents}
	a.pages.put(pageKey{p, extents[0].Base}, written)
	return written.summary()
}

// replaceExtents lets go of the extents that lie within [from, next), and puts
// others, whose segments already count them, in their place.
func (a *applier) replaceExtents(p Partition, log *partitionLog, from, next Offset, with []Extent) {
	first := log.pageAt(from)
	end := min(log.pageAt(next-1)+1, len(log.pages))
	// Taking in a neighbour that has room keeps pages full over the years.
	if first > 0 && log.pages[first-1].extents < pageCapacity {
		first--
	}
	var before, after []Extent
	for _, summary := range log.pages[first:end] {
		for _, e := range a.readPage(p, summary) {
			switch {
			case e.Base < from:
				before = append(before, e)
			case e.Next > next:
				after = append(after, e)
			default:
				log.Bytes -= e.Size
				a.release(e)
			}
		}
		a.pages.put(pageKey{p, summary.base}, nil)
	}
	var summaries []pageSummary
	for extents := range slices.Chunk(slices.Concat(before, with, after), pageCapacity) {
		summaries = append(summaries, a.putPage(p, slices.Clone(extents)))
	}
	log.pages = slices.Replace(log.pages, first, end, summaries...)
	log.Bytes += Run{Extents: with}.Size()
	a.partitions.put(p, log)
}

// log gives a partition's log, or why there is none.
func (s *state) log(p Partition) (*partitionLog, Refusal) {
	if log := s.partitions.get(p); log != nil {
		return log, 0
	}
	if s.topics.get(p.Topic) == nil {
		return nil, ErrUnknownTopic
	}
	return nil, ErrUnknownPartition
}
