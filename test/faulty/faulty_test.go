package faulty

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"varve/storage/objstore"
	"varve/storage/objstore/memory"
)

const content = "the original"

func create(ctx context.Context, d objstore.Driver, key string) error {
	data := []byte(content)
	defer clear(data) // a caller may reuse its buffer at once
	return d.Create(ctx, key, objstore.NewBody(data))
}

func read(ctx context.Context, d objstore.Driver, key string) (string, error) {
	body, _, err := d.Get(ctx, key, objstore.Range{})
	if err != nil {
		return "", err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	return string(data), err
}

func (d *Driver) stored(t *testing.T, key string) bool {
	got, _ := read(t.Context(), d.inner, key)
	return got == content
}

func TestWhenAFailedWriteLands(t *testing.T) {
	for name, c := range map[string]struct {
		faults        Faults
		atOnce, later bool
	}{
		"request lost": {Faults{Fail: 1}, false, false},
		"reply lost":   {Faults{LoseReply: 1}, true, true},
		"late":         {Faults{LandLate: 1, MaxLate: time.Minute}, false, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			d := Wrap(memory.New(), 1, c.faults)
			err := create(t.Context(), d, "k")
			atOnce := d.stored(t, "k")
			d.Wait()
			if later := d.stored(t, "k"); !errors.Is(err, ErrInjected) || atOnce != c.atOnce || later != c.later {
				t.Errorf("%s: got %v, stored at once %v and later %v", name, err, atOnce, later)
			}
		})
	}
}

func TestADownloadBreaksOff(t *testing.T) {
	d := Wrap(memory.New(), 1, Faults{LoseReply: 1})
	_ = create(t.Context(), d, "k")
	if got, err := read(t.Context(), d, "k"); !errors.Is(err, ErrInjected) || got == content {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestTheSeedDecidesEverything(t *testing.T) {
	play := func(seed uint64) (story []string) {
		synctest.Test(t, func(t *testing.T) {
			d := Wrap(memory.New(), seed, Faults{MaxDelay: time.Second, Fail: .2, LoseReply: .2, LandLate: .2, MaxLate: time.Minute})
			for i := range 50 {
				story = append(story, fmt.Sprint(create(t.Context(), d, fmt.Sprint(i%9)), time.Now()))
			}
			d.Wait()
		})
		return story
	}
	if !slices.Equal(play(1), play(1)) || slices.Equal(play(1), play(2)) {
		t.Error("the story is not a function of the seed")
	}
}

func TestAHookCrashesBeforeOrAfterACall(t *testing.T) {
	for _, after := range []bool{false, true} {
		d := Wrap(memory.New(), 1, Faults{})
		d.SetHook(func(c Call) {
			if c.N == 2 && c.After == after {
				d.Crash()
			}
		})
		got := []error{create(t.Context(), d, "1"), create(t.Context(), d, "2"), create(t.Context(), d, "3")}
		if !slices.Equal(got, []error{nil, ErrCrashed, ErrCrashed}) || d.stored(t, "2") != after || d.stored(t, "3") {
			t.Errorf("after=%v: got %v, second stored %v", after, got, d.stored(t, "2"))
		}
		if d.Calls() != 2 || d.Calls(Create) != 2 || d.Calls(Get) != 0 {
			t.Errorf("counted %d calls, want 2 creates", d.Calls())
		}
	}
}

func TestSomeWritesInFlightOutliveACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const writes = 20
		d := Wrap(memory.New(), 1, Faults{MaxDelay: time.Second, MaxLate: time.Second})
		for i := range writes {
			go func() { _ = create(t.Context(), d, fmt.Sprint("f/", i)) }()
		}
		synctest.Wait()
		d.Crash()
		synctest.Wait()
		d.Wait()
		if landed, _, _ := d.inner.List(t.Context(), "f/", ""); len(landed) == 0 || len(landed) == writes {
			t.Errorf("%d of %d writes landed", len(landed), writes)
		}
	})
}

func TestPauseOutageAndSkewEndWithHeal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := Wrap(memory.New(), 1, Faults{})
		d.SetSkew(time.Hour)
		if now, err := d.Now(t.Context()); time.Until(now) != time.Hour {
			t.Errorf("skewed time is %v, %v", now, err)
		}
		d.SetDown(true)
		if _, err := d.Now(t.Context()); !errors.Is(err, ErrInjected) {
			t.Errorf("an outage gave %v", err)
		}
		d.Heal()

		d.Pause()
		done := make(chan error, 1)
		go func() { done <- create(t.Context(), d, "k") }()
		time.Sleep(time.Hour)
		if len(done) > 0 || d.stored(t, "k") {
			t.Error("a paused write went through")
		}
		d.Heal()
		if err := <-done; err != nil || !d.stored(t, "k") {
			t.Errorf("a resumed write gave %v", err)
		}
	})
}
