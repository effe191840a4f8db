package history

// Guarantee is the order that a kind of producer may expect. Neither kind may
// ever find a value stored twice.
type Guarantee int

const (
	// Idempotent producers retry with sequence numbers. All their values that
	// are stored, acknowledged or not, keep their order within a partition.
	Idempotent Guarantee = iota

	// NoRetry producers send each value once. A value that they gave up on may
	// land after later ones, but never before an earlier acknowledged one.
	NoRetry
)

type outcome uint8

const (
	unknown outcome = iota
	acked
	failed
)

const nowhere = -1

type send struct {
	offset  int64
	log     int32
	outcome outcome
	read    bool
}

// Producer records one client's sends, in the order that it makes them.
type Producer struct {
	h              *History
	id             uint32
	guarantee      Guarantee
	sends          []send
	sentBeforeHeal int
}

// NewProducer adds a producer.
func (h *History) NewProducer(g Guarantee) *Producer {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := &Producer{h: h, id: uint32(len(h.producers) + 1), guarantee: g}
	h.producers = append(h.producers, p)
	return p
}

// Send returns a new value that the caller is about to send to a partition.
// Its outcome is unknown, so that it may or may not be stored, until Acked or
// Failed says otherwise.
func (p *Producer) Send(to Partition) Value {
	p.h.mu.Lock()
	defer p.h.mu.Unlock()
	p.h.stats.Sent++
	p.sends = append(p.sends, send{offset: nowhere, log: p.h.log(to).number})
	return Value{producer: p.id, sequence: uint32(len(p.sends) - 1)}
}

// Acked notes that the broker acknowledged v. A negative offset means that the
// acknowledgement gave none. In a transaction, call it after the commit.
func (p *Producer) Acked(v Value, offset int64) {
	h := p.h
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.send(v)
	if s.outcome != acked {
		s.outcome = acked
		h.stats.Acked++
	}
	if offset >= 0 {
		h.place(v, h.logs[s.log], offset)
	}
}

// Failed notes that v was refused for certain, or that its transaction was
// aborted. A timeout or a broken connection is not a failure.
func (p *Producer) Failed(v Value) {
	p.h.mu.Lock()
	defer p.h.mu.Unlock()
	p.h.send(v).outcome = failed
	p.h.stats.Failed++
}
