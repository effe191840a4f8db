package sim

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/test/faulty"
)

const defaultSeeds = 1000

var (
	onlySeed  = flag.Uint64("seed", 0, "run only the schedule with this seed, and show its log")
	firstSeed = flag.Uint64("first", 1, "the seed of the first schedule")
	seedCount = flag.Int("seeds", 0, "how many schedules to run (default 1000; fewer with -race or -short)")

	// slowdown divides the number of runs, under the race detector and -short.
	slowdown = 1
)

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		slowdown = max(slowdown, 10)
	}
	debug.SetGCPercent(800) // the live heap is tiny, so collection would never rest
	// A sync.Pool keeps its owner, such as a checkpoint's compressor, through one more
	// collection. At that percentage each cycle's leavings would raise the next one's goal.
	debug.SetMemoryLimit(1 << 30)
	os.Exit(m.Run())
}

// requiredPaths must each be taken by one schedule in a hundred.
var requiredPaths = []string{
	"varve_sealed_bytes_total inline", "varve_sealed_bytes_total uploaded",
	"varve_read_bytes_total memory", "varve_read_bytes_total disk", "varve_read_bytes_total bucket", "borrowed a file",
	"varve_compacted_bytes_total", "put archives", "put checkpoints", "get checkpoints", "create floor",
	"delete segments", "delete archives", "delete checkpoints", "delete journal", "delete floor",
	"keeping segments that are already in long extents", "merging small extents again", "reclaiming dead space", "condemning orphans",
	"following the sequencer", "lost the sequencer", "no longer the sequencer",
	"not ready; closing client connections", "not ready; closing client connections until the store answers",
	"lost our place in the journal; closing the connections that were producing, and joining again",
	"a sequencer slept through a collection", "a claimant slept through a collection", "a follower slept through a collection",
	"crash in a write", "a batch was acknowledged on a retry", "deleted a topic", "deleted records", "records expired",
	"a classic member committed", "a member of the consumer protocol committed", "a commit was fenced", "a group resumed from a committed offset",
	"a transaction committed; KIP-890 false", "a transaction committed; KIP-890 true", "a reader was told of an abort",
	"a zombie's batch was refused", "a zombie's end was refused", "a delayed end was refused", "a producer went on after a timeout",
}

func TestSchedulesKeepEveryPromise(t *testing.T) {
	first, count := *firstSeed, *seedCount
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	} else if count == 0 {
		count = defaultSeeds / slowdown
	}
	var taken tally
	t.Run("seed", func(t *testing.T) {
		for seed := first; seed < first+uint64(count); seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				taken.addRun(simulate(t, seed, drawSettings(newDice(^seed)), runSchedule))
				taken.add("schedules", 1)
			})
		}
	})
	t.Logf("schedules that took each path:\n%s", &taken)
	ran := taken.count("schedules")
	for _, path := range append(requiredPaths, repairs...) {
		// A small run may miss a rare path by chance.
		if n := taken.count(path); ran >= defaultSeeds && n < ran/100 {
			t.Errorf("only %d of %d schedules took the path %q", n, ran, path)
		}
	}
}

func drawSettings(d dice) settings {
	s := calm(pick(d, 1, 2, 2, 3, 3))
	s.SeparateJournal, s.NewAddresses = d.oneIn(3), d.oneIn(2)
	s.PeerLatency = pick(d, 0, time.Millisecond, 10*time.Millisecond)
	rate := pick(d, 0, 0.01, 0.05)
	s.Link = faulty.Faults{
		MaxDelay: pick(d, time.Millisecond, 10*time.Millisecond, 60*time.Millisecond),
		Fail:     rate, LoseReply: rate, LandLate: rate, MaxLate: pick(d, 50*time.Millisecond, 10*time.Second),
	}
	s.Node.SegmentSize = pick[int64](d, 16<<10, 32<<10, 96<<10)
	s.Node.CacheSize = pick[int64](d, 1, 32<<10, 1<<20)
	s.Node.CheckpointEntries = pick(d, 4, 16, 64)
	s.Node.MergeInterval = pick(d, 400*time.Millisecond, time.Second, 2*time.Second)
	s.Node.DeleteGrace = pick(d, 10*time.Millisecond, 500*time.Millisecond, 3*time.Second)
	s.KeepsFiles = d.oneIn(4)
	return s
}

// application is clients that commit their progress.
type application interface {
	awaitProgress()
	inspect(context.Context, *broker.Client) error
}

// runSchedule has a few faults, which may overlap, strike a cluster at work.
func runSchedule(c *cluster) {
	c.startAll()
	w := newWorkload(c)
	w.start()
	var applications []application
	switch c.dice.IntN(4) {
	case 0, 1:
		applications = append(applications, w.startGroup())
	case 2:
		applications = append(applications, w.startPipeline())
	}
	var striking sync.WaitGroup
	for range 2 + c.dice.IntN(7) {
		time.Sleep(c.dice.between(0, 3*time.Second))
		d := c.dice.fork()
		strike, victim := pick(d, faults...), pick(d, c.frontends...)
		if sequencer := c.sequencer(); d.oneIn(2) && sequencer != nil {
			victim = sequencer
		}
		striking.Go(func() {
			victim.turn <- struct{}{}
			defer func() { <-victim.turn }()
			strike(d, victim)
		})
	}
	striking.Wait()
	c.note("healed")
	time.Sleep(c.dice.between(0, 2*time.Second))
	for _, a := range applications {
		a.awaitProgress()
	}
	w.verify()
	for _, a := range applications {
		w.must(c.frontends[0], "read what was committed back", a.inspect)
	}
}
