package broker

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"varve/index"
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

// takeCursor gives a cursor, where to put it back, and whether the caller is new
// here and so may have seen later offsets through another frontend. A visitor
// who will wait needs no barrier: what is missing wakes it.
func (c *Client) takeCursor(request ConsumeRequest) (taken *cursor, home *cursors, isNew bool) {
	first := request.From[0]
	if !c.visiting() {
		taken = c.cursors.take(c.Broker, func(idle *cursor) bool { return idle.remainders[first.Partition] != nil })
		return taken, &c.cursors, !c.cursors.used.Load()
	}
	taken = c.visitors.take(c.Broker, func(idle *cursor) bool {
		kept := idle.remainders[first.Partition]
		return kept != nil && kept.next == first.Offset
	})
	return taken, &c.visitors, taken.calls == 0 && request.Wait == 0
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
