//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"varve/test/rig"
	"varve/test/slowstore"
)

// patience bounds one wait, and twice as much a whole test. Only a broken
// broker uses it up.
const patience = 2 * time.Minute

var binary string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "varve-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binary, err = rig.Build(dir); err != nil {
		return err
	}
	m.Run() // its status becomes the exit status when TestMain returns
	return nil
}

// world is one test's processes. Its methods end the test on any error.
type world struct {
	*testing.T
	ctx   context.Context
	rig   *rig.Rig
	minio *rig.MinIO // started by the first call of bucket
}

func newWorld(t *testing.T) *world { return newWorldFor(t, 2*patience) }

func newWorldFor(t *testing.T, lifetime time.Duration) *world {
	ctx, cancel := context.WithTimeout(t.Context(), lifetime)
	t.Cleanup(cancel)
	return &world{T: t, ctx: ctx, rig: rig.ForTest(t, binary)}
}

// onDrivers runs a test in a new world for each driver named.
func onDrivers(t *testing.T, drivers []string, test func(w *world, driver string)) {
	for _, driver := range drivers {
		t.Run(driver, func(t *testing.T) { test(newWorld(t), driver) })
	}
}

var (
	allDrivers = []string{"file", "s3", "minio"}
	sdkDrivers = allDrivers[1:]
)

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) bucket() rig.Bucket {
	w.Helper()
	var err error
	if w.minio == nil {
		w.minio, err = w.rig.StartMinIO()
		w.must(err)
	}
	bucket, err := w.minio.MakeBucket(w.ctx)
	w.must(err)
	return bucket
}

func (w *world) bucketURL(driver string) string {
	w.Helper()
	if driver == "file" {
		dir := filepath.Join(w.rig.Dir, "bucket")
		w.must(os.Mkdir(dir, 0o755))
		return "file://" + dir
	}
	return w.bucket().URL(driver)
}

// proxiedBucket returns a bucket behind a proxy that adds no delay.
func (w *world) proxiedBucket() (rig.Bucket, *slowstore.Proxy) {
	w.Helper()
	bucket := w.bucket()
	proxy, err := slowstore.Start(bucket.Addr, slowstore.Profile{}, rand.Uint64())
	w.must(err)
	w.Cleanup(proxy.Close)
	return bucket.Via(proxy.Addr()), proxy
}

func (w *world) prepare(bucketURL string, flags ...string) *rig.Frontend {
	w.Helper()
	f, err := w.rig.NewFrontend(bucketURL, flags...)
	w.must(err)
	return f
}

func (w *world) serve(bucketURL string, flags ...string) *rig.Frontend {
	w.Helper()
	f := w.prepare(bucketURL, flags...)
	w.must(f.Start())
	return f
}

// replace kills a frontend, deletes its disk and starts it again.
func (w *world) replace(f *rig.Frontend) {
	w.Helper()
	w.must(f.Wipe())
	w.must(f.Start())
}

func (w *world) records(f *rig.Frontend, topic string) int64 {
	w.Helper()
	n, err := f.Records(w.ctx, topic)
	w.must(err)
	return n
}

func (w *world) await(what string, done func() bool) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, patience)
	defer cancel()
	for began := time.Now(); !done(); {
		select {
		case <-ctx.Done():
			w.Fatalf("gave up waiting for %s", what)
		case <-time.After(10*time.Millisecond + time.Since(began)/50):
		}
	}
}
