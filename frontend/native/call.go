package native

import (
	"cmp"
	"time"

	"varve/frontend/broker"
	"varve/frontend/listener"
	"varve/frontend/service"
	"varve/protocol/api"
	"varve/protocol/buffer"
	wire "varve/protocol/native"
)

const (
	// maxCalls is the most that a connection has unanswered. Reading waits beyond it.
	maxCalls = 1024
	// A connection's consumes may ask for maxConsumingBytes at once. Any more get
	// smallConsumeBytes each, since making them wait would hold up all frames
	// behind them for as long as the others wait for records.
	maxConsumingBytes = 32 << 20
	smallConsumeBytes = 32 << 10
	// callBytes is what an unanswered call takes, with its goroutine.
	callBytes = 3 << 10
)

// pendingCall is a call on its way to an answer.
type pendingCall struct {
	*conn
	format   wire.Format
	id       uint32
	name     string
	received time.Time
	finish   service.Pending

	hold         listener.Hold
	consumeBytes int64
}

func (c *conn) call(f wire.Frame, hold *listener.Hold) error {
	p := &pendingCall{conn: c, format: f.Format, id: f.CorrelationID, received: time.Now()}
	var starved error
	request, refusal := wire.DecodeCall(f.Format, f.Payload, func(n int) error {
		starved = hold.Reserve(c.link.Reading, callBytes+len(f.Payload)+n)
		return starved
	})
	if starved != nil {
		return starved
	}
	if refusal != nil {
		request = new(api.Call)
		p.finish = func() (*api.Answer, func()) { return service.Failure(refusal), func() {} }
	}
	if consume := request.GetConsume(); consume != nil {
		p.limit(consume)
	}
	if p.name = service.CallName(request); refusal == nil {
		p.finish = service.Begin(c.link.Context, c.link.Reading, c.client, request)
	}
	p.hold, *hold = *hold, listener.Hold{}
	c.link.DeferAside(p)
	return nil
}

func (p *pendingCall) limit(consume *api.ConsumeRequest) {
	wanted := min(int64(cmp.Or(consume.MaxBytes, broker.DefaultConsumeBytes)), broker.MaxFetchBytes)
	if p.consuming.TryAcquire(wanted) {
		p.consumeBytes = wanted
	} else {
		consume.MaxBytes = uint32(min(wanted, smallConsumeBytes))
	}
}

// Answer implements listener.Pending.
func (p *pendingCall) Answer() error {
	answer, release := p.finish()
	defer release()
	p.count(p.name, answer.Status, answer.GetMessage)
	p.stats.answered(p.name, 1, p.received)
	if answer.Status == api.Status_STATUS_UNKNOWN_OUTCOME {
		p.link.Drain() // No later write may overtake it.
	}
	return p.answer(p.format, p.id, answer)
}

// Release implements listener.Pending.
func (p *pendingCall) Release() {
	p.link.Release(&p.hold)
	p.consuming.Release(p.consumeBytes)
	p.calls.Release(1)
}

func (c *conn) answer(format wire.Format, id uint32, answer *api.Answer) error {
	frame, err := wire.EncodeMessage(wire.Answer, format, id, answer)
	if err != nil {
		return err
	}
	defer buffer.Put(frame)
	return c.write(frame)
}
