package tiering

import (
	"container/list"
	"io"
	"slices"
	"sync"
	"time"

	"varve/index"
	"varve/protocol/buffer"
	"varve/storage/objstore"
	"varve/storage/segment"
)

const (
	// abandonedAfter is when a range that was read ahead may be evicted unread.
	abandonedAfter = 5 * time.Second
	// idleAfter is when a range leaves memory even if nothing needs the room.
	idleAfter = 15 * time.Second
	// failureMemory is how long a failed read is reported before it is tried again.
	failureMemory = time.Second
)

// memory holds byte ranges of segments, loaded or being loaded, shared by all
// readers. Its two pools have separate budgets, so that replaying history evicts
// nothing that tailing consumers need.
type memory struct {
	mu    sync.Mutex // guards all, and the fields of spans and pools
	spans map[segment.ID][]*span
	hot   pool // whole fresh segments
	cold  pool
}

type pool struct {
	budget, bytes int64
	order         list.List // of *span, least recently used first
}

// span is the bytes [start, end) of a segment.
type span struct {
	id         segment.ID
	start, end int64
	pool       *pool
	listed     *list.Element // nil once evicted

	data    []byte // nil until loaded
	pooled  bool   // data goes back to the buffer pool
	err     error  // why it never will be
	waiters map[waiter]struct{}
	flaws   []flaw

	unread int64 // bytes that were asked for and not yet read
	used   time.Time
	users  int // copying from data now
}

// flaw is an extent of a loaded span that failed a checksum.
type flaw struct {
	start int64
	err   error
	found time.Time
}

// waiter is a reader to wake when a span has loaded.
type waiter struct {
	watcher   *index.Watcher
	partition index.Partition
}

func newMemory(hot, cold int64) *memory {
	return &memory{spans: map[segment.ID][]*span{}, hot: pool{budget: hot}, cold: pool{budget: cold}}
}

func (s *span) loading() bool { return s.data == nil && s.err == nil }

func (m *memory) find(e index.Extent) *span {
	for _, s := range m.spans[e.Segment] {
		if s.start <= e.Start && e.End() <= s.end {
			return s
		}
	}
	return nil
}

// open gives the loaded span that holds an extent, or its failure, or neither.
// The caller must call done with a span.
func (m *memory) open(e index.Extent) (*span, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.find(e)
	if s == nil || s.loading() {
		return nil, nil
	}
	if s.err != nil {
		return nil, s.err
	}
	for _, f := range s.flaws {
		if f.start == e.Start {
			return nil, f.err
		}
	}
	s.users++
	return s, nil
}

// done ends a use of a span, which took some bytes that will not be wanted again.
func (m *memory) done(s *span, taken int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.users--
	s.unread, s.used = s.unread-taken, time.Now()
	if s.listed != nil {
		s.pool.order.MoveToBack(s.listed)
	} else {
		s.recycle()
	}
}

// has reports whether an extent is in memory or on its way.
func (m *memory) has(e index.Extent) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.find(e) != nil
}

// notify wakes a waiter when an extent can be read. It reports false if the
// extent is not on its way.
func (m *memory) notify(e index.Extent, w waiter) bool {
	m.mu.Lock()
	s := m.find(e)
	loading := s != nil && s.loading()
	if loading {
		s.waiters[w] = struct{}{}
	}
	m.mu.Unlock()
	if s != nil && !loading {
		w.watcher.Touch(w.partition)
	}
	return s != nil
}

// admit reserves room for a span that the caller is to load, within a share of
// its pool's budget. It reports false if there is no room, and gives no span if
// another reader got there first.
func (m *memory) admit(p *pool, share float64, id segment.ID, start, end, unread int64) (*span, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.find(index.Extent{Segment: id, Start: start, Size: end - start}) != nil {
		return nil, true
	}
	if !m.makeRoom(p, int64(share*float64(p.budget))-(end-start)) {
		return nil, false
	}
	s := &span{id: id, start: start, end: end, pool: p, unread: unread, waiters: map[waiter]struct{}{}}
	m.insert(s)
	return s, true
}

// keep holds a whole segment that is already at hand.
func (m *memory) keep(id segment.ID, object []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.makeRoom(&m.hot, m.hot.budget-int64(len(object))) {
		m.insert(&span{id: id, end: int64(len(object)), pool: &m.hot, data: object})
	}
}

// keepCopy holds a whole segment whose bytes are only lent.
func (m *memory) keepCopy(id segment.ID, body objstore.Body) {
	if s, _ := m.admit(&m.hot, 1, id, 0, body.Size(), 0); s != nil {
		data := buffer.Get(int(body.Size()))
		_, err := io.ReadFull(body.Reader(), data)
		m.settle(s, data, err)
	}
}

// makeRoom evicts until a pool is down to limit. An empty pool has room for
// anything, so that one large batch is never stuck.
func (m *memory) makeRoom(p *pool, limit int64) bool {
	for element := p.order.Front(); element != nil && p.bytes > limit; {
		s := element.Value.(*span)
		element = element.Next()
		if !s.loading() && (s.unread <= 0 || time.Since(s.used) > abandonedAfter) {
			m.evict(s)
		}
	}
	return p.bytes <= limit || p.bytes == 0
}

func (m *memory) insert(s *span) {
	s.used, s.listed = time.Now(), s.pool.order.PushBack(s)
	s.pool.bytes += s.end - s.start
	m.spans[s.id] = append(m.spans[s.id], s)
}

func (m *memory) evict(s *span) {
	if s.listed == nil {
		return
	}
	s.pool.order.Remove(s.listed)
	s.listed, s.pool.bytes = nil, s.pool.bytes-(s.end-s.start)
	if m.spans[s.id] = slices.DeleteFunc(m.spans[s.id], func(other *span) bool { return other == s }); len(m.spans[s.id]) == 0 {
		delete(m.spans, s.id)
	}
	s.recycle()
}

func (s *span) recycle() {
	if s.users == 0 && s.pooled {
		buffer.Put(s.data)
		s.data, s.pooled = nil, false
	}
}

// settle ends a load with pooled data, with a failure, or with neither if the
// records are to be found elsewhere now, and wakes those who wait.
func (m *memory) settle(s *span, data []byte, err error) {
	m.mu.Lock()
	s.data, s.pooled, s.err, s.used = data, data != nil, err, time.Now()
	waiters := s.waiters
	if s.waiters = nil; s.loading() {
		m.evict(s)
	}
	m.mu.Unlock()
	for w := range waiters {
		w.watcher.Touch(w.partition)
	}
}

// condemn marks an extent whose bytes failed a checksum. The rest of its span
// is still served, until the span is loaded again.
func (m *memory) condemn(s *span, e index.Extent, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.flaws, s.unread = append(s.flaws, flaw{e.Start, err, time.Now()}), s.unread-e.Size
}

// expire evicts failures and idle ranges.
func (m *memory) expire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range []*pool{&m.hot, &m.cold} {
		for element := p.order.Front(); element != nil; {
			s := element.Value.(*span)
			element = element.Next()
			age := time.Since(s.used)
			failed := s.err != nil && age >= failureMemory || len(s.flaws) > 0 && time.Since(s.flaws[0].found) >= failureMemory
			if failed || s.pooled && age > idleAfter {
				m.evict(s)
			}
		}
	}
}

// dropHot evicts the whole segments that match.
func (m *memory) dropHot(match func(segment.ID) bool) {
	var held []*span
	m.mu.Lock()
	for element := m.hot.order.Front(); element != nil; element = element.Next() {
		if s := element.Value.(*span); !s.loading() {
			held = append(held, s)
		}
	}
	m.mu.Unlock()
	held = slices.DeleteFunc(held, func(s *span) bool { return !match(s.id) })
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range held {
		m.evict(s)
	}
}
