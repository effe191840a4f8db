package journal

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"go.uber.org/zap"

	"varve/protocol/sleep"
	"varve/storage/objstore"
)

const (
	// stillness is how long a journal that was seen to move under an
	// unreachable sequencer must stand still before that one is presumed dead.
	stillness = 5 * time.Second
	// deference is how long a frontend that never reached a new sequencer
	// claims only for its clients' commands. Without it, two idle frontends cut
	// off from each other would take turns for ever.
	deference = 5 * time.Minute
	// It grows each time that it runs out, until a sequencer is reached: a rival
	// that keeps taking the role back is alive, and does the housekeeping.
	deferenceGrowth = 12
	maxDeference    = 24 * time.Hour
	// redialInterval paces attempts to reach a sequencer that seems alive.
	redialInterval = 500 * time.Millisecond
)

// errLostSlot means that another frontend created the entry first.
var errLostSlot = errors.New("another frontend claimed the journal")

var errOutOfReach = errors.New("the sequencer is writing the journal, but cannot be reached")

// suspicion is what a frontend has learnt about a sequencer that it cannot reach.
type suspicion struct {
	term       Term
	followed   bool     // there was a link to it
	since      Position // where the journal stood when contact failed; zero before
	seen       Position
	movedAt    time.Time // when it last proved to be writing
	retried    bool      // it has been dialled again since
	deferUntil time.Time
	deferFor   time.Duration // in the next term, if longer than deference
	// contested is set once the role has changed hands, or this frontend has
	// stood for it, with no link to a sequencer since.
	contested bool
}

// next starts afresh in a new term. In a contest the claim itself counts as
// writing: otherwise frontends that are cut off from each other, and have little
// to write, would depose each other for every command.
func (s *suspicion) next(term Term) {
	contested := s.contested
	*s = suspicion{term: term, deferUntil: time.Now().Add(max(deference, s.deferFor)), deferFor: s.deferFor, contested: true}
	if contested {
		s.movedAt = time.Now()
	}
}

// patience is how long to wait for a link: briefly for a sequencer that may be
// dead, since failover waits too, and longer for one that is only busy.
func (s *suspicion) patience() time.Duration {
	if s.retried && time.Since(s.movedAt) < stillness {
		return 3 * dialTimeout
	}
	return dialTimeout
}

// run follows the sequencer while there is one in reach, and otherwise reads the
// store and decides whether to claim.
func (j *Journal) run(ctx context.Context) error {
	s := suspicion{term: j.head.Term}
	var brokeAt time.Time // when a link last did
	for current := true; ; current = false {
		followed := j.head.Term
		linked, cause := j.follow(ctx, s.patience())
		if linked {
			j.log.Info("lost the sequencer", zap.Error(cause))
			s = suspicion{term: followed, followed: true}
		}
		if errors.Is(cause, errLinkBroke) {
			again := time.Since(brokeAt) < staleAfter
			sleep.For(ctx, redialInterval-time.Since(brokeAt))
			// A failed dial says more than the store, and sooner. But a link that
			// keeps breaking may prove no barrier, and the store does.
			if brokeAt = time.Now(); !again {
				continue
			}
		}
		if linked || !current {
			if err := j.catchUp(ctx, cause); err != nil {
				return err
			}
		}
		switch {
		case j.head.Term != s.term:
			s.next(j.head.Term)
			continue
		case errors.Is(cause, errHandedOver):
		case linked:
			continue // the sequencer is alive
		default:
			if vacant, err := j.watch(ctx, &s, cause); err != nil {
				return err
			} else if !vacant {
				continue
			}
		}
		if !s.deferUntil.IsZero() && time.Now().After(s.deferUntil) {
			s.deferUntil, s.deferFor = time.Time{}, min(deferenceGrowth*max(deference, s.deferFor), maxDeference)
		}
		if err := j.stand(ctx); err != nil {
			return err
		}
		if j.head.Sequencer.Node == j.endpoint.ID {
			s = suspicion{term: j.head.Term, deferFor: s.deferFor}
		}
		s.contested = true
	}
}

// watch looks at the journal for a moment, after the sequencer could not be
// reached, and reports whether to claim.
func (j *Journal) watch(ctx context.Context, s *suspicion, cause error) (vacant bool, err error) {
	// A sequencer that left with followers has named an heir, who gets a head start.
	if j.head.vacant() && !s.followed {
		return true, nil
	}
	before := j.head.Position
	if s.since == 0 {
		s.since, s.seen = before, before
	}
	// The wait is random so that frontends do not all claim at once, and longer
	// than a create so that a busy sequencer is seen to move.
	unit := j.cfg.Store.CreateTime()
	if !sleep.For(ctx, min(unit+mathrand.N(unit+10*time.Millisecond), time.Second)) {
		return false, ctx.Err()
	}
	if err := j.catchUp(ctx, nil); err != nil || j.head.Term != s.term {
		return false, err
	}
	// One entry proves nothing: a dead sequencer's last create may land late.
	if j.head.Position > max(s.seen, s.since+1) {
		s.movedAt = time.Now()
	}
	s.seen = j.head.Position

	switch {
	case time.Since(s.movedAt) < stillness && !s.retried:
		s.retried = true // one slow handshake is no reason to shed every client
		return false, nil
	case time.Since(s.movedAt) < stillness:
		j.report(fmt.Errorf("%w at %s (%w): "+
			"give every frontend a --peer-listen address that the others can reach, or set --peer-advertise, and open that port between them",
			errOutOfReach, j.head.Sequencer.Address, cause))
		sleep.For(ctx, redialInterval)
		return false, nil
	case time.Now().Before(s.deferUntil) && !j.hasWork():
		j.report(nil)
		sleep.Unless(ctx, barrierInterval, j.demand)
		return false, nil
	}
	return j.head.Position == before, nil
}

// report sets why the frontend cannot serve, and logs it when that is news.
func (j *Journal) report(trouble error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if trouble != nil && (j.trouble == nil || errors.Is(j.trouble, errStarting)) {
		j.log.Error("not ready; closing client connections", zap.Error(trouble))
	}
	j.setTrouble(trouble)
}

// stand claims the journal and, if it wins, leads until it is deposed. It comes
// back caught up.
func (j *Journal) stand(ctx context.Context) error {
	select {
	case <-j.stopping:
		return ErrClosed
	default:
	}
	if j.lostBucket() {
		sleep.For(ctx, redialInterval)
		return ctx.Err()
	}
	if _, err := j.clock.Now(ctx); err != nil {
		if ctx.Err() == nil {
			j.report(err)
		}
		sleep.For(ctx, time.Second)
		return ctx.Err()
	}
	office, err := j.claim(ctx)
	if err == nil {
		j.log.Info("became the sequencer", zap.Uint64("term", uint64(office.term)))
		if err = office.lead(); errors.Is(err, ErrClosed) {
			return err
		}
		if ctx.Err() == nil {
			j.log.Warn("no longer the sequencer", zap.Error(err))
		}
	}
	return j.catchUp(ctx, err)
}

// claim creates the next entry as the start of a new term.
func (j *Journal) claim(ctx context.Context) (office *Office, err error) {
	decided := make(chan struct{})
	j.mu.Lock()
	j.claiming = decided
	j.mu.Unlock()
	defer func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.claiming, j.office = nil, office
		close(decided)
	}()

	e := j.nextEntry()
	e.Term++
	e.Claimant = j.self()
	claim := e.seal()
	if err := j.create(ctx, claim); err != nil {
		return nil, err
	}
	// The slot may have been free only because it was collected.
	if err := j.checkFloor(ctx, claim.Position); err != nil {
		return nil, err
	}
	if err := j.apply(claim); err != nil {
		return nil, err
	}
	return newOffice(ctx, j), nil
}

func (j *Journal) nextEntry() *entry {
	h := &j.head
	e := &entry{Cluster: h.Cluster, Position: h.Position + 1, Term: h.Term, Time: j.clock.stamp(), Previous: h.Hash, Results: h.Results}
	_, _ = rand.Read(e.Token[:]) // never fails
	return e
}

// create writes an entry, and gives nil if the slot now holds it. The store
// resends the same bytes until it has an answer, so "exists" may mean that an
// earlier copy won: the token, and so the whole object, tells.
func (j *Journal) create(ctx context.Context, e *sealed) error {
	err := j.cfg.Store.Create(ctx, EntryKey(e.Position), objstore.NewBody(e.object))
	if !errors.Is(err, objstore.ErrExists) {
		return err
	}
	found, err := j.readEntries(ctx, e.Position, 1)
	if err == nil && !bytes.Equal(found[0], e.object) {
		return errLostSlot
	}
	return err
}
