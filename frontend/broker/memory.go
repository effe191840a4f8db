package broker

import (
	"context"

	"varve/frontend/budget"
	"varve/index"
)

const (
	// leastAnswerBytes is reserved before a fetch reads anything. It holds a batch of
	// the default max.message.bytes, which is sent whatever the fetch's own limits.
	leastAnswerBytes = 1<<20 + 1<<10
	// entryBytes is about what a partition takes in a fetch set.
	entryBytes = 512
	// ownEntries are covered by what a connection pays for itself.
	ownEntries = 4
	// A consumed record is copied, described and encoded: it takes recordBytes, and
	// recordGrowth for each of its own.
	recordBytes  = 256
	recordGrowth = 3
)

// Charge has the client's answers and read-ahead count against a budget. Call it
// before any request. Without it they are bounded only one by one.
func (c *Client) Charge(account *budget.Account) {
	c.account, c.answer = account, account.Answer()
	c.sender.Lingering = func() { account.Continue(budget.Lingering) } // until Produce has checked all
}

// Account is the one that the client is charged to.
func (c *Client) Account() *budget.Account { return c.account }

// keep changes what one set or cursor is counted for, and reports whether all
// that is kept between requests is still within the budget.
func (c *Client) keep(counted *int64, bytes int64) bool {
	more := bytes - *counted
	*counted = bytes
	return c.keptBytes.Add(more) <= c.account.Spare() || bytes == 0
}

// keepSession forgets the client's fetch set if there is no memory for it. Its
// next fetch then has to be a full one.
func (c *Client) keepSession() {
	bytes := int64(max(len(c.fetching.byRef)-ownEntries, 0) * entryBytes)
	if bytes == c.fetching.kept || c.keep(&c.fetching.kept, bytes) {
		return
	}
	c.endFetching()
	c.fetching = c.newFetchSet()
}

func (c *Client) endFetching() {
	c.keptBytes.Add(-c.fetching.kept)
	c.fetching.close()
}

// room gives how many bytes an entry may add to the answer. A fetch waits for
// memory only if it has nothing to show and the entry has something.
func (f *fetch) room(ctx context.Context, e *entry) (bytes int, granted bool) {
	if f.granted == 0 {
		f.granted = f.memory.Try(leastAnswerBytes, f.MaxBytes-f.bytes)
		if f.granted == 0 && f.bytes == 0 && f.hasNews(e) && f.memory.Reserve(ctx, leastAnswerBytes) == nil {
			f.granted = leastAnswerBytes
		}
		f.ceiling = min(f.bytes+f.granted, f.MaxBytes)
	}
	return f.ceiling - f.bytes, f.granted > 0
}

func (f *fetch) hasNews(e *entry) bool {
	bounds, err := f.index.Bounds(e.partition)
	end := bounds.Next
	if f.Committed {
		end = bounds.Stable
	}
	return err == nil && index.Offset(e.Offset) < end
}

// load ends a round of reads, and gives back the memory that they did not need.
func (f *fetch) load() {
	f.memory.Resize(f.before + f.capacity)
	f.granted = 0
	f.set.consumer.Load()
}

// afford waits until a Consume holds n more bytes, which it takes ahead in steps.
func (r *consuming) afford(ctx context.Context, n int) error {
	r.spent += n
	if short := r.spent - r.memory.Bytes(); short > 0 {
		r.starved = r.memory.Reserve(ctx, max(short, min(r.spent/2, 1<<20)))
	}
	return r.starved
}
