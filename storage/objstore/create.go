package objstore

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	minRaceDelay      = 150 * time.Millisecond
	assumedCreateTime = 100 * time.Millisecond // S3's, until one has been timed
	minCreateTime     = 50 * time.Microsecond
	raceRate          = 32 << 20 // bytes a second below which a large create counts as slow
)

// Create writes an object if its key is absent, and gives [ErrExists] if not.
// It resends the same bytes while the outcome is unknown, so the object that
// exists may be the caller's own: read it to find out. After any other error
// the write may still land.
func (s *Store) Create(ctx context.Context, key string, body Body) error {
	if err := s.checkWrite(key, body); err != nil {
		return err
	}
	return s.retry(ctx, request{opCreate, key, body.Size()}, func(ctx context.Context) error {
		return s.raceCreate(ctx, key, body)
	})
}

// CreateTime is the median duration of recent creates. It is never zero.
func (s *Store) CreateTime() time.Duration { return s.creates.median() }

// raceCreate sends a second copy if the first is slow, and takes the first
// definite answer. The first copy runs on the caller's goroutine, so the usual
// case pays for a timer only.
func (s *Store) raceCreate(ctx context.Context, key string, body Body) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	send := func() error {
		err := s.createOnce(ctx, key, body)
		if definite(err) {
			cancel()
		}
		return err
	}
	delay := max(2*s.CreateTime(), minRaceDelay) + time.Duration(body.Size())*(time.Second/raceRate)
	rival := make(chan error, 1)
	timer := time.AfterFunc(delay, func() { rival <- send() })
	first := send()
	if timer.Stop() {
		return first
	}
	if second := <-rival; second == nil || !definite(first) {
		return second
	}
	return first
}

func (s *Store) createOnce(ctx context.Context, key string, body Body) error {
	began := time.Now()
	err := s.write(ctx, opCreate, s.driver.Create, key, body)
	if err == nil {
		s.creates.add(time.Since(began))
	}
	return err
}

// createTimes holds the durations of the latest creates that won. Those that
// lost are left out, because a store refuses faster than it writes.
type createTimes struct {
	mu     sync.Mutex // guards the rest
	recent [15]time.Duration
	count  int
}

func (c *createTimes) add(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent[c.count%len(c.recent)] = d
	c.count++
}

func (c *createTimes) median() time.Duration {
	c.mu.Lock()
	sorted, n := c.recent, min(c.count, len(c.recent))
	c.mu.Unlock()
	if n == 0 {
		return assumedCreateTime
	}
	slices.Sort(sorted[:n])
	return max(sorted[(n-1)/2], minCreateTime)
}
