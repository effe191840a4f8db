package history

// Consumer records one client's reads. It starts at offset 0 of every partition.
type Consumer struct {
	h    *History
	id   int
	next map[*log]int64
}

// skip is a jump over the offsets [from, to). It is judged at the end, when all
// trims and acknowledgements are known.
type skip struct {
	consumer int
	log      *log
	from, to int64
}

// NewConsumer adds a consumer.
func (h *History) NewConsumer() *Consumer {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.consumers++
	return &Consumer{h: h, id: h.consumers, next: make(map[*log]int64)}
}

// Seek notes that the client chose to carry on from an offset.
func (c *Consumer) Seek(p Partition, offset int64) {
	c.h.mu.Lock()
	defer c.h.mu.Unlock()
	c.next[c.h.log(p)] = offset
}

// Read notes a record that the client received. It does not keep the payload.
func (c *Consumer) Read(p Partition, offset int64, payload []byte) {
	v, intact := parse(payload)
	h := c.h
	h.mu.Lock()
	defer h.mu.Unlock()

	l := h.log(p)
	if next := c.next[l]; offset < next {
		h.found.add(Rewound, "consumer %d expected %v offset %d and got %d", c.id, p, next, offset)
	} else if offset > next {
		h.skips = append(h.skips, skip{c.id, l, next, offset})
	}
	c.next[l] = offset + 1
	l.readEnd = max(l.readEnd, offset+1)

	if !intact || !h.wasSent(v) {
		h.found.add(Corrupt, "%v offset %d holds %d bytes that nobody sent: %.24q", p, offset, len(payload), payload)
		return
	}
	if s := h.send(v); !s.read {
		s.read = true
		h.stats.Read++
	}
	h.place(v, l, offset)
}

func (h *History) wasSent(v Value) bool {
	return v.producer >= 1 && int(v.producer) <= len(h.producers) &&
		int(v.sequence) < len(h.producers[v.producer-1].sends)
}
