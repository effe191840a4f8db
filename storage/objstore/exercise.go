package objstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"
)

const exerciseRounds = 5

// Exercise writes, reads back and deletes a few probes, which shows that the
// credentials allow all three. It gives the median time of a write and of a read.
func (s *Store) Exercise(ctx context.Context) (write, read time.Duration, err error) {
	limited, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	var keys []string
	var writes, reads [exerciseRounds]time.Duration
	for i := 0; i < exerciseRounds && err == nil; i++ {
		keys = append(keys, probeFolder+rand.Text())
		writes[i], reads[i], err = s.roundTrip(limited, keys[i])
	}
	cleanup, cancelCleanup := context.WithTimeout(ctx, accessPatience)
	defer cancelCleanup()
	left := insist(cleanup, func(ctx context.Context) error { return s.driver.Delete(ctx, keys) })
	if left != nil {
		left = fmt.Errorf("delete %q: %w", keys[0], left)
	}
	slices.Sort(writes[:])
	slices.Sort(reads[:])
	return writes[exerciseRounds/2], reads[exerciseRounds/2], cmp.Or(err, left)
}

func (s *Store) roundTrip(ctx context.Context, key string) (write, read time.Duration, err error) {
	content, began := []byte("varve probe\n"), time.Now()
	if err := insist(ctx, func(ctx context.Context) error { return s.write(ctx, opPut, s.driver.Put, key, NewBody(content)) }); err != nil {
		return 0, 0, fmt.Errorf("write %q: %w", key, err)
	}
	write = time.Since(began)
	stored, err := s.readProbe(ctx, key)
	if err == nil && !bytes.Equal(stored, content) {
		err = errors.New("it differs from what was written")
	}
	if err != nil {
		return 0, 0, fmt.Errorf("read back %q: %w", key, err)
	}
	return write, time.Since(began) - write, nil
}
