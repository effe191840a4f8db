package broker

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"varve/frontend/credential"
	"varve/index"
)

const (
	// failureDelay is the least time that a failed attempt takes.
	failureDelay = 250 * time.Millisecond
	// At most maxGuesses wait behind a guesser's failure, and maxHashing for a
	// processor, so that they hold few of a listener's places.
	maxGuesses = 32
	maxHashing = 256
)

var errCrowded = errors.New("too many log-ins are waiting; try again")

// guesser is one name tried from one place. Were the place alone counted, one bad
// client would hold up all others behind its balancer.
type guesser struct {
	network netip.Prefix
	name    string
}

// turnstile lets a guesser's attempts through one at a time.
type turnstile struct {
	turn    *semaphore.Weighted
	waiting int
	failing atomic.Bool // the last attempt did
}

// passwords slows guessing, and bounds what checking costs.
type passwords struct {
	hashing *semaphore.Weighted // processors that may run PBKDF2
	queued  atomic.Int32        // for those
	key     []byte              // of the digests in known

	mu         sync.Mutex // guards the rest
	turnstiles map[guesser]*turnstile
	known      map[string]knownPassword // by user
	decoys     *credential.Decoys       // nil until needed
	changes    uint64
}

// knownPassword is one that has been found right for that version of a user.
type knownPassword struct {
	user   *index.User
	digest []byte
}

func newPasswords() *passwords {
	return &passwords{
		hashing: semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/4))), key: []byte(rand.Text()),
		turnstiles: map[guesser]*turnstile{}, known: map[string]knownPassword{},
	}
}

func (p *passwords) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.known)
	p.decoys = nil
	p.changes++
}

func (b *Broker) decoys() *credential.Decoys {
	p := b.passwords
	p.mu.Lock()
	d, seen := p.decoys, p.changes
	p.mu.Unlock()
	if d == nil {
		d = credential.NewDecoys(b.index.Users())
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.changes == seen {
			p.decoys = d
		}
	}
	return d
}

// attempt runs one check of a password, and admits the client if it passes.
//
// A failure keeps its turn for failureDelay, even if the client hangs up, and a
// right password waits like any other. So guesses made side by side, or given up
// when the answer is slow, come no faster.
func (c *Client) attempt(ctx context.Context, name string, check func() (*grant, error)) error {
	ctx, cancel := context.WithTimeout(ctx, LoginTimeout)
	defer cancel()
	who := guesser{name: name}
	who.network, _ = c.session.host.Prefix(min(c.session.host.BitLen(), 64)) // within range
	gate := c.passwords.join(who)
	if gate == nil {
		return errCrowded
	}
	defer c.passwords.leave(who, gate)
	if err := gate.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer gate.turn.Release(1)

	began := time.Now()
	g, err := check()
	if gate.failing.Store(err != nil); err != nil {
		if errors.Is(err, ErrUnauthenticated) {
			c.logFailedLogin(name, err)
		}
		time.Sleep(time.Until(began.Add(failureDelay)))
		return err
	}
	return c.admit(g)
}

// join gives nil if there is no room.
func (p *passwords) join(who guesser) *turnstile {
	p.mu.Lock()
	defer p.mu.Unlock()
	gate := p.turnstiles[who]
	if gate == nil {
		gate = &turnstile{turn: semaphore.NewWeighted(1)}
		p.turnstiles[who] = gate
	} else if gate.waiting >= maxGuesses && gate.failing.Load() {
		return nil
	}
	gate.waiting++
	return gate
}

func (p *passwords) leave(who guesser, gate *turnstile) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if gate.waiting--; gate.waiting == 0 {
		delete(p.turnstiles, who)
	}
}

// checkPassword gives the user whose password it is.
func (b *Broker) checkPassword(ctx context.Context, name, password string) (*index.User, error) {
	p := b.passwords
	m := hmac.New(sha256.New, p.key)
	m.Write([]byte(password))
	digest := m.Sum(nil)
	p.mu.Lock()
	known := p.known[name]
	p.mu.Unlock()
	if hmac.Equal(known.digest, digest) && known.user == b.index.User(name) {
		return known.user, nil
	}

	ctx, cancel := context.WithTimeout(ctx, LoginTimeout)
	defer cancel()
	if err := b.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	defer p.queued.Add(-1)
	if p.queued.Add(1) > maxHashing || p.hashing.Acquire(ctx, 1) != nil {
		return nil, errCrowded
	}
	defer p.hashing.Release(1)
	user, decoys := b.index.User(name), b.decoys()
	for _, hash := range credential.Hashes {
		if credential.Matches(decoys.VerifierOf(name, user, hash), password) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.known[name] = knownPassword{user, digest}
			return user, nil
		}
	}
	return nil, errWrongPassword
}
