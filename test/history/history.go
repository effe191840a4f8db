// Package history records what clients saw during a fault test and checks it
// against the promises of a log. It knows no client library.
//
// A test sends the payloads that a [Producer] hands out and notes each outcome,
// gives every record it reads to a [Consumer], heals the faults, reads each
// partition to its end, and calls [History.Check].
//
// Everything is safe for concurrent use. A value costs about 24 bytes, whatever
// the size of its payload and however often it is read.
package history

import "sync"

// Partition names one log. A topic that is deleted and made again is another
// log, and needs another name here.
type Partition struct {
	Topic string
	Index int32
}

// History is the record of one test.
type History struct {
	mu        sync.Mutex // guards all below, and all producers and consumers
	producers []*Producer
	consumers int
	logs      []*log
	byName    map[Partition]*log
	skips     []skip
	holes     bool
	healed    bool
	stats     Stats
	found     Report
}

// Stats counts what has been recorded.
type Stats struct {
	Sent, Acked, Failed int
	Read                int // distinct values
}

// New returns an empty history.
func New() *History { return &History{byName: make(map[Partition]*log)} }

// Stats returns the counts so far. A test uses them to wait for progress and to
// show that it exercised something.
func (h *History) Stats() Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stats
}

// AllowHoles accepts offsets that hold no visible value, as transaction markers
// and aborted records do. Without it, offsets must be consecutive.
func (h *History) AllowHoles() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.holes = true
}

// Trim notes that retention or DeleteRecords may have moved the log start up to
// start: values below it need not be read. For a deleted topic, give math.MaxInt64.
func (h *History) Trim(p Partition, start int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.log(p)
	l.start = max(l.start, start)
}

// Healed notes that the faults have ended. Check then demands progress: a value
// sent from now on must be acknowledged.
func (h *History) Healed() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.healed = true
	for _, p := range h.producers {
		p.sentBeforeHeal = len(p.sends)
	}
}

func (h *History) log(p Partition) *log {
	l := h.byName[p]
	if l == nil {
		l = &log{name: p, number: int32(len(h.logs)), pages: make(map[int64]*page)}
		h.byName[p] = l
		h.logs = append(h.logs, l)
	}
	return l
}

func (h *History) send(v Value) *send { return &h.producers[v.producer-1].sends[v.sequence] }

// place notes that an acknowledgement or a read put v at an offset of l.
func (h *History) place(v Value, l *log, offset int64) {
	s := h.send(v)
	if s.log != l.number || offset < 0 {
		h.found.add(Misplaced, "%v was sent to %v but is at %v offset %d", v, h.logs[s.log].name, l.name, offset)
		return
	}
	if s.offset == nowhere {
		s.offset = offset
	} else if s.offset != offset {
		h.found.add(Duplicate, "%v is at offsets %d and %d of %v", v, s.offset, offset, l.name)
	}
	if other := l.at(offset); other == (Value{}) {
		l.put(offset, v)
	} else if other != v {
		h.found.add(Conflict, "%v offset %d holds both %v and %v", l.name, offset, other, v)
	}
}

const pageSize = 256

type page [pageSize]Value

// log is what is known of one partition. It is paged so that one wild offset
// from a broken broker costs one page.
type log struct {
	name    Partition
	number  int32
	start   int64
	readEnd int64 // one past the highest offset read
	pages   map[int64]*page
}

func (l *log) at(offset int64) Value {
	if p := l.pages[offset/pageSize]; p != nil {
		return p[offset%pageSize]
	}
	return Value{}
}

func (l *log) put(offset int64, v Value) {
	p := l.pages[offset/pageSize]
	if p == nil {
		p = new(page)
		l.pages[offset/pageSize] = p
	}
	p[offset%pageSize] = v
}
