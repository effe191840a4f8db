package journal

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"varve/storage/objstore"
	"varve/test/faulty"
)

// news is committed where the frontend under test cannot yet see it.
const news = "news"

// expectBarrierToShowNews starts a barrier while the frontend is held at a gate,
// opens the gate, and checks what the frontend has applied when the barrier ends.
func (f *frontend) expectBarrierToShowNews(g *gate) {
	f.w.Helper()
	var err error
	var seen []string
	var asking sync.WaitGroup
	asking.Go(func() {
		err = f.Barrier(f.w.ctx)
		seen = f.ledger.read()
	})
	synctest.Wait()
	// A false proof must not be covered up by catching up in the same instant.
	f.driver.SetFaults(faulty.Faults{MaxDelay: 10 * time.Millisecond})
	g.release()
	asking.Wait()
	f.w.must(err)
	if !slices.Contains(seen, news) {
		f.w.Fatalf("after a barrier, %s has %q without %q", f.cfg.Address, seen, news)
	}
}

func TestADeposedSequencerProvesNoBarrierFromMemory(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		asleep := a.hold(everything)
		w.partition(a, b)
		b.commit(news)
		a.expectBarrierToShowNews(asleep)
	})
}

func TestAnEmptySlotProvesOnlyBarriersAskedBeforeTheRead(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		asleep := a.hold(func(c faulty.Call) bool { return c.Op == faulty.Get && c.After })
		asleep.await()
		w.partition(a, b)
		b.commit(news)
		a.expectBarrierToShowNews(asleep)
	})
}

// The entry is collected meanwhile, so its slot also looks empty.
func TestAnUndecidedCreateProvesNoLaterBarrierAndAllowsNoProbe(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		asleep := a.hold(createReplies)
		a.submit("one")
		asleep.await()
		w.partition(a, b)
		b.commit(news)
		b.collectPast(a.Position())
		a.expectBarrierToShowNews(asleep)
	})
}

func TestTheEndOfTheJournalProvesOnlyBarriersAskedBeforeTheRead(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		asleep := b.hold(func(c faulty.Call) bool { return c.Key == floorFolder })
		w.partition(a, b)
		asleep.await()
		a.commit(news)
		b.expectBarrierToShowNews(asleep)
	})
}

func TestAFollowerAppliesAsFarAsAProofBeforeItCounts(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		greeting := a.hold(func(c faulty.Call) bool { return c.Op == faulty.Get })
		w.network.Reset("b")
		greeting.await()
		a.commit(news) // too late for b's own reading, and too early for a push
		asleep := b.hold(entryReads)
		greeting.release()
		b.expectBarrierToShowNews(asleep)
	})
}

func TestBarriersShareProofs(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		a.driver.SetFaults(faulty.Faults{MaxDelay: 50 * time.Millisecond})
		before := a.driver.Calls() + b.driver.Calls()
		var asking sync.WaitGroup
		errs := make([]error, 100)
		for i := range errs {
			asking.Go(func() { errs[i] = []*frontend{a, b}[i%2].Barrier(w.ctx) })
		}
		asking.Wait()
		w.must(errors.Join(errs...))
		if n := a.driver.Calls() + b.driver.Calls() - before; n > 2 {
			w.Errorf("%d requests for %d barriers", n, len(errs))
		}
	})
}

func TestTenSecondsWithoutABarrierShedClientsButStopNothing(t *testing.T) {
	simulate(t, func(w *world) {
		frontends := []*frontend{w.start("a"), w.start("b")}
		var serving []<-chan struct{}
		for _, f := range frontends {
			serving = append(serving, f.serving())
			f.driver.SetDown(true)
		}
		time.Sleep(staleAfter + time.Millisecond)
		for i, f := range frontends {
			if !errors.Is(f.Ready(), errStale) || !closed(serving[i]) {
				w.Errorf("%s still serves; ready: %v", f.cfg.Address, f.Ready())
			}
		}
		time.Sleep(time.Minute)
		w.heal()
		for _, f := range frontends {
			f.serving()
			f.commitSome(1)
		}
	})
}

func TestAFollowerThatLosesTheBucketShedsItsClients(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		serving := b.serving()
		b.driver.SetDown(true)
		upload, cancel := context.WithTimeout(w.ctx, time.Minute)
		defer cancel()
		if b.cfg.Bucket.Put(upload, "segment", objstore.NewBody([]byte("records"))) == nil || !closed(serving) {
			w.Error("b still serves")
		}
		w.must(a.Ready())
		w.heal()
		b.serving()
		w.expectTerm(b, 1)
	})
}

// datedRefusals is a store that tells the time whatever else it refuses, as S3 does.
type datedRefusals struct{ *faulty.Driver }

func (datedRefusals) Now(context.Context) (time.Time, error) { return time.Now(), nil }

func TestABucketThatOnlyRefusesCountsAsLost(t *testing.T) {
	simulate(t, func(w *world) {
		a, bucket := w.prepare("a"), faulty.Wrap(w.driver, 1, faulty.Faults{})
		a.cfg.Bucket = objstore.New(datedRefusals{bucket}, objstore.Options{})
		serving := a.launch().serving()
		b := w.start("b")
		bucket.SetDown(true)
		upload, cancel := context.WithTimeout(w.ctx, time.Minute)
		defer cancel()
		if a.cfg.Bucket.Put(upload, "segment", objstore.NewBody([]byte("records"))) == nil || !closed(serving) || !b.leads() {
			w.Error("a still serves or leads")
		}
		bucket.SetDown(false)
		a.serving()
	})
}
