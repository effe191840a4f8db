package budget

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// strangerPatience is how long a connection that has made no request keeps its
// place when there is none for a new one.
const strangerPatience = 5 * time.Second

// ErrFull means that there is no place for another connection.
var ErrFull = errors.New("too many connections are open")

// Seat describes a connection.
type Seat struct {
	// Kind names a protocol, which may have at most Most connections.
	Kind string
	Most int
	// Bytes is what the connection takes while it is idle.
	Bytes int64
	// Evict makes its owner let go of everything soon. It may be called again.
	Evict func()
}

// Account is the memory of one connection, or of one HTTP request.
type Account struct {
	budget *Budget
	seat   Seat
	serial uint64 // lower for an older account
	opened int64
	known  atomic.Bool
	since  [waits]atomic.Int64 // when each wait began, or zero

	received int // since Receiving began; only the reader uses it

	own  int64
	held [pools]int64
}

// Open admits a connection, in the place of a silent one if need be. The account
// must be closed.
func (b *Budget) Open(seat Seat) (*Account, error) {
	var evicted []*Account
	defer func() { evict(evicted) }()
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.kinds[seat.Kind] >= seat.Most || b.seated+seat.Bytes > b.ConnectionBytes() {
		kind, cause := "", "--memory-limit has room for no more"
		if b.kinds[seat.Kind] >= seat.Most {
			kind, cause = seat.Kind, fmt.Sprintf("the limit is %d", seat.Most)
		}
		stranger := b.oldestStranger(kind)
		if stranger == nil {
			return nil, fmt.Errorf("%w: %s", ErrFull, cause)
		}
		stranger.unseat()
		b.evictions++
		evicted = append(evicted, stranger)
	}
	b.kinds[seat.Kind]++
	b.seated += seat.Bytes
	b.resize()
	return b.add(seat), nil
}

// Visit gives an account to a request whose connection has paid with another.
func (b *Budget) Visit(evict func()) *Account {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.add(Seat{Evict: evict})
}

func (b *Budget) add(seat Seat) *Account {
	b.opened++
	a := &Account{budget: b, seat: seat, serial: b.opened, opened: b.now()}
	b.accounts[a] = struct{}{}
	return a
}

// oldestStranger looks among those of a kind, or among all if it is empty.
func (b *Budget) oldestStranger(kind string) (oldest *Account) {
	before := b.now() - int64(strangerPatience)
	for a := range b.accounts {
		if a.seat.Bytes > 0 && a.opened <= before && !a.known.Load() && (kind == "" || kind == a.seat.Kind) && (oldest == nil || a.serial < oldest.serial) {
			oldest = a
		}
	}
	return oldest
}

// Recognize notes that the connection has sent a whole request.
func (a *Account) Recognize() { a.known.Store(true) }

// Close gives up the seat. Every hold must have been released.
func (a *Account) Close() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.unseat()
	delete(a.budget.accounts, a)
}

func (a *Account) unseat() {
	if b := a.budget; a.seat.Bytes > 0 {
		b.kinds[a.seat.Kind]--
		b.seated -= a.seat.Bytes
		a.seat.Bytes = 0
		b.resize()
	}
}
