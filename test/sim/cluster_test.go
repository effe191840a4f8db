package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"varve/frontend/node"
	"varve/protocol/sleep"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/faulty"
)

const (
	// patience is how long a healthy cluster may take over anything.
	patience = 2 * time.Minute
	// lifetime is when a test counts as hung: tickers keep a bubble from deadlocking.
	lifetime = 6 * time.Hour
)

// settings describe a cluster.
type settings struct {
	Frontends       int
	SeparateJournal bool
	KeepsFiles      bool // the bucket lends its objects, as a directory does
	NewAddresses    bool // a restarted frontend has another peer address
	Link            faulty.Faults
	PeerLatency     time.Duration
	Node            node.Config // only its settings
}

// calm gives small limits, and stores that are slow but never fail.
func calm(frontends int) settings {
	return settings{
		Frontends: frontends,
		Link:      faulty.Faults{MaxDelay: 10 * time.Millisecond},
		Node: node.Config{
			SegmentSize: 32 << 10, CacheSize: 256 << 10, CheckpointEntries: 16,
			MergeInterval: time.Second, DeleteGrace: 2 * time.Second,
		},
	}
}

// cluster is the stores and the frontends of one test.
type cluster struct {
	settings
	t               *testing.T
	dice            dice
	dir             string
	bucket, journal *memory.Driver // may be one
	network         *network
	frontends       []*frontend
	log             *zap.Logger
	logged          *observer.ObservedLogs
	paths           *tally
	tasks           sync.WaitGroup
	spoiled         atomic.Bool // a fault has damaged a data directory
	atClose         []func()

	mu    sync.Mutex // guards the rest
	links []*faulty.Driver
	traps []*trap
}

// simulate runs a test on a cluster whose frontends are not started yet, and
// gives the paths that it took. The bubble fails if a goroutine is left behind.
func simulate(t *testing.T, seed uint64, s settings, test func(*cluster)) *tally {
	paths, dir := new(tally), scratchDir(t)
	synctest.Test(t, func(t *testing.T) {
		core, logged := observer.New(zap.DebugLevel)
		c := &cluster{
			settings: s, t: t, dice: newDice(seed), dir: dir, bucket: memory.New(), network: newNetwork(s.PeerLatency),
			log: zap.New(core), logged: logged, paths: paths,
		}
		if c.journal = c.bucket; s.SeparateJournal {
			c.journal = memory.New()
		}
		for range s.Frontends {
			c.frontends = append(c.frontends, c.newFrontend(len(c.frontends)))
		}
		watchdog := time.AfterFunc(lifetime, func() {
			debug.SetTraceback("all")
			panic(fmt.Sprintf("%s hangs\n%s", t.Name(), c.transcript()))
		})
		defer watchdog.Stop()
		defer c.close()
		test(c)
	})
	return paths
}

// scratchDir prefers a file system in memory, where a clean shutdown's sync is free.
func scratchDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "varve-sim-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (c *cluster) close() {
	for _, stop := range c.atClose {
		stop()
	}
	for _, f := range c.frontends {
		f.crash()
	}
	c.tasks.Wait()
	for _, link := range c.links {
		link.Wait()
	}
	c.reviewLog()
	if c.t.Failed() || *onlySeed != 0 {
		c.t.Logf("settings: %+v\n%s", c.settings, c.transcript())
	}
}

func (c *cluster) startAll() {
	for _, f := range c.frontends {
		f.start()
	}
}

// trap sees every store call, before and after. It may block.
type trap func(*process, faulty.Call)

func (c *cluster) addTrap(t trap) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.traps = append(c.traps, &t)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.traps = slices.DeleteFunc(slices.Clone(c.traps), func(other *trap) bool { return other == &t })
	}
}

// floor is the position below which journal entries are collected.
func (c *cluster) floor() (highest int) {
	for _, object := range c.list(c.journal, "floor/") {
		position, _ := strconv.Atoi(path.Base(object.Key)) // a foreign key counts as zero
		highest = max(highest, position)
	}
	return highest
}

// sequencer gives a frontend that believes it is the sequencer, or nil.
func (c *cluster) sequencer() *frontend {
	for _, f := range c.frontends {
		if f.process().leads() {
			return f
		}
	}
	return nil
}

// must repeats a session with a frontend until it succeeds, and ends the test if
// it never does.
func (c *cluster) must(f *frontend, what string, s session) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		err := f.visit(ctx, s)
		if err == nil {
			return
		}
		if !sleep.For(ctx, 100*time.Millisecond) {
			c.t.Fatalf("could not %s through %s within %v: %v", what, f.host, patience, err)
		}
	}
}

// list gives the objects of a store that are under a folder.
func (c *cluster) list(store *memory.Driver, folder string) (objects []objstore.Object) {
	for object, err := range objstore.New(store, objstore.Options{}).List(context.Background(), folder) {
		if err != nil {
			c.t.Fatal(err)
		}
		objects = append(objects, object)
	}
	return objects
}

// within reports whether a condition comes to hold in the time given.
func within(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// dice are one goroutine's random numbers.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0x5eed))} }

func (d dice) fork() dice       { return newDice(d.Uint64()) }
func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
