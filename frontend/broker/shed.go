package broker

import (
	"container/list"
	"sync"
	"time"
)

const (
	// shedInterval lets clients reconnect, and the mean settle, between rounds.
	shedInterval = 9 * time.Second
	// A round closes at most one connection in shedShare.
	shedShare = 10
	// A frontend may be above the mean by one connection in shedTolerance.
	shedTolerance = 32

	// A trial is some rounds, after which the excess must have fallen. If not,
	// clients are coming straight back, and the frontend rests, longer each time.
	trialRounds = 4
	firstRest   = 2 * time.Minute
	maxTrials   = 4
)

// shedPolicy decides how many connections to close, so that the balancer can
// give them to a frontend that has fewer. The zero value is a frontend that has
// no more than its share.
type shedPolicy struct {
	next       time.Time // of the next round
	overloaded bool      // at the last round

	// The current trial.
	excessAtStart, rounds, closed int

	failures        int // trials in a row that achieved nothing
	excessAtFailure int
}

func (p *shedPolicy) decide(now time.Time, connections, mean int) int {
	tolerance := mean / shedTolerance
	excess := connections - mean
	switch {
	case excess <= tolerance:
		*p = shedPolicy{}
		return 0
	case !p.overloaded, p.failures > 0 && excess > p.excessAtFailure+max(tolerance, 1):
		// Something is new, perhaps a frontend. A burst gets a round to pass.
		*p = shedPolicy{overloaded: true, next: now.Add(shedInterval)}
		return 0
	case now.Before(p.next), p.failures == maxTrials:
		return 0
	case p.rounds == trialRounds && !p.judgeTrial(excess):
		p.next = now.Add(firstRest << (2 * (p.failures - 1)))
		return 0
	}
	if p.rounds == 0 {
		p.excessAtStart = excess
	}
	n := min(excess, max(connections/shedShare, 1))
	p.rounds, p.closed, p.next = p.rounds+1, p.closed+n, now.Add(shedInterval)
	return n
}

// judgeTrial asks for little: a round-robin balancer sends most clients to
// frontends that are overloaded too.
func (p *shedPolicy) judgeTrial(excess int) (worked bool) {
	if worked = p.excessAtStart-excess > p.closed/shedTolerance; worked {
		p.failures = 0
	} else {
		p.failures, p.excessAtFailure = p.failures+1, excess
	}
	p.rounds, p.closed = 0, 0
	return worked
}

// roster holds a frontend's connections.
type roster struct {
	mu      sync.Mutex // guards the rest
	count   int
	movable list.List // of *seat, oldest first
	policy  shedPolicy
}

// A seat is one connection's place in the roster.
type seat struct {
	shed    chan struct{}
	element *list.Element
}

func (r *roster) join() *seat {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &seat{shed: make(chan struct{})}
	s.element = r.movable.PushBack(s)
	r.count++
	return s
}

func (r *roster) pin(s *seat) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.movable.Remove(s.element) // a second time does nothing
}

func (r *roster) leave(s *seat) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.movable.Remove(s.element)
	r.count--
}

// balance sheds what the policy says, and gives the number of connections. The
// oldest go first, so that a client that was just moved is the last to move again.
func (r *roster) balance(mean int, known bool) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known {
		for range min(r.policy.decide(time.Now(), r.count, mean), r.movable.Len()) {
			close(r.movable.Remove(r.movable.Front()).(*seat).shed)
		}
	}
	return r.count
}

// Shed is closed when the frontend has more than its share of connections and
// wants this one elsewhere. It should read no more, answer what it has read,
// and close.
func (c *Client) Shed() <-chan struct{} { return c.seat.shed }

// Pin keeps the connection from being shed. It is for a client that asks for no
// acknowledgements, and so would not resend what was left unread.
func (c *Client) Pin() { c.roster.pin(c.seat) }
