package budget

import "context"

// Hold is the memory of one request, or of one answer. It may be moved by copying,
// and is not safe for concurrent use.
type Hold struct {
	account *Account
	home    int  // the pool for what is not small
	large   bool // it stays out of the small pool
	own     int64
	in      [pools]int64
	over    int64 // beyond its home's limit; while it is above zero, the overdraft is this hold's
}

// Request gives an empty hold for a request of a stated size. That costs nothing.
func (a *Account) Request(size int64) Hold {
	return Hold{account: a, home: requests, large: size > SmallBytes}
}

// Answer gives an empty hold for an answer.
func (a *Account) Answer() Hold { return Hold{account: a, home: answers} }

// Bytes is how much it holds.
func (h *Hold) Bytes() int { return int(h.own + h.in[small] + h.in[h.home] + h.over) }

// Reserve waits until it holds n more bytes.
func (h *Hold) Reserve(ctx context.Context, n int) error {
	if n <= 0 || h.Try(n, n) > 0 {
		return nil
	}
	b := h.account.budget
	if h.home == requests {
		defer h.account.excuse()()
	}
	w := &waiter{hold: h, bytes: int64(n), since: b.now(), granted: make(chan struct{}, 1)}
	b.mu.Lock()
	defer b.mu.Unlock()
	p := &b.pools[h.home]
	if h.Bytes() == int(h.own) && h.isSmall(w.bytes) {
		p = &b.pools[small]
	}
	for {
		p.enqueue(w)
		b.watch()
		b.mu.Unlock()
		select {
		case <-w.granted:
			b.mu.Lock()
		case <-ctx.Done():
			b.mu.Lock()
			p.remove(w)
			p.serve()
			return ctx.Err() // What was granted meanwhile is released with the rest.
		}
		// Those who were woken first may have found their answers larger than they
		// asked for. Without this, all who were woken together could.
		if p.id != answers || p.used <= p.size || h.in[answers] > w.bytes || h.over > 0 {
			return nil
		}
		h.shrink(w.bytes)
	}
}

// Try adds from least to most bytes and says how many, or zero if that would need a
// wait. It takes more than least only out of a quarter of what is free.
func (h *Hold) Try(least, most int) int {
	b, n := h.account.budget, int64(least)
	b.mu.Lock()
	defer b.mu.Unlock()
	home := &b.pools[h.home]
	switch {
	case h.over > 0:
		home.overdraw(h, n)
	case h.takeSmall(n):
	// One that has begun goes first, since finishing is what frees memory.
	case home.used+n <= home.limit && (len(home.waiting) == 0 || h.in[h.home] > 0):
		if len(home.waiting) == 0 {
			n = max(n, min(int64(most), (home.limit-home.used)/4))
		}
		home.lend(h, n)
	default:
		return 0
	}
	return int(n)
}

func (h *Hold) isSmall(n int64) bool {
	a := h.account
	return !h.large && int64(h.Bytes())+n <= SmallBytes && a.held[small]+n <= min(4*SmallBytes, a.budget.pools[small].limit/4)
}

func (h *Hold) takeSmall(n int64) bool {
	a, p := h.account, &h.account.budget.pools[small]
	switch {
	case a.own+n <= ownBytes:
		a.own, h.own = a.own+n, h.own+n
	case h.isSmall(n) && (len(p.waiting) == 0 && p.used+n <= p.limit || h.in[small] > 0 && p.used+n <= 2*p.limit):
		p.lend(h, n)
	default:
		return false
	}
	return true
}

// Resize makes it hold n bytes, with no wait: growth is for memory that is in use
// already, and holds others back until it is released.
func (h *Hold) Resize(n int) {
	more := int64(n - h.Bytes())
	if more == 0 {
		return
	}
	b := h.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case more < 0:
		h.shrink(-more)
	case h.over > 0:
		b.pools[h.home].overdraw(h, more)
	case !h.takeSmall(more):
		b.pools[h.home].lend(h, more)
	}
}

// Release gives everything back. The hold can be used again, and may be the zero value.
func (h *Hold) Release() { h.Resize(0) }

func (h *Hold) shrink(n int64) {
	a, home := h.account, &h.account.budget.pools[h.home]
	part := min(n, h.over)
	home.overdraw(h, -part)
	n -= part
	for _, p := range [...]*pool{home, &a.budget.pools[small]} {
		part = min(n, h.in[p.id])
		p.lend(h, -part)
		n -= part
	}
	a.own, h.own = a.own-n, h.own-n
	// An overdraft that the pool can cover by now is freed for the next in need.
	if part = h.over; part > 0 && home.used+part <= home.limit {
		home.overdraw(h, -part)
		home.lend(h, part)
	}
	home.serve()
	a.budget.pools[small].serve()
}
