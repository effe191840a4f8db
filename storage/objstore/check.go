package objstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"varve/protocol/sleep"
)

const (
	probeFolder = "probes/"

	accessPatience = 5 * time.Second
	probePatience  = 30 * time.Second

	probeRaces  = 3
	probeRacers = 3
)

var probeKey = regexp.MustCompile("^" + probeFolder + "[A-Z2-7]{26}$")

// SetupError is a failure that comes from how the store is set up or
// addressed. It stops start-up at once; later it is waited out like any other,
// since someone may put it right.
type SetupError struct {
	Advice string // what is wrong and what to do about it
	Err    error
}

func (e *SetupError) Error() string { return fmt.Sprintf("%s (%v)", e.Advice, e.Err) }
func (e *SetupError) Unwrap() error { return e.Err }

// insist is retry for start-up: it gives up at once on a [SetupError], and
// when ctx ends it gives the last failure that said more than "too late".
func insist(ctx context.Context, attempt func(context.Context) error) error {
	var last error
	for failures := 0; ; failures++ {
		err := attempt(ctx)
		if _, setup := errors.AsType[*SetupError](err); setup || definite(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if backOff(ctx, min(failures, 5)); ctx.Err() != nil {
			return last
		}
	}
}

// CheckAccess shows that the store is there, accepts our credentials, and can
// say that a key is absent. It fails within seconds and writes nothing.
func (s *Store) CheckAccess(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, accessPatience)
	defer cancel()
	// The listing goes first: its errors tell a missing bucket from a missing key.
	err := insist(limited, s.measured(opList, func(ctx context.Context) error {
		_, _, err := s.driver.List(ctx, probeFolder, "")
		return err
	}))
	if err == nil {
		_, err = s.readProbe(limited, probeFolder+"absent")
	}
	if err == nil || errors.Is(err, ErrNotFound) {
		return nil
	}
	if _, setup := errors.AsType[*SetupError](err); !setup {
		advice := fmt.Sprintf("no good answer in %v; check that the store is running and reachable from here, "+
			"its address, and whether it speaks HTTPS or plain HTTP", accessPatience)
		err = &SetupError{Advice: advice, Err: err}
	}
	return s.unusable(cmp.Or(ctx.Err(), err))
}

func (s *Store) unusable(err error) error {
	return fmt.Errorf("cannot use %s as the %s: %w", s, s.options.Name, err)
}

// CheckCreate refuses a store that does not honour create-if-absent, on which
// two frontends would overwrite each other's acknowledged records. It takes
// four round trips, and gives [Store.CreateTime] its first samples.
func (s *Store) CheckCreate(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	var races errgroup.Group
	keys := make([]string, probeRaces)
	for i := range keys {
		keys[i] = probeFolder + rand.Text()
		races.Go(func() error { return s.probe(limited, keys[i]) })
	}
	verdict := races.Wait()

	cleanup, cancelCleanup := context.WithTimeout(ctx, accessPatience)
	defer cancelCleanup()
	err := insist(cleanup, s.measured(opDelete, func(ctx context.Context) error { return s.driver.Delete(ctx, keys) }))
	if verdict != nil {
		return s.unusable(cmp.Or(ctx.Err(), verdict))
	}
	if err != nil {
		s.log.Warn("cannot delete the start-up probes; without the right to delete, the store only grows", zap.Error(err))
	}
	return nil
}

// probe races creates on one key, and then sends a latecomer. A winner whose
// reply is lost hears "exists" on resending, so a race may show no winner.
func (s *Store) probe(ctx context.Context, key string) error {
	const latecomer = probeRacers
	var won [probeRacers + 1]bool
	content := func(racer int) []byte { return fmt.Appendf(nil, "varve probe %d\n", racer) }
	create := func(racer int) error {
		err := insist(ctx, func(ctx context.Context) error { return s.createOnce(ctx, key, NewBody(content(racer))) })
		if won[racer] = err == nil; err == nil || errors.Is(err, ErrExists) {
			return nil
		}
		return fmt.Errorf("create %q: %w", key, err)
	}
	var racers errgroup.Group
	for racer := range probeRacers {
		racers.Go(func() error { return create(racer) })
	}
	if err := racers.Wait(); err != nil {
		return err
	}
	if err := create(latecomer); err != nil {
		return err
	}
	stored, err := s.readProbe(ctx, key)
	if err != nil {
		return fmt.Errorf("read back %q: %w", key, err)
	}
	overwritten := bytes.Equal(stored, content(latecomer))
	for racer := range won {
		overwritten = overwritten || won[racer] && !bytes.Equal(stored, content(racer))
	}
	if overwritten {
		return &SetupError{
			Advice: "it does not honour create-if-absent (If-None-Match: *), so acknowledged records could be overwritten; " +
				"use a store that does, such as AWS S3 or a current MinIO, or keep the journal in one with --journal",
			Err: fmt.Errorf("two creates of %q both took effect", key),
		}
	}
	return nil
}

// CollectProbes deletes the probes that start-ups have left behind, by crashing
// or because a create landed late. It takes over a minute: it waits for our own
// latecomers, and then until nobody can be using what it found.
func (s *Store) CollectProbes(ctx context.Context) error {
	sleep.For(ctx, probePatience)
	var keys []string
	for object, err := range s.List(ctx, probeFolder) {
		if err != nil {
			return err
		}
		if probeKey.MatchString(object.Key) {
			keys = append(keys, object.Key)
		}
	}
	sleep.For(ctx, probePatience+accessPatience)
	return s.Delete(ctx, keys...)
}

func (s *Store) readProbe(ctx context.Context, key string) (data []byte, err error) {
	err = insist(ctx, s.measured(opGet, func(ctx context.Context) error {
		content, _, err := s.driver.Get(ctx, key, Range{})
		if err != nil {
			return err
		}
		defer func() { _ = content.Close() }()
		data, err = io.ReadAll(io.LimitReader(content, 1<<10))
		return err
	}))
	return data, err
}
