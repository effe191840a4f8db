package journal

import (
	"context"
	"fmt"
	"sync"
	"time"

	"varve/storage/objstore"
)

const (
	// maxSkew is how far the local clock may be from the store's.
	maxSkew = time.Minute
	// clockTrust is how long one reading of the store's clock is relied on.
	clockTrust = 10 * time.Minute
)

// Clock keeps one wrong clock from expiring a cluster's records. It carries a
// reading of the store's clock forward on the monotonic clock, so it also
// notices the local clock being set.
type Clock struct {
	store *objstore.Store

	mu         sync.Mutex // guards the rest
	storeTime  time.Time
	measuredAt time.Time
}

// Now gives the local time if the store's clock agrees with it.
func (c *Clock) Now(ctx context.Context) (time.Time, error) {
	now, skew, age := c.read()
	if skew.Abs() > maxSkew || age > clockTrust {
		if err := c.measure(ctx); err != nil {
			return time.Time{}, err
		}
		now, skew, _ = c.read()
	}
	if skew.Abs() > maxSkew {
		return time.Time{}, fmt.Errorf("this machine's clock is %s from that of %s, over the limit of %s: set the clock, for example with NTP",
			skew.Abs().Round(time.Second), c.store, maxSkew)
	}
	return now, nil
}

// stamp is the time for a new entry. Entries' time never goes back, so a clock
// that jumps ahead in mid-term must not reach one.
func (c *Clock) stamp() int64 {
	now, skew, _ := c.read()
	if skew.Abs() > maxSkew {
		now = now.Add(-skew)
	}
	return now.UnixMilli()
}

func (c *Clock) read() (now time.Time, skew, age time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now = time.Now()
	age = now.Sub(c.measuredAt)
	return now, now.Round(0).Sub(c.storeTime.Add(age)), age
}

func (c *Clock) measure(ctx context.Context) error {
	storeTime, err := c.store.Now(ctx)
	if err != nil {
		return fmt.Errorf("read the clock of %s: %w", c.store, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.storeTime, c.measuredAt = storeTime.Round(0), time.Now()
	return nil
}
