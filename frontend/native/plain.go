package native

import (
	"bytes"
	"cmp"
	"math"
	"sync"
	"time"

	"varve/frontend/broker"
	"varve/frontend/listener"
	"varve/frontend/service"
	"varve/protocol/api"
	"varve/protocol/buffer"
	wire "varve/protocol/native"
)

const (
	// acknowledgingGroup is the group whose offsets Acknowledge frames commit.
	acknowledgingGroup = "native"
	// flushBytes is how many bytes of records make it worth sending a run's answers so far.
	flushBytes = 64 << 10
	// statusBytes is room for an answer that has no payload.
	statusBytes = 18
)

var runs = sync.Pool{New: func() any { return new([]wire.Frame) }}

// plain serves a run: a plain frame, and those of its kind that have arrived
// whole behind it. They share batches, and one write for their answers.
func (c *conn) plain(first wire.Frame, hold *listener.Hold) error {
	scratch, _ := runs.Get().(*[]wire.Frame)
	run, size := c.takeRun(append(*scratch, first))
	defer func() {
		clear(run)
		*scratch = run[:0]
		runs.Put(scratch)
	}()
	if first.Type == wire.Consume {
		c.link.Release(hold)
		return c.consume(run)
	}
	if err := hold.Reserve(c.link.Reading, size+len(run)*api.PartBytes); err != nil {
		return err
	}
	w := &writes{conn: c, kind: first.Type.AnsweredBy(), received: time.Now(), outcomes: make([]outcome, len(run))}
	if first.Type == wire.Acknowledge {
		w.acknowledge(run)
	} else {
		w.produce(run)
		c.produced = true
	}
	w.hold, *hold = *hold, listener.Hold{}
	c.link.Defer(w)
	return nil
}

// takeRun also gives the size of the frames after the first. They stay in the
// reader's memory, and so are valid until the next read.
func (c *conn) takeRun(run []wire.Frame) (_ []wire.Frame, size int) {
	first := run[0]
	rest, _ := c.in.Peek(c.in.Buffered())
	for len(rest) >= wire.HeaderSize {
		h := wire.ParseHeader(rest)
		if h.Type.AnsweredBy() != first.Type.AnsweredBy() || h.Size > int64(len(rest)) {
			break
		}
		f, err := wire.Decode(rest[:h.Size])
		if err != nil {
			break // It is refused in its turn.
		}
		run, rest, size = append(run, f), rest[h.Size:], size+int(h.Size)
	}
	_, _ = c.in.Discard(size)
	return run, size
}

func positionOf(f wire.Frame) broker.Position {
	// Numbers too large for the broker are still too large once clamped.
	return broker.Position{Partition: broker.PartitionRef{Topic: broker.TopicRef{Name: string(f.Topic)}}, Offset: int64(min(f.Offset, math.MaxInt64))}
}

// status translates and counts the outcome of a plain frame.
func (c *conn) status(kind wire.Type, err error) api.Status {
	if err == nil {
		return api.Status_STATUS_OK
	}
	status := service.StatusOf(err)
	c.count(plainNames[kind], status, err.Error)
	return status
}

// writes is a run of produces or acknowledgements on its way to shared storage.
type writes struct {
	*conn
	kind     wire.Type // of the answers
	received time.Time
	hold     listener.Hold
	waits    []func() // each fills in some outcomes
	outcomes []outcome
}

type outcome struct {
	offset int64
	err    error
}

// produce makes one Publish for each topic.
func (w *writes) produce(run []wire.Frame) {
	type share struct {
		topic   string
		records []broker.NewRecord
		slots   []int
	}
	var shares []*share
	byTopic := map[string]*share{}
	var s *share
	for i, f := range run {
		if i == 0 || !bytes.Equal(f.Topic, run[i-1].Topic) {
			if s = byTopic[string(f.Topic)]; s == nil {
				s = &share{topic: string(f.Topic)}
				byTopic[s.topic], shares = s, append(shares, s)
			}
		}
		s.records = append(s.records, broker.NewRecord{Partition: int32(min(f.Partition, math.MaxInt32)), Value: f.Payload})
		s.slots = append(s.slots, i)
	}
	for _, s := range shares {
		publishing, slots := w.client.Publish(w.link.Context, s.topic, s.records), s.slots
		w.waits = append(w.waits, func() {
			placed, err := publishing.Wait()
			err = service.UnknownOutcome(err)
			for i, slot := range slots {
				w.outcomes[slot] = outcome{placed[i].Offset, cmp.Or(err, placed[i].Err)}
			}
		})
	}
}

func (w *writes) acknowledge(run []wire.Frame) {
	for i, f := range run {
		committing := w.client.Acknowledge(w.link.Context, acknowledgingGroup, positionOf(f))
		w.waits = append(w.waits, func() {
			refusals, err := committing.Wait(w.link.Context)
			if w.outcomes[i].err = service.UnknownOutcome(err); err == nil {
				w.outcomes[i].err = refusals[0]
			}
		})
	}
}

// Answer implements listener.Pending.
func (w *writes) Answer() error {
	for _, wait := range w.waits {
		wait()
	}
	answers := buffer.Get(len(w.outcomes) * statusBytes)[:0]
	defer buffer.Put(answers)
	for _, o := range w.outcomes {
		answer := wire.Frame{Type: w.kind, Status: w.status(w.kind, o.err)}
		if o.err == nil {
			answer.Offset = uint64(o.offset)
		} else if answer.Status == api.Status_STATUS_UNKNOWN_OUTCOME {
			w.link.Drain() // No later write may overtake it.
		}
		answers = answer.Append(answers)
	}
	w.stats.answered(plainNames[w.kind], len(w.outcomes), w.received)
	return w.write(answers)
}

// Release implements listener.Pending.
func (w *writes) Release() { w.link.Release(&w.hold) }

// consume answers on the reading goroutine, so that no later produce is seen.
func (c *conn) consume(run []wire.Frame) error {
	received := time.Now()
	var answers []byte
	for i, f := range run {
		answers = c.appendRecord(answers, positionOf(f))
		if len(answers) < flushBytes && i < len(run)-1 {
			continue
		}
		r := &ready{conn: c, answers: answers}
		r.hold.Hold = c.link.Account.Answer()
		r.hold.Resize(cap(answers))
		if err := c.link.Admit(&r.hold, cap(answers)); err != nil {
			r.Release()
			return err
		}
		c.link.Defer(r)
		answers = nil
	}
	c.stats.answered(plainNames[wire.Consumed], len(run), received)
	return nil
}

func (c *conn) appendRecord(answers []byte, at broker.Position) []byte {
	answer := wire.Frame{Type: wire.Consumed}
	consumed, err := c.client.Consume(c.link.Context, broker.ConsumeRequest{From: []broker.Position{at}, MaxRecords: 1})
	if err != nil {
		answer.Status = c.status(wire.Consumed, service.Unavailable(err))
		return answer.Append(answers)
	}
	defer consumed.Release()
	switch p := consumed.Partitions[0]; {
	case p.Err != nil:
		answer.Status = c.status(wire.Consumed, p.Err)
	case len(p.Records) == 0:
		answer.Status = api.Status_STATUS_NO_NEW_MESSAGES
	default:
		answer.Offset, answer.Payload = uint64(p.Records[0].Offset), p.Records[0].Value
	}
	if need := len(answers) + statusBytes + len(answer.Payload); need > cap(answers) {
		grown := buffer.Get(max(need, 2*len(answers)))[:len(answers)]
		copy(grown, answers)
		buffer.Put(answers)
		answers = grown
	}
	return answer.Append(answers)
}

// ready is answers that wait only for their turn.
type ready struct {
	*conn
	answers []byte
	hold    listener.Hold
}

// Answer implements listener.Pending.
func (r *ready) Answer() error { return r.write(r.answers) }

// Release implements listener.Pending.
func (r *ready) Release() {
	buffer.Put(r.answers)
	r.link.Release(&r.hold)
}
