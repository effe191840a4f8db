package budget

import "slices"

// pool lends bytes up to a limit.
//
// A frame is charged as it arrives, so that a stated size alone costs nothing.
// Half-read frames could then fill the pool and wait for each other for ever, so
// one hold at a time may overdraw it. So may one that is too large to fit.
type pool struct {
	id          int
	size, limit int64 // the limit is lower while connections take much
	used        int64
	overdrawn   int64
	debtor      *Account // whose overdraft that is

	waiting []*waiter // in order of arrival
	next    *waiter   // nil unless chosen, and then nothing passes it
	// The queue takes turns. The longest wait starves nobody. The oldest connection
	// gets past a crowd of those who are evicted and come back.
	byAge, overdraftByAge bool
}

type waiter struct {
	hold    *Hold
	bytes   int64
	since   int64
	granted chan struct{}
}

func (w *waiter) isOlder(than *waiter) bool { return w.hold.account.serial < than.hold.account.serial }

func (p *pool) lend(h *Hold, n int64) {
	p.used += n
	h.in[p.id] += n
	h.account.held[p.id] += n
}

func (p *pool) overdraw(h *Hold, n int64) {
	if n == 0 {
		return
	}
	p.overdrawn += n
	h.account.held[p.id] += n
	p.debtor = h.account
	if h.over += n; h.over == 0 {
		p.debtor = nil
	}
}

func (p *pool) enqueue(w *waiter) {
	p.waiting = append(p.waiting, w)
	if p.next != nil && p.byAge && p.canFit(w) && w.isOlder(p.next) {
		p.next = w
	}
	p.serve()
}

func (p *pool) remove(w *waiter) {
	if i := slices.Index(p.waiting, w); i >= 0 {
		p.waiting = slices.Delete(p.waiting, i, i+1)
	}
	if p.next == w {
		p.next = nil
	}
}

func (p *pool) canFit(w *waiter) bool { return w.bytes <= p.limit/2 }

func (p *pool) mayOverdraw(w *waiter) bool {
	return p.id != small && (w.hold.in[p.id] > 0 || !p.canFit(w))
}

// serve grants all that it can.
func (p *pool) serve() {
	for len(p.waiting) > 0 {
		if p.next == nil || !p.canFit(p.next) {
			p.next = p.choose(p.byAge, func(w *waiter) bool { return p.id == small || p.canFit(w) })
		}
		w := p.next
		if w == nil || p.used > 0 && p.used+w.bytes > p.limit {
			break
		}
		p.lend(w.hold, w.bytes)
		p.byAge = !p.byAge
		p.wake(w)
	}
	if p.debtor != nil {
		return
	}
	if w := p.choose(p.overdraftByAge, p.mayOverdraw); w != nil {
		p.overdraw(w.hold, w.bytes)
		p.overdraftByAge = !p.overdraftByAge
		p.wake(w)
		p.serve() // It may have been in the way.
	}
}

func (p *pool) choose(byAge bool, eligible func(*waiter) bool) (chosen *waiter) {
	for _, w := range p.waiting {
		if (chosen == nil || w.isOlder(chosen)) && eligible(w) {
			if chosen = w; !byAge {
				break
			}
		}
	}
	return chosen
}

func (p *pool) wake(w *waiter) {
	p.remove(w)
	w.granted <- struct{}{}
}
