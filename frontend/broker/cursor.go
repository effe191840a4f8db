package broker

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/buffer"
)

const (
	maxIdleCursors = 256 // of one client
	// keptFor is how long a client that has stopped reading keeps its cursors.
	keptFor = 30 * time.Second
)

// cursors are those of a client that no Consume is using.
type cursors struct {
	used atomic.Bool

	mu     sync.Mutex // guards the rest
	idle   []*cursor  // least recently used first
	expiry *time.Timer
	closed bool
}

// cursor is what one Consume leaves for the next over the same partitions: the
// read-ahead of a fetch set, and batches that were not used up.
type cursor struct {
	broker     *Broker
	set        *fetchSet
	remainders map[PartitionRef]*remainder
	calls      uint64
	kept       int64 // counted in the broker's keptBytes
}

func (s *cursors) take(b *Broker, fits func(*cursor) bool) *cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, c := range slices.Backward(s.idle) {
		if fits(c) {
			s.idle = slices.Delete(s.idle, i, i+1)
			return c
		}
	}
	return &cursor{broker: b, set: b.newFetchSet(), remainders: map[PartitionRef]*remainder{}}
}

func (s *cursors) put(c *cursor, by *Client) {
	c.settle(by)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(c.remainders) == 0 {
		c.close()
		return
	}
	if s.idle = append(s.idle, c); len(s.idle) > maxIdleCursors {
		s.idle[0].close()
		s.idle = slices.Delete(s.idle, 0, 1)
	}
	if s.expiry == nil {
		s.expiry = time.AfterFunc(keptFor, s.clear)
	}
	s.expiry.Reset(keptFor)
}

func (s *cursors) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.idle {
		c.close()
	}
	s.idle = nil
}

func (s *cursors) close() {
	s.mu.Lock()
	if s.closed = true; s.expiry != nil {
		s.expiry.Stop()
	}
	s.mu.Unlock()
	s.clear()
}

// aim gives each position's remainder, or nil if it repeats a partition.
func (c *cursor) aim(from []Position) []*remainder {
	c.calls++
	aimed := make([]*remainder, len(from))
	for i, p := range from {
		r := c.remainders[p.Partition]
		if r == nil {
			r = &remainder{}
			c.remainders[p.Partition] = r
		}
		if r.call != c.calls {
			r.call, r.stable, aimed[i] = c.calls, 0, r
		}
	}
	return aimed
}

// settle keeps what the budget allows of the last call's partitions, if they exist.
func (c *cursor) settle(by *Client) {
	var held int64
	for ref, r := range c.remainders {
		if r.call != c.calls || r.partition == (index.Partition{}) {
			r.drop()
			delete(c.remainders, ref)
		}
		held += int64(2*entryBytes + cap(r.batches) + r.records.Shrink())
	}
	if !by.keep(&c.kept, held) {
		c.drop()
		clear(c.remainders) // They are fetched again.
	}
}

func (c *cursor) drop() {
	for _, r := range c.remainders {
		r.drop()
	}
	c.broker.keptBytes.Add(-c.kept)
	c.kept = 0
}

func (c *cursor) close() {
	c.drop()
	c.set.close()
}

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
