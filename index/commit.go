package index

import (
	"varve/protocol/batch"
	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/segment"
)

// Commit gives offsets to the batches of a sealed segment.
type Commit struct {
	// Number names a segment that the proposer uploaded. If it is zero, the
	// batches are the command's inline bytes.
	Number uint64
	// Start is where the first batch is in an uploaded segment.
	Start   int64
	Batches []Batch // back to back
}

// Code implements codec.Value.
func (m *Commit) Code(c *codec.Codec) {
	codec.Uint(c, &m.Number)
	codec.Int(c, &m.Start)
	var before Batch
	codec.ListOf(c, &m.Batches, func(c *codec.Codec, b *Batch) {
		b.Partition.Code(c)
		codec.Int(c, &b.Size)
		codec.Int(c, &b.Span)
		codec.Delta(c, &b.MaxTimestamp, before.MaxTimestamp)
		codec.Delta(c, &b.ProducerID, before.ProducerID)
		codec.Int(c, &b.ProducerEpoch)
		codec.Int(c, &b.BaseSequence)
		if codec.Uint(c, &b.Mode); b.Mode != Plain {
			codec.Delta(c, &b.Seen, before.Seen)
		}
		before = *b
	})
}

// MaxBatchEncoding bounds the bytes that one batch adds to a Commit.
const MaxBatchEncoding = 59

// Batch is what apply needs to know of a record batch.
type Batch struct {
	Partition     Partition
	Size, Span    int32 // in bytes and in offsets
	MaxTimestamp  int64
	ProducerID    int64 // negative if the producer is not idempotent
	ProducerEpoch int16
	BaseSequence  int32
	Mode          BatchMode
	// Seen, for a transactional batch, is the position that the frontend had
	// applied when it came.
	Seen journal.Position
}

// Describe summarises a valid batch.
func Describe(p Partition, b batch.Batch, mode BatchMode, seen journal.Position) Batch {
	return Batch{p, int32(len(b)), b.Span(), b.MaxTimestamp(), b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), mode, seen}
}

func (*Commit) tag() tag { return commitTag }

func (m *Commit) apply(a *applier) *Placements {
	result := &Placements{Time: a.Time, Each: make([]Placement, len(m.Batches))}
	id, start, end, refusal := m.locate(a)
	if refusal != 0 {
		for i := range result.Each {
			result.Each[i].Refusal = refusal
		}
		return result
	}
	// Commands of one entry share its inline segment, which ends with the last.
	row := Segment{Born: a.Position, Oldest: a.Time, Newest: a.Time}
	if earlier := a.segments.rows[id]; earlier != nil {
		row = *earlier
	}
	row.Size, row.Batches = end, row.Batches+int64(len(m.Batches))
	for i, b := range m.Batches {
		e := Extent{Segment: id, Start: start, Size: int64(b.Size), MaxTimestamp: b.MaxTimestamp, Committed: a.Time}
		var stored bool
		if result.Each[i], stored = a.place(b, e); stored {
			row.Live += e.Size
		} else {
			row.Shrank = a.Time
		}
		start += e.Size
	}
	a.putSegment(id, row)
	return result
}

// locate gives the segment and the bytes in it that the batches take.
func (m *Commit) locate(a *applier) (id segment.ID, start, end int64, refusal Refusal) {
	var size int64
	for _, b := range m.Batches {
		if b.Size < batch.HeaderSize || b.Span < 1 {
			return id, 0, 0, ErrMalformed
		}
		size += int64(b.Size)
	}
	if m.Number == 0 {
		if size == 0 || size != a.InlineSize {
			return id, 0, 0, ErrMalformed
		}
		return segment.InlineAt(a.Position), a.InlineStart, a.InlineStart + size, 0
	}
	id = segment.ID{Kind: segment.Uploaded, Owner: a.Proposer, Number: m.Number}
	if m.Start < 0 || m.Start > MaxExtentSize {
		return id, 0, 0, ErrMalformed
	}
	if !a.takeName(id) {
		return id, 0, 0, ErrStaleSegment
	}
	return id, m.Start, m.Start + size, 0
}

// place appends a batch to its partition, unless it is refused or a repeat.
func (a *applier) place(b Batch, e Extent) (placed Placement, stored bool) {
	log, refusal := a.log(b.Partition)
	if log == nil {
		return Placement{Refusal: refusal}, false
	}
	if b.ProducerID >= 0 {
		if placed, isNew := a.sequence(b, log); !isNew {
			return placed, false
		}
	}
	e.Base, e.Next = log.Next, log.Next+Offset(b.Span)
	a.appendExtent(b.Partition, log, e)
	return Placement{Offset: e.Base}, true
}
