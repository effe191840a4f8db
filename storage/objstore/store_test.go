package objstore_test

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"varve/storage/objstore"
	"varve/storage/objstore/memory"
)

var errReset = errors.New("connection reset")

// scripted passes each create, numbered from 1, through a function that may
// land it, and fails every listing.
type scripted struct {
	*memory.Driver
	calls  atomic.Int32
	create func(ctx context.Context, call int32, body objstore.Body, land func() error) error
}

func (d *scripted) Create(ctx context.Context, key string, body objstore.Body) error {
	return d.create(ctx, d.calls.Add(1), body, func() error { return d.Driver.Create(ctx, key, body) })
}

func (d *scripted) List(context.Context, string, string) ([]objstore.Object, string, error) {
	return nil, "", errReset
}

func script(o objstore.Options, create func(context.Context, int32, objstore.Body, func() error) error) *objstore.Store {
	return objstore.New(&scripted{Driver: memory.New(), create: create}, o)
}

func TestBodyReadsAsItsPartsJoined(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), 50)
	body := objstore.NewBody(append(slices.Collect(slices.Chunk(data, 7)), nil)...)
	if err := iotest.TestReader(body.Reader(), data); err != nil {
		t.Error(err)
	}
	if body.CRC32C() != crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) {
		t.Error("wrong checksum")
	}
}

func TestALateReaderGetsNoBytes(t *testing.T) {
	var late io.Reader
	store := script(objstore.Options{}, func(_ context.Context, call int32, body objstore.Body, land func() error) error {
		if call == 1 {
			late = body.Reader()
			return errReset
		}
		return land()
	})
	synctest.Test(t, func(t *testing.T) {
		if err := store.Create(t.Context(), "k", objstore.NewBody([]byte("reused"))); err != nil {
			t.Fatal(err)
		}
	})
	if got, err := io.ReadAll(late); err == nil || len(got) > 0 {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestASlowCreateIsRacedByOneCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls, running atomic.Int32
		store := script(objstore.Options{}, func(ctx context.Context, call int32, _ objstore.Body, land func() error) error {
			calls.Store(call)
			running.Add(1)
			defer running.Add(-1)
			if call == 1 {
				<-ctx.Done()
				return ctx.Err()
			}
			time.Sleep(20 * time.Millisecond)
			return land()
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := store.Create(ctx, "k", objstore.Body{}); err != nil || calls.Load() != 2 || running.Load() != 0 {
			t.Errorf("got %v after %d calls, %d still running", err, calls.Load(), running.Load())
		}
		if got := store.CreateTime(); got != 20*time.Millisecond {
			t.Errorf("create time is %v", got)
		}
	})
}

func TestHungAttemptsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := script(objstore.Options{}, func(ctx context.Context, call int32, _ objstore.Body, land func() error) error {
			if call <= 4 {
				<-ctx.Done()
			}
			return land()
		})
		if err := store.Create(t.Context(), "k", objstore.Body{}); err != nil {
			t.Error(err)
		}
	})
}

func TestALostReplyEndsInExistsAndBothAttemptsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewRegistry()
		store := script(objstore.Options{Metrics: objstore.NewMetrics(registry)}, func(_ context.Context, _ int32, _ objstore.Body, land func() error) error {
			if err := land(); err != nil {
				return err
			}
			return errReset
		})
		if err := store.Create(t.Context(), "k", objstore.Body{}); !errors.Is(err, objstore.ErrExists) {
			t.Errorf("got %v", err)
		}
		if n, err := testutil.GatherAndCount(registry, "varve_store_requests_total"); n != 2 {
			t.Errorf("%d outcomes were counted: %v", n, err)
		}
		if err := store.CheckCreate(t.Context()); err != nil {
			t.Errorf("the start-up check minds lost replies: %v", err)
		}
	})
}

func TestAnOutageIsWaitedOutInAFewLogLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		healed := time.Now().Add(45 * time.Second)
		store := script(objstore.Options{Log: zap.New(core)}, func(_ context.Context, _ int32, _ objstore.Body, land func() error) error {
			if time.Now().Before(healed) {
				return errReset
			}
			return land()
		})
		if err := store.Create(t.Context(), "k", objstore.Body{}); err != nil {
			t.Fatal(err)
		}
		if got := logs.All(); len(got) != 3 || !strings.Contains(got[2].Message, "recovered") {
			t.Errorf("logged %v", got)
		}
	})
}

func TestGivingUpNamesTheLastFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := script(objstore.Options{}, nil)
		if err := store.CheckAccess(t.Context()); !errors.Is(err, errReset) || !strings.Contains(err.Error(), "reachable") {
			t.Errorf("the start-up check gave %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var last error
		for _, last = range store.List(ctx, "journal/") {
			continue
		}
		if !errors.Is(last, context.DeadlineExceeded) || !strings.Contains(last.Error(), errReset.Error()) {
			t.Errorf("the listing ended with %v", last)
		}
	})
}

func TestHopelessRequestsAreNotSent(t *testing.T) {
	store := script(objstore.Options{MaxObjectSize: 3}, nil)
	for key, size := range map[string]int{"large": 4, "../out": 1, "/root": 1, "": 1} {
		if err := store.Create(t.Context(), key, objstore.NewBody(make([]byte, size))); !errors.Is(err, objstore.ErrInvalid) {
			t.Errorf("%q gave %v", key, err)
		}
	}
}
