package journal

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"
)

func (w *world) startWithServices(name string) *frontend {
	f := w.prepare(name)
	f.Handle("who", func(_ context.Context, request []byte) ([]byte, error) { return append(request, name...), nil })
	f.Handle("fail", func(context.Context, []byte) ([]byte, error) { return nil, errors.New("no luck") })
	f.Handle("hang", func(ctx context.Context, _ []byte) ([]byte, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	return f.launch()
}

func TestCallsReachTheSequencerFromAnyFrontend(t *testing.T) {
	simulate(t, func(w *world) {
		for _, f := range []*frontend{w.startWithServices("a"), w.startWithServices("b")} {
			if reply, err := f.CallSequencer(w.ctx, "who", []byte("it is ")); err != nil || string(reply) != "it is a" {
				w.Errorf("got %q, %v", reply, err)
			}
			_, err := f.CallSequencer(w.ctx, "fail", nil)
			w.expectError(err, "no luck")
			_, err = f.CallSequencer(w.ctx, "absent", nil)
			w.expectError(err, `no service "absent"`)
		}
	})
}

func TestTheSequencerCallsEveryWorker(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.startWithServices("a")
		w.startWithServices("b")
		var names []string
		for _, worker := range a.office.Workers() {
			reply, err := worker.Call(w.ctx, "who", nil)
			w.must(err)
			names = append(names, string(reply))
		}
		if !slices.Equal(names, []string{"a", "b"}) {
			w.Errorf("workers %q", names)
		}
	})
}

func TestACallEndsWithItsTerm(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.startWithServices("a"), w.startWithServices("b")
		errs := make(chan error, 2)
		for _, f := range []*frontend{a, b} {
			go func() {
				_, err := f.CallSequencer(w.ctx, "hang", nil)
				errs <- err
			}()
		}
		time.Sleep(time.Second)
		a.stop()
		for range 2 {
			if err := <-errs; !errors.Is(err, ErrDeposed) {
				w.Errorf("got %v, want %v", err, ErrDeposed)
			}
		}
		if reply, err := b.CallSequencer(w.ctx, "who", nil); err != nil || string(reply) != "b" {
			w.Errorf("got %q, %v", reply, err)
		}
	})
}

func TestFrontendsLearnTheMeanLoad(t *testing.T) {
	simulate(t, func(w *world) {
		for name, connections := range map[string]int{"a": 10, "b": 1} {
			f := w.prepare(name)
			f.CountLoad(func() int { return connections })
			f.launch()
		}
		time.Sleep(3 * barrierInterval)
		for _, f := range w.running() {
			if mean, known := f.MeanLoad(); !known || mean != 6 {
				w.Errorf("%s has the mean %d, known: %t", f.cfg.Address, mean, known)
			}
		}
	})
}
