package objstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"varve/protocol/sleep"
)

const (
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = 2 * time.Second

	baseTimeout       = 5 * time.Second
	slowestRate       = 2 << 20 // bytes a second that a first attempt must reach
	maxTimeoutDoubles = 5

	// Stores fail single requests as a matter of routine. It is an outage once
	// one call has been failing for this long.
	outageAfter    = time.Second
	outageReminder = 30 * time.Second
)

// request describes a call for its timeout and its messages.
type request struct {
	op      operation
	subject string
	size    int64
}

// definite reports whether err is an answer that asking again would not change.
func definite(err error) bool {
	return err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrExists) ||
		errors.Is(err, ErrShort) || errors.Is(err, ErrInvalid)
}

// retry repeats attempt until its outcome is definite or ctx ends. The timeout
// doubles whenever it strikes, so a slow link or a read of unknown size gets
// through in the end.
func (s *Store) retry(ctx context.Context, r request, attempt func(context.Context) error) error {
	timeout := baseTimeout + time.Duration(r.size/slowestRate)*time.Second
	longest := timeout << maxTimeoutDoubles
	began := time.Now()
	var last error
	for failures := 0; ctx.Err() == nil; failures++ {
		attemptCtx, cancel := context.WithTimeout(ctx, timeout)
		err := attempt(attemptCtx)
		if attemptCtx.Err() != nil {
			timeout = min(2*timeout, longest)
		}
		cancel()
		if definite(err) {
			s.outage.succeeded(r.op)
			if err != nil {
				return fmt.Errorf("%s %q in %s: %w", r.op, r.subject, s, err)
			}
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		last = err
		s.outage.failed(r, began, err)
		backOff(ctx, failures)
	}
	if last == nil {
		return fmt.Errorf("%s %q in %s: %w", r.op, r.subject, s, ctx.Err())
	}
	return fmt.Errorf("%s %q in %s: %w; the last attempt failed with: %s", r.op, r.subject, s, ctx.Err(), last.Error())
}

// backOff waits for longer the more failures came before, or until ctx ends.
func backOff(ctx context.Context, failures int) {
	ceiling := min(firstBackoff<<min(failures, 10), maxBackoff)
	sleep.For(ctx, ceiling/2+rand.N(ceiling/2))
}

// outage turns any number of failing calls into a few log lines.
type outage struct {
	log *zap.Logger

	mu       sync.Mutex // guards the rest
	since    time.Time  // zero while the store is well
	write    bool       // a write has been failing, so a good read does not end it
	logged   time.Time
	failures int
}

// Failing reports whether some call has been failing for longer than is routine,
// with no success since.
func (s *Store) Failing() bool {
	s.outage.mu.Lock()
	defer s.outage.mu.Unlock()
	return !s.outage.since.IsZero()
}

func (o *outage) failed(r request, began time.Time, err error) {
	now := time.Now()
	if now.Sub(began) < outageAfter {
		o.log.Debug("retrying a store request", zap.String("op", string(r.op)), zap.String("key", r.subject), zap.Error(err))
		return
	}
	message := ""
	o.mu.Lock()
	switch {
	case o.since.IsZero():
		o.since, o.logged, o.failures, o.write = began, now, 0, false
		message = "the store is failing; retrying until it recovers"
	case now.Sub(o.logged) >= outageReminder:
		o.logged = now
		message = "the store is still failing"
	}
	o.failures++
	o.write = o.write || r.op.writes()
	since, failures := o.since, o.failures
	o.mu.Unlock()
	if message != "" {
		o.log.Warn(message, zap.String("op", string(r.op)), zap.String("key", r.subject),
			zap.Duration("for", now.Sub(since)), zap.Int("failures", failures), zap.Error(err))
	}
}

func (o *outage) succeeded(op operation) {
	o.mu.Lock()
	since, failures := o.since, o.failures
	over := !since.IsZero() && (op.writes() || !o.write)
	if over {
		o.since = time.Time{}
	}
	o.mu.Unlock()
	if over {
		o.log.Info("the store has recovered", zap.Duration("after", time.Since(since)), zap.Int("failures", failures))
	}
}
