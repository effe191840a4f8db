package journal

import (
	"context"
	"errors"
	"fmt"

	"varve/storage/codec"
)

var (
	// ErrUnknown means that a command may or may not have taken effect, and
	// that this frontend can no longer find out. It must not be proposed again
	// as if it had failed.
	ErrUnknown = errors.New("the outcome is unknown: this frontend lost its place in the journal")

	// ErrDeposed means that a command tied to a term took no effect, or that a
	// call did not complete, because the sequencer changed.
	ErrDeposed = errors.New("the sequencer changed")

	// ErrTooLarge means that a command is over MaxCommandSize.
	ErrTooLarge = errors.New("too large for one journal entry")
)

// maxForwarded bounds the bytes of a session's commands that are with the
// sequencer. Resending all that an outage has piled up would overflow the link,
// and do so again on each new one.
const maxForwarded = 16 << 20

// Session is one registration of this frontend. Its commands take effect in the
// order submitted, exactly once, across any change of sequencer. It ends if the
// frontend is retired, or has to skip past an answer by loading a checkpoint.
type Session struct {
	Incarnation Incarnation

	j    *Journal
	done chan struct{}

	// Guarded by j.mu.
	counter uint64
	pending []*Proposal // unanswered, with consecutive counters
	// So many of them, of so many bytes, have gone down the present route.
	forwarded, forwardedBytes int
}

// Proposal is a submitted command.
type Proposal struct {
	parcel
	done   chan struct{}
	result any
	err    error
}

// membership is this frontend's standing in the head's list of members.
type membership struct {
	session *Session // nil until a join is applied
	attempt uint64   // of the current or next session
	waiting int      // goroutines in want
	leaving bool
}

// Session gives the current session, waiting for one if need be.
func (j *Journal) Session(ctx context.Context) (*Session, error) {
	var s *Session
	err := j.want(ctx, func() bool { s = j.session; return s != nil })
	return s, err
}

// want is await for something that only a sequencer can bring about, so the
// wait counts as work for claiming.
func (j *Journal) want(ctx context.Context, holds func() bool) error {
	if j.ReadOnly() {
		return ErrReadOnly
	}
	j.mu.Lock()
	if holds() {
		j.mu.Unlock()
		return nil
	}
	j.waiting++
	j.mu.Unlock()
	j.demand.raise()
	err := j.await(ctx, holds)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waiting--
	return err
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Submit hands over a command, and inline bytes to be stored in its entry,
// without waiting. Neither may change afterwards. Callers bound how much they
// have outstanding.
func (s *Session) Submit(payload, inline []byte) *Proposal {
	return s.submit(0, payload, inline)
}

func (s *Session) submit(term Term, payload, inline []byte) *Proposal {
	p := &Proposal{done: make(chan struct{})}
	if size := len(payload) + len(inline); size > MaxCommandSize {
		p.settle(nil, fmt.Errorf("a command of %d bytes is %w (%d)", size, ErrTooLarge, MaxCommandSize))
		return p
	}
	j := s.j
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.session != s {
		p.settle(nil, ErrUnknown)
		return p
	}
	s.counter++
	p.parcel = parcel{command{forMachine, s.Incarnation, s.counter, term, payload, uint32(len(inline))}, inline}
	s.pending = append(s.pending, p)
	if j.route != nil {
		s.forward()
	} else {
		j.demand.raise()
	}
	return p
}

// forward sends the sequencer, if there is one, what it has room for.
func (s *Session) forward() {
	for s.j.route != nil && s.forwarded < len(s.pending) && s.forwardedBytes < maxForwarded {
		p := &s.pending[s.forwarded].parcel
		s.forwarded, s.forwardedBytes = s.forwarded+1, s.forwardedBytes+p.size()
		s.j.route.propose(p)
	}
}

// Done is closed once Wait would not block.
func (p *Proposal) Done() <-chan struct{} { return p.done }

// Wait gives what this frontend's own apply made of the command. Ending ctx
// does not withdraw it.
func (p *Proposal) Wait(ctx context.Context) (any, error) {
	select {
	case <-p.done:
		return p.result, p.err
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for the journal: %w", ctx.Err())
	}
}

func (p *Proposal) settle(result any, err error) {
	p.result, p.err = result, err
	close(p.done)
}

// answer settles the proposals that an entry has just decided.
func (s *Session) answer(d *Decision, results []any) {
	for i, c := range d.Commands {
		if c.Proposer == s.Incarnation {
			s.settleThrough(c.counter-1, nil, ErrDeposed)
			s.settleThrough(c.counter, results[i], nil)
		}
	}
	// Commands that were counted but not applied belonged to an earlier term.
	if m := s.j.head.member(s.Incarnation); m != nil {
		s.settleThrough(m.Counter, nil, ErrDeposed)
		s.forward()
	}
}

func (s *Session) settleThrough(counter uint64, result any, err error) {
	for len(s.pending) > 0 && s.pending[0].Counter <= counter {
		if s.forwarded > 0 {
			s.forwarded, s.forwardedBytes = s.forwarded-1, s.forwardedBytes-s.pending[0].size()
		}
		s.pending[0].settle(result, err)
		s.pending[0], s.pending = nil, s.pending[1:]
	}
}

// reconcileSession starts or ends the session to match the head.
func (j *Journal) reconcileSession() {
	if s := j.session; s != nil {
		m := j.head.member(s.Incarnation)
		if skipped := m != nil && len(s.pending) > 0 && s.pending[0].Counter <= m.Counter; m == nil || skipped {
			if !j.leaving {
				j.log.Warn("lost our place in the journal; closing the connections that were producing, and joining again")
			}
			j.endSession()
			j.sendErrand()
		}
		return
	}
	if m := j.head.memberOf(j.endpoint.ID); m != nil && m.Attempt == j.attempt {
		j.session = &Session{Incarnation: m.Incarnation, j: j, done: make(chan struct{})}
		j.changed.fire()
		j.sendErrand()
	}
}

func (j *Journal) endSession() {
	if s := j.session; s != nil {
		s.settleThrough(s.counter, nil, ErrUnknown)
		close(s.done)
		j.session = nil
		j.attempt++
		j.changed.fire()
	}
}

// sendErrand asks for the change of membership that this frontend needs, if any.
// Both kinds may be sent any number of times.
func (j *Journal) sendErrand() {
	switch {
	case j.route == nil:
	case j.session == nil && !j.leaving:
		join := member{contact: j.self(), Attempt: j.attempt, KnownRules: j.cfg.Machine.KnownRules()}
		j.route.propose(&parcel{command: command{Kind: joinCommand, Payload: codec.Append(nil, &join)}})
	case j.session != nil && j.leaving:
		j.route.propose(&parcel{command: command{Kind: leaveCommand, Proposer: j.session.Incarnation}})
	}
}

// leave retires this frontend if a sequencer is at hand. Otherwise the next
// one retires it for its silence.
func (j *Journal) leave(ctx context.Context) {
	j.mu.Lock()
	j.leaving = true
	j.sendErrand()
	j.mu.Unlock()
	_ = j.await(ctx, func() bool { return j.session == nil || j.route == nil })
}

// hasWork reports whether anything here needs a sequencer.
func (j *Journal) hasWork() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.waiting > 0 || j.session != nil && len(j.session.pending) > 0
}
