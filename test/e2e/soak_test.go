//go:build e2e

package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"varve/test/rig"
)

var (
	soakFor  = flag.Duration("soak", 15*time.Second, "how long TestSoak keeps injecting faults")
	soakSeed = flag.Uint64("seed", 0, "seed of TestSoak's choice of faults (default: a random one)")
)

type fault struct {
	name   string
	strike func(*busyCluster, *rig.Member) (heal func())
	// longest bounds how long it lasts.
	longest time.Duration
}

// Overlapping faults strike in this order. The outage is last, because a
// frontend refuses to start during one.
var soakFaults = []fault{
	{"rolling restart", func(c *busyCluster, m *rig.Member) func() {
		c.must(c.Roll(m))
		return func() {}
	}, time.Second},
	{"SIGTERM", (*busyCluster).terminate, 5 * time.Second},
	{"corrupted index", (*busyCluster).corruptIndex, 3 * time.Second},
	{"wrong journal", (*busyCluster).misdirect, 3 * time.Second},
	{"wrong clock", (*busyCluster).skewClock, 10 * time.Second},
	{"kill", (*busyCluster).kill, 5 * time.Second},
	{"wipe", (*busyCluster).wipe, 5 * time.Second},
	{"freeze", (*busyCluster).freeze, 40 * time.Second},
	{"peers cut", (*busyCluster).isolate, 15 * time.Second},
	{"calls cut one way", (*busyCluster).firewall, 15 * time.Second},
	{"bytes cut one way", (*busyCluster).mute, 15 * time.Second},
	{"cut from the store", (*busyCluster).cutFromStore, 15 * time.Second},
	{"store down", (*busyCluster).takeStoreDown, 35 * time.Second},
}

// TestSoak mixes the faults of the cluster tests at random. The seed repeats the
// choices, though not how the processes interleave.
func TestSoak(t *testing.T) {
	t.Parallel()
	seed := cmp.Or(*soakSeed, rand.Uint64N(1e9)+1)
	t.Logf("seed %d: repeat with make soak SEED=%[1]d DURATION=%v", seed, *soakFor)
	for i, journal := range journals {
		t.Run(journal, func(t *testing.T) {
			t.Parallel()
			s := soak{
				busyCluster: newWorldFor(t, 2**soakFor+5*patience).busyCluster(journal, rig.ClusterConfig{}),
				rng:         rand.New(rand.NewPCG(seed, uint64(i))), struck: make(map[string]int),
			}
			began, rounds := time.Now(), 0
			for ; time.Since(began) < *soakFor && !t.Failed(); rounds++ {
				what := s.round()
				t.Logf("%s %v: %s; term %d, %d acknowledged",
					journal, time.Since(began).Round(time.Second), what, s.Term, s.history.Stats().Acked)
			}
			s.verifyAll()
			t.Logf("%s: seed %d, %d rounds in %v, slowest recovery %v, faults: %s",
				journal, seed, rounds, time.Since(began).Round(time.Second), s.slowest.Round(time.Millisecond), s.tally())
		})
	}
}

type soak struct {
	*busyCluster
	rng     *rand.Rand
	struck  map[string]int
	slowest time.Duration
}

// round strikes one member or two, heals them, and demands that all serve again.
func (s *soak) round() (what string) {
	chosen := s.rng.Perm(len(soakFaults))[:1+s.rng.IntN(3)/2]
	slices.Sort(chosen)
	victims := append(s.Others(s.Sequencer), s.Sequencer)
	if s.rng.IntN(3) > 0 {
		slices.Reverse(victims)
	}

	var heals []func()
	var names []string
	var longest time.Duration
	for i, n := range chosen {
		f, role := soakFaults[n], "follower"
		if victims[i] == s.Sequencer {
			role = "sequencer"
		}
		names = append(names, fmt.Sprintf("%s (%s, %s)", f.name, victims[i], role))
		s.struck[f.name]++
		longest = max(longest, f.longest)
	}
	length := time.Duration(s.rng.Int64N(int64(longest))).Round(time.Millisecond)
	what = fmt.Sprintf("%s for %v", strings.Join(names, " and "), length)
	defer func() {
		if s.Failed() {
			s.Logf("the round was %s", what)
		}
	}()

	for i, n := range chosen {
		heals = append(heals, soakFaults[n].strike(s.busyCluster, victims[i]))
	}
	time.Sleep(length)
	healAll(heals...)()
	healed := time.Now()
	s.recovers(2 * len(chosen))
	s.slowest = max(s.slowest, time.Since(healed))
	time.Sleep(time.Duration(s.rng.Int64N(int64(3 * time.Second))))
	return what
}

func (s *soak) tally() string {
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(s.struck)) {
		counts = append(counts, fmt.Sprintf("%d %s", s.struck[name], name))
	}
	return strings.Join(counts, ", ")
}
