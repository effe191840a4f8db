//go:build e2e

package e2e

import (
	"testing"
	"time"

	"varve/test/slowstore"
)

func TestSigtermUnderLoadExitsCleanAndLosesNothing(t *testing.T) {
	onDrivers(t, []string{"file", "s3"}, func(w *world, driver string) {
		f := w.serve(w.bucketURL(driver))
		load := w.newWorkload(f)
		load.tail(f)
		load.produce(f)
		p := load.produce(f)
		for range 3 {
			p.awaitProgress()
			w.must(f.Stop())
			w.must(f.Start())
		}
		load.verify(f, p)
	})
}

func TestKillsDuringMergesLoseNothing(t *testing.T) {
	onDrivers(t, allDrivers, func(w *world, driver string) {
		f := w.serve(w.bucketURL(driver), "--merge-interval", "200ms")
		load := w.newWorkload(f)
		load.tail(f)
		load.produce(f)
		p := load.produce(f)
		for range 5 {
			p.awaitProgress()
			w.replace(f)
		}
		load.verify(f, p)
	})
}

func TestSecondFrontendOnTheSameBucketLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.serve(w.bucketURL("s3"))
	load := w.newWorkload(first)
	load.tail(first)
	viaFirst := load.produce(first)
	viaFirst.awaitProgress()

	second := w.prepare(first.Bucket)
	w.must(second.Launch())
	load.tail(second)
	viaSecond := load.produce(second)
	// Either may serve while both run, but neither may lose what it acknowledges.
	const rivalry = 3 * time.Second
	time.Sleep(rivalry)

	// The first sleeps through a takeover, and wakes believing that it leads.
	w.must(first.Freeze())
	viaSecond.awaitProgress()
	w.must(first.Thaw())
	time.Sleep(rivalry)

	second.Kill()
	load.verify(first, viaFirst)
}

func TestOutageOfTheStoreIsWaitedOut(t *testing.T) {
	t.Parallel()
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		bucket, proxy := w.proxiedBucket()
		f := w.serve(bucket.URL(driver))
		load := w.newWorkload(f)
		load.tail(f)
		p := load.produce(f)
		for _, outage := range []slowstore.Faults{{Down: true}, {BlackHole: true}} {
			p.awaitProgress()
			proxy.SetFaults(outage)
			before := load.history.Stats().Sent
			time.Sleep(3 * time.Second)
			if acked := load.history.Stats().Acked; acked > before {
				w.Errorf("%d values were acknowledged, but only %d were sent before %+v", acked, before, outage)
			}
			_, err := f.Get("/healthz")
			w.must(err)
			proxy.SetFaults(slowstore.Faults{})
		}
		load.verify(f, p)
	})
}

func TestIdleFrontendWritesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	bucket, proxy := w.proxiedBucket()
	f := w.serve(bucket.URL("s3"), "--merge-interval", "200ms")
	w.kcatProduce(f, "topic", []byte("one\ntwo\n"))
	w.must(f.AwaitMerged(w.ctx))
	if proxy.Counts().Total(slowstore.Put).Requests == 0 {
		w.Fatal("the proxy saw no PUT, even from a producer")
	}

	proxy.Reset()
	time.Sleep(12 * time.Second) // longer than the frontend may go without a barrier
	w.kcatExpect(f, "topic", []byte("one\ntwo\n"))
	if counts := proxy.Counts(); counts.Total(slowstore.Put).Requests > 0 {
		w.Errorf("an idle frontend wrote to the bucket: %v", counts)
	}
	_, err := f.Get("/readyz")
	w.must(err)
}
