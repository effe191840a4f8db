package journal

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"varve/protocol/sleep"
	"varve/storage/codec"
	"varve/storage/journal/peer"
)

const (
	// retireAfter is how long a member may be without a link to the sequencer.
	retireAfter = 30 * time.Second
	// resignAfter, and ten creates' time, is how long a sequencer with followers
	// waits for the store.
	resignAfter = 3 * time.Second
	// maxGreetings bounds connections that have not yet shown a member's key.
	maxGreetings    = 64
	greetingTimeout = 5 * time.Second
)

// follower is the sequencer's end of a link.
type follower struct {
	*exchange
	asker
}

// Worker is a frontend that the sequencer can give work to.
type Worker struct {
	Node peer.NodeID
	// Call calls a service there. It gives ErrDeposed if the link breaks.
	Call func(ctx context.Context, service Service, request []byte) ([]byte, error)
}

// Workers lists this frontend and those that follow it.
func (o *Office) Workers() []Worker {
	o.mu.Lock()
	defer o.mu.Unlock()
	workers := []Worker{{o.j.endpoint.ID, o.call}}
	for f := range o.followers {
		workers = append(workers, Worker{f.link.Node, f.call})
	}
	return workers
}

// acceptPeers passes members that connect to the sequencer, if that is us.
func (j *Journal) acceptPeers(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { _ = j.cfg.Listener.Close() })()
	var greeting sync.WaitGroup
	defer greeting.Wait()
	slots := make(chan struct{}, maxGreetings)
	for {
		conn, err := j.cfg.Listener.Accept()
		if errors.Is(err, net.ErrClosed) || err != nil && !sleep.For(ctx, 100*time.Millisecond) {
			return
		} else if err != nil {
			continue
		}
		slots <- struct{}{}
		greeting.Go(func() {
			defer func() { <-slots }()
			if err := j.greet(ctx, conn); err != nil {
				j.log.Debug("turned a peer away", zap.Stringer("from", conn.RemoteAddr()), zap.Error(err))
			}
		})
	}
}

func (j *Journal) greet(ctx context.Context, conn net.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	link, err := j.endpoint.Accept(ctx, conn)
	if err != nil {
		return err
	}
	// The caller may have read our claim before we know that it won.
	j.mu.Lock()
	claiming := j.claiming
	j.mu.Unlock()
	if claiming != nil {
		select {
		case <-claiming:
		case <-ctx.Done():
		}
	}
	j.mu.Lock()
	office := j.office
	j.mu.Unlock()
	if office == nil || !office.admitFollower(link) {
		link.Close()
		return ErrDeposed
	}
	return nil
}

func (o *Office) admitFollower(link *peer.Link) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ctx.Err() != nil {
		return false
	}
	f := &follower{exchange: newExchange(o.ctx, o.j, link)}
	f.tell = func(p proof) { link.Send(proofMessage, codec.Append(nil, &p)) }
	o.followers[f] = struct{}{}
	link.Send(welcomeMessage, codec.Append(nil, &proof{Position: o.position}))
	o.tasks.Go(func() {
		defer f.close()
		var err error
		for err == nil {
			err = o.hear(f)
		}
		o.j.log.Debug("a follower left", zap.Stringer("node", link.Node), zap.Error(err))
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.followers, f)
	})
	return true
}

func (o *Office) hear(f *follower) error {
	kind, body, err := f.link.Receive()
	if err != nil {
		return err
	}
	var n number
	switch kind {
	case proposeMessage:
		p := new(parcel)
		if err = codec.Decode(body, p); err == nil {
			o.propose(p)
		}
	case barrierMessage:
		if err = codec.Decode(body, &n); err == nil {
			o.ask(&f.asker, uint64(n))
		}
	case loadMessage:
		if err = codec.Decode(body, &n); err == nil {
			f.link.Send(loadMessage, encodeNumber(uint64(o.weigh(&f.asker, int(n)))))
		}
	default:
		err = f.receive(kind, body)
	}
	return err
}

// handOver tells one follower to claim without waiting. It picks the newest,
// which a rolling restart will not come back to.
func (o *Office) handOver() {
	o.mu.Lock()
	defer o.mu.Unlock()
	var heir *follower
	var newest Incarnation
	for f := range o.followers {
		if m := o.j.head.memberOf(f.link.Node); m != nil && m.Incarnation > newest {
			heir, newest = f, m.Incarnation
		}
	}
	if heir != nil {
		heir.link.Send(handoverMessage, nil)
	}
}

// tendMembers retires silent members, raises the rules when all know newer ones,
// and resigns if followers are kept waiting by our own trouble with the store.
func (o *Office) tendMembers() {
	heard := map[Incarnation]time.Time{}
	for live := true; live; live = sleep.For(o.ctx, 500*time.Millisecond) {
		linked, stalled := o.survey()
		if (stalled > resignAfter+10*o.j.cfg.Store.CreateTime() || o.j.lostBucket()) && len(linked) > 1 {
			o.resign(errCutOff)
		}
		if stalled > time.Second {
			continue // do not queue the same commands again and again
		}
		o.j.mu.Lock()
		members, rules, common := slices.Clone(o.j.head.Members), o.j.head.Rules, o.j.head.commonRules()
		o.j.mu.Unlock()

		before := heard
		heard = make(map[Incarnation]time.Time, len(members))
		for _, m := range members {
			last, known := before[m.Incarnation]
			if !known || linked[m.Node] {
				last = time.Now()
			}
			heard[m.Incarnation] = last
			replaced := m.Address == o.j.cfg.Address && !linked[m.Node]
			if replaced || time.Since(last) > retireAfter {
				o.propose(&parcel{command: command{Kind: leaveCommand, Proposer: m.Incarnation}})
			}
		}
		if common > rules {
			o.propose(&parcel{command: command{Kind: raiseCommand, Counter: uint64(common)}})
		}
	}
}

// survey gives the nodes in touch, ourselves included, and for how long the
// store has left a request unanswered.
func (o *Office) survey() (linked map[peer.NodeID]bool, stalled time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	linked = map[peer.NodeID]bool{o.j.endpoint.ID: true}
	for f := range o.followers {
		linked[f.link.Node] = true
	}
	for _, since := range []time.Time{o.writingSince, o.probingSince} {
		if !since.IsZero() {
			stalled = max(stalled, time.Since(since))
		}
	}
	return linked, stalled
}
