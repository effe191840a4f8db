package listener

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// Budget bounds the memory of unanswered requests over all connections.
//
// A frame is charged as it grows, so that a stated size alone costs nothing.
// Half-read frames could then fill the budget and wait for each other for
// ever, so one of them at a time may overdraw it.
type Budget struct {
	limit     int64
	bytes     *semaphore.Weighted
	overdraft *semaphore.Weighted
}

// DefaultBudgetBytes is the size of a frontend's Budget.
const DefaultBudgetBytes = 128 << 20

// NewBudget gives a Budget of so many bytes.
func NewBudget(limit int64) *Budget {
	return &Budget{limit: limit, bytes: semaphore.NewWeighted(limit), overdraft: semaphore.NewWeighted(1)}
}

// charge is what one frame holds of the budget.
type charge struct {
	bytes     int64
	overdrawn bool
}

// grow adds n bytes to c. It waits for the budget only while c holds none of it.
func (b *Budget) grow(ctx context.Context, c *charge, n int64) error {
	switch {
	case c.overdrawn:
	case c.bytes == 0 && n <= b.limit:
		if err := b.bytes.Acquire(ctx, n); err != nil {
			return err
		}
		c.bytes = n
	case b.bytes.TryAcquire(n):
		c.bytes += n
	default:
		if err := b.overdraft.Acquire(ctx, 1); err != nil {
			return err
		}
		c.overdrawn = true
	}
	return nil
}

// Reserve is Conn.Reserve for a request that came some other way.
func (b *Budget) Reserve(ctx context.Context, h *Hold, n int) error {
	return b.grow(ctx, &h.charge, int64(n))
}

// Release gives back what Reserve charged.
func (b *Budget) Release(h *Hold) {
	b.release(h.charge)
	*h = Hold{}
}

func (b *Budget) release(c charge) {
	if c.bytes > 0 {
		b.bytes.Release(c.bytes)
	}
	if c.overdrawn {
		b.overdraft.Release(1)
	}
}
