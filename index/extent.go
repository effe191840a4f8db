package index

import (
	"cmp"

	"varve/storage/codec"
	"varve/storage/segment"
)

// MaxExtentSize is the size past which an extent takes no further batch. The
// index is the only table for seeking, so this is what a cold seek reads.
const MaxExtentSize = 2 << 20

// Offset is the number of a record in its partition.
type Offset int64

// Partition names a partition.
type Partition struct {
	Topic  TopicID
	Number int32
}

// Code implements codec.Value.
func (p *Partition) Code(c *codec.Codec) {
	p.Topic.Code(c)
	codec.Int(c, &p.Number)
}

// Compare orders partitions by topic and number.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Number, other.Number))
}

// Extent says that the offsets [Base, Next) of a partition are the whole batches
// in the bytes [Start, Start+Size) of a segment. Each batch begins at the offset
// where the one before it ended, whatever base offset is stored in it.
type Extent struct {
	Base, Next   Offset
	Segment      segment.ID
	Start, Size  int64
	MaxTimestamp int64 // of its records
	Committed    int64 // the journal's time when its last batch was; ascends with offset
}

// End is the position just past the extent's bytes.
func (e Extent) End() int64 { return e.Start + e.Size }

func (e Extent) isMarker() bool { return e.Segment.Kind == segment.Marker }

// Absorb extends e over next, if that continues it in both offsets and bytes
// and the two are not too large together.
func (e *Extent) Absorb(next Extent) bool {
	if e.Next != next.Base || e.Segment != next.Segment || e.End() != next.Start || e.Size+next.Size > MaxExtentSize {
		return false
	}
	e.Next, e.Size, e.Committed = next.Next, e.Size+next.Size, next.Committed
	e.MaxTimestamp = max(e.MaxTimestamp, next.MaxTimestamp)
	return true
}

// codeExtents codes each extent by its distance from the one before.
func codeExtents(c *codec.Codec, extents *[]Extent) {
	var before Extent
	codec.ListOf(c, extents, func(c *codec.Codec, e *Extent) {
		codec.Delta(c, &e.Base, before.Next)
		codec.Delta(c, &e.Next, e.Base)
		e.Segment.CodeAfter(c, before.Segment)
		codec.Delta(c, &e.Start, before.End())
		codec.Int(c, &e.Size)
		codec.Delta(c, &e.Committed, before.Committed)
		codec.Delta(c, &e.MaxTimestamp, e.Committed)
		before = *e
	})
}

// Run is consecutive extents of one partition.
type Run struct {
	Partition Partition
	Extents   []Extent
}

// Code implements codec.Value.
func (r *Run) Code(c *codec.Codec) {
	r.Partition.Code(c)
	codeExtents(c, &r.Extents)
}

// Size is the bytes of the run's extents.
func (r Run) Size() (size int64) {
	for _, e := range r.Extents {
		size += e.Size
	}
	return size
}
