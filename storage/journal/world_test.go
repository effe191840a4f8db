package journal

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"varve/storage/cluster"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/faulty"
	"varve/test/memnet"
)

// world is a store, a network and some frontends, on simulated time.
type world struct {
	*testing.T
	ctx       context.Context // ends if the test is stuck
	driver    *memory.Driver
	store     *objstore.Store // the test's own way in, without faults
	network   *memnet.Network
	frontends []*frontend
	gates     []*gate
	submitted []*Proposal

	// Settings for the frontends that start next.
	cluster         cluster.ID
	knownRules      uint32
	collectInterval time.Duration
	duty            func(context.Context, *Office)
}

// simulate runs a scenario, heals every fault, and checks that all frontends
// agree with each other and with every answer that was given.
func simulate(t *testing.T, scenario func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
		defer cancel()
		w := &world{T: t, ctx: ctx, driver: memory.New(), network: memnet.New(), cluster: cluster.ID{1}, collectInterval: time.Hour}
		w.store = objstore.New(w.driver, objstore.Options{})
		defer func() {
			w.heal()
			for _, f := range w.frontends {
				f.kill()
			}
		}()
		scenario(w)
		w.heal()
		w.checkAgreement()
	})
}

// simulateCollecting is simulate with a journal that is collected every second.
func simulateCollecting(t *testing.T, scenario func(*world)) {
	t.Helper()
	simulate(t, func(w *world) {
		w.collectInterval = time.Second
		scenario(w)
	})
}

func (w *world) heal() {
	w.network.Heal()
	for _, g := range w.gates {
		g.release()
	}
	for _, f := range w.frontends {
		f.driver.Heal()
	}
}

func (w *world) running() []*frontend {
	return slices.DeleteFunc(slices.Clone(w.frontends), func(f *frontend) bool { return f.cancel == nil || f.ended })
}

func (w *world) checkAgreement() {
	w.Helper()
	if len(w.running()) == 0 {
		return
	}
	for _, p := range w.submitted {
		_, _ = p.Wait(w.ctx) // an error promises nothing
	}
	w.must(w.ctx.Err())
	lines := w.running()[0].current()
	w.expectLines(lines...)
	for _, p := range w.submitted {
		if place, answered := p.result.(int); answered && (place >= len(lines) || lines[place] != string(p.Payload)) {
			w.Errorf("%q was answered with place %d, but the journal has %q", p.Payload, place, lines)
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(lines)))) != len(lines) {
		w.Errorf("a command took effect twice: %q", lines)
	}
}

func (w *world) expectLines(want ...string) {
	w.Helper()
	for _, f := range w.running() {
		if got := f.current(); !slices.Equal(got, want) {
			w.Fatalf("%s has %q, want %q", f.cfg.Address, got, want)
		}
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) expectError(err error, text string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		w.Fatalf("got the error %v, want one that says %q", err, text)
	}
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("still waiting for %s", what)
		}
	}
}

func (w *world) partition(a, b *frontend) {
	w.network.Cut(a.cfg.Address, b.cfg.Address)
	w.network.Cut(b.cfg.Address, a.cfg.Address)
}

func (w *world) list(folder string) []numbered {
	objects, _ := listNumbered(context.Background(), w.store, folder) // memory never fails
	return objects
}

func (w *world) floor() Position { return highest(w.list(floorFolder)) }

func (w *world) has(p Position) bool {
	return slices.ContainsFunc(w.list(entryFolder), func(e numbered) bool { return e.position == p })
}

func (w *world) read(key string) []byte {
	object, err := w.store.Read(w.ctx, key)
	w.must(err)
	return object
}

func (w *world) write(key string, object []byte) {
	w.must(w.store.Put(w.ctx, key, objstore.NewBody(object)))
}

func (w *world) damage(key string) {
	object := w.read(key)
	object[len(object)-1] ^= 1
	w.write(key, object)
}

type frontend struct {
	*Journal
	w      *world
	driver *faulty.Driver
	ledger *ledger
	ended  bool
}

// prepare makes a frontend, whose name is its address, without starting it.
func (w *world) prepare(name string) *frontend {
	f := &frontend{w: w, driver: faulty.Wrap(w.driver, 1, faulty.Faults{}), ledger: &ledger{known: w.knownRules}}
	store := objstore.New(f.driver, objstore.Options{})
	var err error
	f.Journal, err = New(Config{
		Cluster: w.cluster, Store: store, Bucket: store, Machine: f.ledger, SpoolDir: w.TempDir(),
		Listener: w.network.Listen(name), Address: name, Dial: w.network.Dialer(name),
		CheckpointEntries: 1 << 20, CollectInterval: w.collectInterval, Log: zap.NewNop(),
	})
	w.must(err)
	if w.duty != nil {
		f.WhileLeading(w.duty)
	}
	w.frontends = append(w.frontends, f)
	return f
}

// start gives a frontend that is a member. The first becomes the sequencer.
func (w *world) start(name string) *frontend {
	w.Helper()
	return w.prepare(name).launch()
}

func (f *frontend) launch() *frontend {
	f.w.Helper()
	f.w.must(f.Start(f.w.ctx))
	f.join()
	synctest.Wait()
	return f
}

// stop closes the frontend cleanly, and gives a successor with its local state.
func (f *frontend) stop() (successor func() *frontend) {
	head, err := f.Close(f.w.ctx)
	f.ended = true
	f.w.must(err)
	return func() *frontend {
		next := f.w.prepare(f.cfg.Address)
		next.cfg.Head, next.ledger.lines = head, f.ledger.read()
		return next
	}
}

func (f *frontend) kill() {
	f.driver.Crash()
	if f.ended = true; f.cancel != nil {
		f.cancel()
		<-f.Done()
	}
	f.driver.Wait()
}

func (f *frontend) join() *Session {
	f.w.Helper()
	s, err := f.Session(f.w.ctx)
	f.w.must(err)
	return s
}

func (f *frontend) submit(line string) *Proposal {
	p := f.join().Submit([]byte(line), nil)
	f.w.submitted = append(f.w.submitted, p)
	return p
}

func (f *frontend) commit(line string) {
	f.w.Helper()
	_, err := f.submit(line).Wait(f.w.ctx)
	f.w.must(err)
}

func (f *frontend) commitSome(n int) {
	f.w.Helper()
	for range n {
		f.commit(fmt.Sprint("filler ", len(f.w.submitted)))
	}
}

// collectPast keeps the journal moving until the floor is well above p.
func (f *frontend) collectPast(p Position) {
	f.w.Helper()
	f.commitSome(2 * slackEntries)
	f.w.eventually("the collection", func() bool { return f.w.floor() > p+slackEntries })
	synctest.Wait()
}

// current gives the lines as they are after a barrier.
func (f *frontend) current() []string {
	f.w.Helper()
	f.w.must(f.Barrier(f.w.ctx))
	return f.ledger.read()
}

func (f *frontend) serving() <-chan struct{} {
	serving, err := f.Serving(f.w.ctx)
	f.w.must(err)
	return serving
}

func (f *frontend) state() head {
	f.mu.Lock()
	defer f.mu.Unlock()
	h := f.head
	h.Members = slices.Clone(h.Members)
	return h
}

func (f *frontend) leads() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.office != nil
}

// gate stops a frontend at chosen calls to the store, as if it slept there.
type gate struct {
	w       *world
	reached chan struct{}
	release func()
}

func (f *frontend) hold(matches func(faulty.Call) bool) *gate {
	open := make(chan struct{})
	g := &gate{f.w, make(chan struct{}), sync.OnceFunc(func() { close(open) })}
	arrive := sync.OnceFunc(func() { close(g.reached) })
	f.driver.SetHook(func(c faulty.Call) {
		if matches(c) {
			arrive()
			<-open
		}
	})
	f.w.gates = append(f.w.gates, g)
	return g
}

func (g *gate) await() {
	g.w.Helper()
	g.w.eventually("a call to the store", func() bool { return closed(g.reached) })
}

func everything(faulty.Call) bool { return true }

func creates(c faulty.Call) bool { return c.Op == faulty.Create && !c.After }

func createReplies(c faulty.Call) bool { return c.Op == faulty.Create && c.After }

func entryReads(c faulty.Call) bool {
	return c.Op == faulty.Get && !c.After && strings.HasPrefix(c.Key, entryFolder)
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
