package index

import "math"

// viewLog runs a query against one partition, or says that it does not exist.
func viewLog[T any](ix *Index, p Partition, query func(*state, *partitionLog) (T, error)) (T, error) {
	return view(ix, func(s *state) (nothing T, err error) {
		log, refusal := s.log(p)
		if log == nil {
			return nothing, refusal
		}
		return query(s, log)
	})
}

// Bounds gives what a partition holds.
func (ix *Index) Bounds(p Partition) (Bounds, error) {
	return viewLog(ix, p, func(_ *state, log *partitionLog) (Bounds, error) { return log.bounds(), nil })
}

// Located is an extent, and what a reader needs to know of its segment.
type Located struct {
	Extent
	// FreshSize is the segment's size if it awaits merging, and otherwise zero.
	FreshSize int64
}

// maxLocated bounds how long one look-up holds the index.
const maxLocated = 8192

// Location is where a partition's records are, from some offset, at one moment.
type Location struct {
	Bounds
	Extents []Located
	Aborts  []Abort // that reach into the extents, if they were asked for
}

// Locate appends to dst the extents from the one that holds an offset, until
// those after it come to at least size bytes. For a reader of committed records
// it stops at the stable offset, and gives the aborts. It gives ErrOffsetOutOfRange,
// with the bounds, unless the offset is in them or at their end.
func (ix *Index) Locate(dst []Located, p Partition, offset Offset, size int64, committed bool) (Location, error) {
	return viewLog(ix, p, func(s *state, log *partitionLog) (Location, error) {
		found := Location{Bounds: log.bounds(), Extents: dst}
		if offset < log.Start || offset > log.Next {
			return found, ErrOffsetOutOfRange
		}
		for e := range s.extentsFrom(p, log, offset) {
			if committed && max(e.Base, offset) >= found.Stable {
				break
			}
			found.Extents = append(found.Extents, s.locate(e))
			if e.Base >= offset {
				size -= e.Size
			}
			if size <= 0 || len(found.Extents) == len(dst)+maxLocated {
				break
			}
		}
		if n := len(found.Extents); committed && n > len(dst) {
			found.Aborts = log.abortsIn(offset, found.Extents[n-1].Next)
		}
		return found, nil
	})
}

func (s *state) locate(e Extent) Located {
	if row := s.segments.rows[e.Segment]; row != nil && row.Level == Fresh {
		return Located{e, row.Size}
	}
	return Located{Extent: e}
}

// FindTime gives the first extent that ends after an offset and has a timestamp
// at or after the given one. It gives the zero Extent if there is none.
func (ix *Index) FindTime(p Partition, from Offset, timestamp int64) (Extent, error) {
	return viewLog(ix, p, func(s *state, log *partitionLog) (Extent, error) {
		for _, summary := range log.pages[log.pageAt(from):] {
			if summary.maxTimestamp < timestamp {
				continue
			}
			for _, e := range s.readPage(p, summary) {
				if e.Next > from && e.MaxTimestamp >= timestamp {
					return e, nil
				}
			}
		}
		return Extent{}, nil
	})
}

// MaxTimestamp gives the greatest timestamp among the extents that begin at or
// after an offset, or math.MinInt64 if there are none.
func (ix *Index) MaxTimestamp(p Partition, from Offset) (int64, error) {
	return viewLog(ix, p, func(s *state, log *partitionLog) (int64, error) {
		greatest := int64(math.MinInt64)
		for _, summary := range log.pages[log.pageAt(from):] {
			if summary.base >= from {
				greatest = max(greatest, summary.maxTimestamp)
				continue
			}
			for _, e := range s.readPage(p, summary) {
				if e.Base >= from {
					greatest = max(greatest, e.MaxTimestamp)
				}
			}
		}
		return greatest, nil
	})
}
