// Package budget shares one amount of memory between the clients of all listeners.
//
// Each connection pays for its own buffers and goroutines when it opens, and has
// an [Account] from which its requests and answers borrow. Three pools keep kinds
// of work out of each other's way: small things, large requests and large answers.
// When a pool runs out, its queue takes turns between the longest wait and the
// oldest connection, and peers that sit on memory are evicted.
package budget

import (
	"sync"
	"time"
)

const (
	// DefaultRequestBytes is the pool of large requests unless a memory limit says.
	DefaultRequestBytes = 128 << 20
	// SmallBytes is the most that a small request or answer takes.
	SmallBytes = 64 << 10
	// ownBytes come with an account, so that its tiny requests wait for nobody.
	ownBytes = 4 << 10
)

// The pools.
const (
	small = iota
	requests
	answers
	pools
)

// Budget is the memory for clients.
type Budget struct {
	total int64
	began time.Time

	mu        sync.Mutex // guards the rest, and all accounts' holdings
	pools     [pools]pool
	accounts  map[*Account]struct{}
	seated    int64 // what open connections pay
	kinds     map[string]int
	forecasts map[string]int
	opened    uint64
	sweeping  bool
	evictions int64
}

// New gives a Budget with so many bytes for large requests, half as many for large
// answers, an eighth for small things, and three times as many in all. The pools
// shrink when connections need more than the rest.
func New(requestBytes int64) *Budget {
	b := &Budget{total: max(3*requestBytes, 32<<20), began: time.Now(), accounts: map[*Account]struct{}{}, kinds: map[string]int{}, forecasts: map[string]int{}}
	for i, size := range [pools]int64{small: requestBytes / 8, requests: requestBytes, answers: requestBytes / 2} {
		b.pools[i] = pool{id: i, size: size, limit: size}
	}
	return b
}

// Within gives the Budget of a process that has a memory limit.
func Within(memoryLimit int64) *Budget { return New(memoryLimit * 3 / 10) }

// RequestBytes is what New was given.
func (b *Budget) RequestBytes() int64 { return b.pools[requests].size }

// ConnectionBytes is the most that open connections may pay in all.
func (b *Budget) ConnectionBytes() int64 { return b.total / 6 * 5 }

// Spare is how much all accounts together may keep between requests to save work, such as read-ahead.
func (a *Account) Spare() int64 {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	return min(max(b.total-b.seated-b.RequestBytes(), b.RequestBytes()/8), b.RequestBytes())
}

// Usage is a Budget's state.
type Usage struct {
	Connections, Small, Requests, Answers int64 // bytes
	Waiting                               int
	Evictions                             int64
}

// Usage counts overdrafts too.
func (b *Budget) Usage() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	u := Usage{Connections: b.seated, Evictions: b.evictions}
	for i, bytes := range [pools]*int64{small: &u.Small, requests: &u.Requests, answers: &u.Answers} {
		*bytes = b.pools[i].used + b.pools[i].overdrawn
		u.Waiting += len(b.pools[i].waiting)
	}
	return u
}

// resize follows a change in what connections pay.
func (b *Budget) resize() {
	wanted := b.pools[small].size + b.pools[requests].size + b.pools[answers].size
	share := min(1, float64(b.total-b.seated)/float64(wanted))
	for i := range b.pools {
		p := &b.pools[i]
		p.limit = int64(share * float64(p.size))
		p.serve()
	}
}

// now is never zero.
func (b *Budget) now() int64 { return int64(time.Since(b.began)) | 1 }
