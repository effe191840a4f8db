package budget

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

// peer is a connection that lets go when it is evicted.
type peer struct {
	*Account
	ctx context.Context
}

func connect(t *testing.T, b *Budget) peer {
	ctx, cancel := context.WithCancel(t.Context())
	a, err := b.Open(Seat{Most: 10_000, Bytes: 1, Evict: cancel})
	if err != nil {
		t.Error(err)
	}
	return peer{a, ctx}
}

// stall takes memory in steps, and waits on the peer after the last.
func (p peer) stall(h Hold, steps ...int) {
	defer p.Close()
	defer h.Release()
	for _, n := range steps {
		if h.Reserve(p.ctx, n) != nil {
			return
		}
		time.Sleep(time.Millisecond)
	}
	p.Begin(Receiving)
	<-p.ctx.Done()
}

// timeToGet is in the bubble's time.
func (p peer) timeToGet(t *testing.T, h Hold, n int) time.Duration {
	began := time.Now()
	if err := h.Reserve(p.ctx, n); err != nil {
		t.Fatal(err)
	}
	h.Release()
	return time.Since(began)
}

func TestACrowdOfSlowPeersStarvesNobody(t *testing.T) {
	request := func(a *Account) Hold { return a.Request(mib) }
	for name, crowd := range map[string]struct {
		hold  func(*Account) Hold
		steps []int
	}{
		"requests":  {request, []int{mib}},
		"half-read": {request, []int{mib / 2, 2 * mib}},
		"huge":      {request, []int{100 * mib}},
		"answers":   {(*Account).Answer, []int{mib}},
		"small":     {func(a *Account) Hold { return a.Request(SmallBytes) }, []int{SmallBytes}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := New(16 * mib)
				good := connect(t, b)
				var crowded sync.WaitGroup
				t.Cleanup(crowded.Wait)
				for range 300 {
					crowded.Go(func() {
						for t.Context().Err() == nil {
							p := connect(t, b)
							p.stall(crowd.hold(p.Account), crowd.steps...)
						}
					})
				}
				for range 10 {
					time.Sleep(700 * time.Millisecond)
					if took := good.timeToGet(t, good.Request(100), 100); took > 0 {
						t.Fatalf("a tiny request waited %s", took)
					}
					if took := good.timeToGet(t, good.Request(SmallBytes), SmallBytes); took > 0 && name != "small" {
						t.Fatalf("a small request waited %s behind large ones", took)
					}
					if took := good.timeToGet(t, crowd.hold(good.Account), crowd.steps[0]); took > 3*Patience {
						t.Fatalf("it waited %s", took)
					}
				}
			})
		})
	}
}

func TestASlowPeerStaysUnlessItIsInTheWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(16 * mib)
		slow, producer := connect(t, b), connect(t, b)
		go slow.stall(slow.Request(mib), 3*mib)
		time.Sleep(time.Minute)
		var unanswered sync.WaitGroup
		for range 40 {
			h := producer.Request(mib)
			if err := h.Reserve(producer.ctx, mib); err != nil {
				t.Fatal(err)
			}
			unanswered.Go(func() {
				time.Sleep(5 * time.Second) // for a slow bucket
				h.Release()
			})
		}
		unanswered.Wait()
		if slow.ctx.Err() != nil {
			t.Fatal("it was evicted")
		}
	})
}

func TestHoldsNeitherDeadlockNorLeak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(4 * mib)
		var clients sync.WaitGroup
		for seed := range uint64(30) {
			clients.Go(func() {
				rng, a := rand.New(rand.NewPCG(seed, 0)), b.Visit(func() {})
				defer a.Close()
				for range 100 {
					h := []Hold{a.Request(0), a.Request(mib), a.Answer()}[rng.IntN(3)]
					ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Millisecond, time.Hour}[rng.IntN(2)])
					began := time.Now()
					for range 3 {
						if h.Reserve(ctx, 1<<rng.IntN(23)) != nil && time.Since(began) >= time.Hour {
							t.Error("a wait never ended")
						}
						time.Sleep(time.Millisecond)
						h.Resize(h.Bytes() >> rng.IntN(2))
						if p := b.Usage(); p.Requests > (4+12)*mib || p.Small > mib {
							t.Errorf("beyond the limit and one overdraft: %+v", p)
						}
					}
					cancel()
					h.Release()
				}
			})
		}
		clients.Wait()
		if u := b.Usage(); u != (Usage{Evictions: u.Evictions}) {
			t.Fatalf("left over: %+v", u)
		}
	})
}

func TestSilentConnectionsMakeWayForNewOnes(t *testing.T) {
	for name, seat := range map[string]Seat{"count": {Most: 2, Bytes: 1}, "memory": {Most: 100, Bytes: 20 * mib}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, gone := New(16*mib), ""
				open := func(name string, want error) *Account {
					seat.Evict = func() { gone += name }
					a, err := b.Open(seat)
					if !errors.Is(err, want) {
						t.Fatalf("%s: got %v, want %v", name, err, want)
					}
					return a
				}
				open("known", nil).Recognize()
				silent := open("silent", nil)
				open("early", ErrFull)
				time.Sleep(strangerPatience)
				open("late", nil)
				silent.Close()
				if open("later", ErrFull); gone != "silent" {
					t.Fatalf("evicted %q", gone)
				}
			})
		})
	}
}
