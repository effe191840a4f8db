package tiering

import (
	"errors"

	"varve/index"
	"varve/storage/journal"
	"varve/storage/segment"
)

// errLookAgain means that records are not where they were looked for, but are
// elsewhere: a bad local copy was dropped, or a segment was merged and deleted.
var errLookAgain = errors.New("the records have moved")

// KeepInline holds a journal entry that carries batches, for tailing consumers
// and the next merge.
func (t *Tiers) KeepInline(p journal.Position, object []byte) {
	t.memory.keep(segment.InlineAt(p), object)
}

// source is a local copy of an extent, in memory or on disk, held open.
type source struct {
	tiers  *Tiers
	extent index.Extent
	span   *span
	file   *cachedFile
}

// openLocal gives a local copy of an extent, if there is one, or the reason why
// loading one failed. The caller must close a source that it gets.
func (t *Tiers) openLocal(e index.Extent) (s source, found bool, err error) {
	s.tiers, s.extent = t, e
	if e.Segment.Kind == segment.Marker {
		s.span = &span{id: e.Segment, pool: &t.memory.hot, data: e.Segment.MarkerBytes(e.MaxTimestamp)}
		return s, true, nil
	}
	if s.span, err = t.memory.open(e); s.span == nil && err == nil {
		s.file = t.disk.open(e.Segment)
	}
	return s, s.span != nil || s.file != nil, err
}

// readAt fills dst from a position in the segment.
func (s source) readAt(dst []byte, position int64) error {
	if s.span != nil {
		copy(dst, s.span.data[position-s.span.start:])
		return nil
	}
	if _, err := s.file.ReadAt(dst, position); err != nil {
		return s.blame(err)
	}
	return nil
}

// blame drops a copy whose bytes were bad. A file may be fetched again; what is
// in memory came straight from the store, so the fault is the object's.
func (s source) blame(err error) error {
	if s.file != nil {
		s.tiers.disk.distrust(s.file.id, err)
		return errLookAgain
	}
	err = s.tiers.damage(s.span.id, err)
	s.tiers.memory.condemn(s.span, s.extent, err)
	return err
}

// close ends the use, having taken some bytes that will not be wanted again.
func (s source) close(taken int64) {
	if s.span != nil {
		s.tiers.memory.done(s.span, taken)
	} else {
		s.tiers.disk.done(s.file)
	}
}

// tier labels the source in metrics.
func (s source) tier() tier {
	switch {
	case s.file != nil:
		return diskTier
	case s.span.pool == &s.tiers.memory.hot:
		return memoryTier
	}
	return bucketTier
}
