package broker

import (
	"slices"

	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/buffer"
)

// remainder is the part of a partition's fetched batches that has not been read.
type remainder struct {
	call      uint64 // the last that named the partition
	partition index.Partition
	stable    int64 // as that call's last fetch saw it

	next          int64  // it holds every committed record from here to its end
	batches, rest []byte // the pooled whole, and the batches not yet opened
	aborts        []index.Abort
	records       batch.Reader
	batchEnd      int64 // of the open batch
}

func (r *remainder) fill(f Fetched, from int64) {
	r.drop()
	r.next, r.batches, r.rest, r.aborts, r.stable = from, f.Batches, f.Batches, f.Aborts, f.Stable
}

func (r *remainder) drop() {
	r.records.Close()
	buffer.Put(r.batches)
	*r = remainder{call: r.call, partition: r.partition, stable: r.stable}
}

// owed reports whether the last fetch knew of committed batches from an offset on.
func (r *remainder) owed(offset int64) bool { return offset < r.stable }

// count estimates the records that are left.
func (r *remainder) count() int {
	n := max(r.batchEnd-r.next, 0)
	for b, rest, err := batch.Next(r.rest); err == nil; b, rest, err = batch.Next(rest) {
		n += int64(b.Count())
	}
	return int(n)
}

// read gives the next committed record, which is valid until the next call. The
// first few may lie before the offset that was fetched.
func (r *remainder) read(record *batch.Record, reserve func(n int) error) (found bool, err error) {
	for err == nil && !r.records.More() && len(r.rest) > 0 {
		err = r.open(reserve)
	}
	if err == nil && r.records.More() {
		if err = r.records.Next(record); err == nil {
			r.next = max(r.next, record.Offset+1)
			return true, nil
		}
	}
	next := r.next
	if err == nil {
		next = max(next, r.batchEnd) // compaction may have emptied its tail
	}
	r.drop()
	r.next = next
	return false, err
}

// open moves to the next batch, and passes over one that holds nothing committed.
func (r *remainder) open(reserve func(n int) error) error {
	b, rest, err := batch.Next(r.rest)
	if err != nil {
		return err
	}
	base := b.BaseOffset()
	r.rest, r.batchEnd = rest, base+int64(b.Span())
	for len(r.aborts) > 0 && int64(r.aborts[0].Marker) < base {
		r.aborts = r.aborts[1:] // They are in order of their markers.
	}
	if b.Control() || b.Transactional() && slices.ContainsFunc(r.aborts, func(a index.Abort) bool {
		return a.ProducerID == b.ProducerID() && int64(a.First) < r.batchEnd
	}) {
		return nil
	}
	return r.records.OpenWithin(b, reserve)
}
