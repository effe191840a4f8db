package budget

import (
	"cmp"
	"slices"
	"time"
)

const (
	// StrideBytes is what a peer that holds memory must move at a time while others
	// wait, unless less is left of its request or answer.
	StrideBytes = 256 << 10
	// Patience is its time for that.
	Patience = time.Second

	sweepEvery = Patience / 4
)

// Wait is a way in which an account's peer can keep it from giving memory back.
type Wait int

// The waits.
const (
	Receiving Wait = iota // the rest of a request
	Sending               // an answer
	Lingering             // something slow that the peer asked for
	waits
)

// Begin starts a wait, or starts it again after a stride.
func (a *Account) Begin(w Wait) { a.since[w].Store(a.budget.now()) }

// Continue starts a wait unless it has begun.
func (a *Account) Continue(w Wait) { a.since[w].CompareAndSwap(0, a.budget.now()) }

// End ends a wait.
func (a *Account) End(w Wait) { a.since[w].Store(0) }

// Received notes bytes that the peer has sent.
func (a *Account) Received(n int) {
	if a.since[Receiving].Load() == 0 {
		a.received = 0
	} else if a.received += n; a.received >= StrideBytes {
		a.received = 0
		a.Begin(Receiving)
	}
}

// excuse stops the sender's time during a wait for memory.
func (a *Account) excuse() (resume func()) {
	since, paused := a.since[Receiving].Swap(0), a.budget.now()
	return func() {
		if since != 0 {
			a.since[Receiving].Store((since + a.budget.now() - paused) | 1)
		}
	}
}

// Borrowing reports whether the account holds any of a pool, and whether others
// wait for that pool. A long poll should then be answered.
func (a *Account) Borrowing() (borrows, wanted bool) {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.pools {
		if a.held[i] > 0 {
			borrows, wanted = true, wanted || len(b.pools[i].waiting) > 0
		}
	}
	return borrows, wanted
}

func (a *Account) isSlow(before int64) bool {
	for w := range a.since {
		if since := a.since[w].Load(); since != 0 && since <= before {
			return true
		}
	}
	return false
}

// watch has slow peers looked for, as long as anyone waits.
func (b *Budget) watch() {
	if !b.sweeping && slices.ContainsFunc(b.pools[:], func(p pool) bool { return len(p.waiting) > 0 }) {
		b.sweeping = true
		time.AfterFunc(sweepEvery, b.sweep)
	}
}

func (b *Budget) sweep() {
	var evicted []*Account
	b.mu.Lock()
	for i := range b.pools {
		if p := &b.pools[i]; len(p.waiting) > 0 {
			evicted = append(evicted, b.hogs(p)...)
		}
	}
	b.evictions += int64(len(evicted))
	b.sweeping = false
	b.watch()
	b.mu.Unlock()
	evict(evicted)
}

// hogs gives those who must go. Slow peers keep a quarter of a pool, so that one on a
// bad link does not pay for a slow bucket.
func (b *Budget) hogs(p *pool) (hogs []*Account) {
	before := b.now() - int64(Patience)
	var slow []*Account
	for a := range b.accounts {
		if a.held[p.id] == 0 || !a.isSlow(before) {
			continue
		}
		if a == p.debtor && slices.ContainsFunc(p.waiting, p.mayOverdraw) {
			hogs = append(hogs, a)
		} else if a != p.debtor {
			slow = append(slow, a)
		}
	}
	slices.SortFunc(slow, func(x, y *Account) int {
		return cmp.Or(cmp.Compare(y.held[p.id], x.held[p.id]), cmp.Compare(y.serial, x.serial))
	})
	if hogs = append(hogs, p.beyondQuarter(slow)...); len(hogs) == 0 && p.id == requests {
		return nil // The wait is for the bucket.
	}
	return append(hogs, p.beyondQuarter(b.parked(p, before))...)
}

// parked gives, youngest first, those who hold part of a pool and have long waited
// for more. Behind slow peers they would take a Patience each to get through.
func (b *Budget) parked(p *pool, before int64) (parked []*Account) {
	for i := range b.pools {
		for _, w := range b.pools[i].waiting {
			if w.since <= before && w.hold.in[p.id] > 0 && w.hold.account != p.debtor {
				parked = append(parked, w.hold.account)
			}
		}
	}
	slices.SortFunc(parked, func(x, y *Account) int { return cmp.Compare(y.serial, x.serial) })
	return slices.Compact(parked)
}

// beyondQuarter gives the first accounts, without which the rest hold a quarter at most.
func (p *pool) beyondQuarter(accounts []*Account) []*Account {
	var held int64
	for i, a := range slices.Backward(accounts) {
		if held += a.held[p.id]; held > p.limit/4 {
			return accounts[:i+1]
		}
	}
	return nil
}

func evict(accounts []*Account) {
	for _, a := range accounts {
		a.seat.Evict()
	}
}
