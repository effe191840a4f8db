package journal

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"varve/protocol/sleep"
	"varve/storage/objstore"
	"varve/test/faulty"
)

func (w *world) expectTerm(f *frontend, want Term) {
	w.Helper()
	if got := f.state().Term; got != want {
		w.Fatalf("%s is in term %d, want %d", f.cfg.Address, got, want)
	}
}

func TestACreateOfUnknownOutcomeIsSentUntilItIsKnown(t *testing.T) {
	for name, faults := range map[string]faulty.Faults{
		"request lost":            {Fail: 1},
		"reply lost":              {LoseReply: 1},
		"lands before the resend": {LandLate: 1},
		"lands after the resend":  {LandLate: 1, MaxLate: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				a := w.start("a")
				a.driver.SetFaults(faults)
				a.driver.SetHook(func(faulty.Call) { a.driver.Heal() })
				a.commit("one")
				a.driver.Wait()
				a.commit("two")
				w.expectLines("one", "two")
				w.expectTerm(a, 1)
			})
		})
	}
}

func TestASequencerThatLosesItsSlotAnswersNothingFromIt(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		asleep := a.hold(creates)
		a.submit("late")
		asleep.await()
		w.partition(a, b)
		b.commit("early")
		w.heal()
		a.commit("last")
		w.expectLines("early", "late", "last")
	})
}

func TestAClaimOnACollectedSlotCountsForNothing(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		asleep := b.hold(creates)
		w.partition(a, b)
		waiting := b.submit("from b")
		asleep.await()
		a.collectPast(b.Position())
		asleep.release()
		_, err := waiting.Wait(w.ctx)
		w.must(err)
	})
}

func TestAnEntryFoundBelowTheFloorIsNeitherWonNorLost(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.prepare("a")
		own := a.nextEntry().seal()
		w.write(numberedKey(floorFolder, 10), nil)
		for _, found := range []*sealed{own, a.nextEntry().seal()} {
			w.write(EntryKey(1), found.object)
			if err := a.create(w.ctx, own); !errors.Is(err, errBelowFloor) {
				w.Errorf("got %v, want %v", err, errBelowFloor)
			}
		}
	})
}

func TestEveryStartMakesANewClaim(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start("a")
		a.commit("one")
		a = a.stop()().launch()
		w.expectTerm(a, 2)
		a.kill()
		w.expectTerm(w.start("a"), 3)
		w.expectLines("one")
	})
}

func TestAnIdleClusterWritesNothing(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		b.commitSome(30)
		time.Sleep(time.Minute)
		writes := func() int {
			ops := []faulty.Op{faulty.Put, faulty.Create, faulty.Delete}
			return a.driver.Calls(ops...) + b.driver.Calls(ops...)
		}
		before := writes()
		time.Sleep(2 * time.Minute)
		if n := writes() - before; n > 0 {
			w.Errorf("%d writes", n)
		}
		w.expectTerm(b, 1)
	})
}

func TestOneFollowerReplacesADeadSequencer(t *testing.T) {
	simulate(t, func(w *world) {
		a, b, c := w.start("a"), w.start("b"), w.start("c")
		a.kill()
		b.submit("from b")
		c.submit("from c")
		time.Sleep(2 * time.Second)
		if lines := b.ledger.read(); len(lines) != 2 {
			w.Errorf("committed %q, want both commands", lines)
		}
		w.expectTerm(c, 2)
	})
}

func TestAFrontendThatSeesTheJournalMoveShedsInsteadOfClaiming(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		serving := b.serving()
		w.network.Cut("a", "b")
		a.driver.SetFaults(faulty.Faults{MaxDelay: 20 * time.Millisecond})
		a.commitSome(100)
		b.submit("from b")
		a.commitSome(100)
		for range 10 { // a lull is not yet stillness
			time.Sleep(time.Second)
			a.commitSome(1)
		}
		w.expectTerm(b, 1)
		w.expectError(b.Ready(), "--peer-advertise")
		if !closed(serving) {
			w.Error("connections stayed open")
		}
		_, err := b.Serving(w.ctx)
		w.expectError(err, "cannot be reached")
		w.heal()
		w.eventually("b to be ready", func() bool { return b.Ready() == nil })
	})
}

func TestIdleFrontendsCutOffFromEachOtherDoNotTakeTurns(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		w.partition(a, b)
		time.Sleep(deference - time.Minute)
		w.expectTerm(a, 2)
		w.must(errors.Join(a.Ready(), b.Ready()))
	})
}

func TestATrickleOnBothSidesOfACutDoesNotFlap(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		w.partition(a, b)
		for i := range 20 {
			[]*frontend{a, b}[i%2].submit(fmt.Sprint(i))
			time.Sleep(time.Second)
		}
		w.expectTerm(a, 2)
	})
}

func TestASequencerCutOffFromTheStoreResigns(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		serving := b.serving()
		a.driver.SetDown(true)
		b.submit("one")
		w.eventually("b to take over", b.leads)
		if closed(serving) {
			w.Error("b closed its connections")
		}
	})
}

func TestOneSlowReadDoesNotUnseatASequencerThatWrites(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		a.hold(entryReads).await()
		for range 10 {
			a.commitSome(1)
			time.Sleep(time.Second)
		}
		w.expectTerm(b, 1)
	})
}

func TestAClosingSequencerHandsOverAtOnce(t *testing.T) {
	simulate(t, func(w *world) {
		a, b, c := w.start("a"), w.start("b"), w.start("c")
		a.stop()
		time.Sleep(time.Microsecond)
		if !c.leads() {
			w.Fatal("the newest follower did not take over")
		}
		b.commit("one")
		w.expectTerm(b, 2)
		if members := b.state().Members; len(members) != 2 {
			w.Errorf("members %v, want b and c", members)
		}
	})
}

func TestADeposedSequencerTakesAHandover(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		asleep := a.hold(everything)
		w.partition(a, b)
		b.commit("one")
		w.network.Heal()
		asleep.release()
		a.commit("two")
		b.stop()
		time.Sleep(time.Microsecond)
		if !a.leads() {
			w.Fatal("a did not take over")
		}
	})
}

func TestAWrongClockDoesNotClaim(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.prepare("a")
		a.driver.SetSkew(-2 * maxSkew)
		w.must(a.Start(w.ctx))
		time.Sleep(time.Minute)
		w.expectTerm(a, 0)
		w.expectError(a.Ready(), "set the clock")
		a.driver.SetSkew(0)
		a.commit("one")
	})
}

func TestAClockThatJumpsAheadDoesNotReachEntries(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start("a")
		const jump = 5 * time.Minute
		a.driver.SetSkew(-jump)
		time.Sleep(clockTrust + time.Second)
		_, err := a.Clock().Now(w.ctx)
		w.expectError(err, "set the clock")
		a.commit("one")
		if got, want := a.ledger.last().Time, time.Now().Add(-jump).UnixMilli(); got != want {
			w.Errorf("the entry's time is %d, want the store's, %d", got, want)
		}
	})
}

func TestDutiesRunOnlyOnTheSequencer(t *testing.T) {
	simulate(t, func(w *world) {
		var onDuty sync.Map
		w.duty = func(ctx context.Context, o *Office) {
			onDuty.Store(o.j.cfg.Address, true)
			<-ctx.Done()
			onDuty.Delete(o.j.cfg.Address)
		}
		only := func(name, other string) func() bool {
			return func() bool {
				_, one := onDuty.Load(name)
				_, both := onDuty.Load(other)
				return one && !both
			}
		}
		a, b := w.start("a"), w.start("b")
		w.eventually("a's duty", only("a", "b"))
		w.partition(a, b)
		w.eventually("b's duty", only("b", "a"))
	})
}

func TestASequencerThatLosesOnlyTheBucketResigns(t *testing.T) {
	simulate(t, func(w *world) {
		a, bucket := w.prepare("a"), faulty.Wrap(w.driver, 1, faulty.Faults{})
		a.cfg.Bucket = objstore.New(bucket, objstore.Options{})
		a.launch()
		b := w.start("b")
		serving := a.serving()

		bucket.SetDown(true)
		var upload sync.WaitGroup
		upload.Go(func() { w.must(a.cfg.Bucket.Put(w.ctx, "segments/1", objstore.NewBody())) })
		w.eventually("b to take over", b.leads)
		if !closed(serving) {
			w.Error("a kept its connections")
		}
		time.Sleep(time.Minute)
		w.expectTerm(b, 2)

		bucket.SetDown(false)
		upload.Wait()
		w.eventually("a to be ready", func() bool { return a.Ready() == nil })
	})
}

func TestOneSlowDialOfABusySequencerShedsNoClient(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.prepare("b")
		var slow atomic.Bool
		b.cfg.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			if slow.Load() && !sleep.For(ctx, 3*dialTimeout/2) {
				return nil, ctx.Err()
			}
			return w.network.Dialer("b")(ctx, address)
		}
		serving := b.launch().serving()

		slow.Store(true)
		w.network.ResetBetween("a", "b")
		for i := range 4000 {
			a.commit(fmt.Sprint(i))
			time.Sleep(time.Millisecond)
		}
		b.commit("linked")
		w.expectTerm(b, 1)
		if closed(serving) {
			w.Error("b closed its connections")
		}
	})
}

func TestASequencerThatLeftIsNotWaitedFor(t *testing.T) {
	simulate(t, func(w *world) {
		w.start("a").stop()
		w.network.Cut("b", "a")
		began := time.Now()
		w.expectTerm(w.start("b"), 2)
		if waited := time.Since(began); waited > 0 {
			w.Errorf("b waited %s of simulated time", waited)
		}
	})
}

// narrowConn breaks rather than deliver a large message, as on a path that loses large packets.
type narrowConn struct {
	net.Conn
	left int
}

func (c *narrowConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if c.left -= n; c.left < 0 {
		return 0, errors.Join(net.ErrClosed, c.Close())
	}
	return n, err
}

func TestALinkThatKeepsBreakingStarvesNoBarrier(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.prepare("b")
		b.cfg.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := w.network.Dialer("b")(ctx, address)
			return &narrowConn{conn, 8 << 10}, err
		}
		serving := b.launch().serving()
		a.driver.SetFaults(faulty.Faults{MaxDelay: 100 * time.Millisecond})
		var writing sync.WaitGroup
		for until := time.Now().Add(2 * staleAfter); time.Now().Before(until); time.Sleep(20 * time.Millisecond) {
			p := a.submit(fmt.Sprintf("%9000d", len(w.submitted)))
			writing.Go(func() { _, _ = p.Wait(w.ctx) }) // the world checks every answer
		}
		if closed(serving) {
			w.Error("b closed its connections, though the store answers")
		}
		writing.Wait()
	})
}

func TestALinkThatBreaksAtOnceIsNotDialledInALoop(t *testing.T) {
	simulate(t, func(w *world) {
		w.start("a")
		b := w.prepare("b")
		var dials atomic.Int32
		b.cfg.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			dials.Add(1)
			return w.network.Dialer("b")(ctx, address)
		}
		b.launch()
		for range 200 {
			w.network.ResetBetween("a", "b")
			time.Sleep(10 * time.Millisecond)
		}
		if n := dials.Load(); n > 10 {
			w.Errorf("%d dials in two seconds", n)
		}
	})
}
