package faulty

import (
	"context"
	"fmt"
	"time"
)

// fate is all that the seed decides about one call, drawn at its start so that
// the sequence of draws depends only on the order of calls.
type fate struct {
	fail, loseReply, landLate bool

	out, back, late time.Duration
	survives        bool    // a write abandoned on its way out still arrives
	cut             float64 // the part of a broken download that gets through
}

func (d *Driver) begin(op Op, key string) (Call, fate, func(Call)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls++
	d.counts[op]++

	upTo := func(limit time.Duration) time.Duration { return time.Duration(d.rng.Float64() * float64(limit)) }
	f := fate{
		out:      upTo(d.faults.MaxDelay),
		back:     upTo(d.faults.MaxDelay),
		late:     upTo(d.faults.MaxLate),
		survives: d.rng.IntN(2) == 0,
		cut:      d.rng.Float64(),
	}
	switch roll := d.rng.Float64(); {
	case d.down || roll < d.faults.Fail:
		f.fail = true
	case roll < d.faults.Fail+d.faults.LoseReply:
		f.loseReply = true
	case roll < d.faults.Fail+d.faults.LoseReply+d.faults.LandLate:
		f.landLate = op.writes()
	}

	hook := d.hook
	if hook == nil {
		hook = func(Call) {}
	}
	return Call{N: d.calls, Op: op, Key: key}, f, hook
}

// effect is a call's work at the store. That of a write must own its data,
// because it may run after the call has returned.
type effect func(context.Context, fate) error

func (d *Driver) call(ctx context.Context, op Op, key string, do effect) error {
	if d.Crashed() {
		return ErrCrashed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	call, f, hook := d.begin(op, key)
	hook(call)
	if d.Crashed() {
		return ErrCrashed
	}
	call.After, call.Err = true, d.roundTrip(ctx, call, f, do)
	hook(call)
	if d.Crashed() {
		return ErrCrashed
	}
	return call.Err
}

func (d *Driver) roundTrip(ctx context.Context, call Call, f fate, do effect) error {
	injected := func(what string) error { return fmt.Errorf("%s %s: %s: %w", call.Op, call.Key, what, ErrInjected) }

	if err := d.travel(ctx, f.out); err != nil {
		if call.Op.writes() && f.survives && !f.fail {
			d.land(ctx, f, do)
		}
		return err
	}
	switch {
	case f.fail:
		return injected("request lost")
	case f.landLate:
		d.land(ctx, f, do)
		return injected("timed out")
	}

	result := do(ctx, f)
	if err := d.travel(ctx, f.back); err != nil {
		return err
	}
	// A download that began loses its reply part of the way through instead.
	if f.loseReply && (call.Op != Get || result != nil) {
		return injected("reply lost")
	}
	return result
}

// land performs a write that nobody is waiting for any more.
func (d *Driver) land(ctx context.Context, f fate, do effect) {
	ctx = context.WithoutCancel(ctx)
	d.late.Go(func() {
		_ = d.awaitResume(ctx) // a crash does not call back what was sent
		time.Sleep(f.late)
		_ = do(ctx, f) // there is nobody to tell
	})
}

// travel takes one message across the link.
func (d *Driver) travel(ctx context.Context, delay time.Duration) error {
	if delay > 0 {
		timer := time.NewTimer(delay)
		defer timer.Stop()
		if err := await(ctx, timer.C, d.crashed); err != nil {
			return err
		}
	}
	return d.awaitResume(ctx)
}

func (d *Driver) awaitResume(ctx context.Context) error {
	var resumed chan struct{}
	d.locked(func() { resumed = d.resumed })
	if resumed == nil {
		return nil
	}
	return await(ctx, resumed, d.crashed)
}

func await[T any](ctx context.Context, event <-chan T, crashed <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-crashed:
		return ErrCrashed
	case <-ctx.Done():
		return ctx.Err()
	}
}
