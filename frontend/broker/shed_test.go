package broker

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// A fleet is frontends whose shed clients reconnect wherever route says.
type fleet struct {
	rosters []*roster
	seats   [][]*seat
	route   func(f *fleet, from int) int
	moves   int
}

func leastConnections(f *fleet, _ int) int { return slices.Index(f.counts(), slices.Min(f.counts())) }
func roundRobin(f *fleet, _ int) int       { return f.moves % len(f.rosters) }
func noBalancer(_ *fleet, from int) int    { return from }

func (f *fleet) add(connections int) {
	f.rosters, f.seats = append(f.rosters, new(roster)), append(f.seats, nil)
	for range connections {
		f.connect(len(f.rosters) - 1)
	}
}

func (f *fleet) connect(to int) { f.seats[to] = append(f.seats[to], f.rosters[to].join()) }

func (f *fleet) counts() (counts []int) {
	for _, r := range f.rosters {
		counts = append(counts, r.count)
	}
	return counts
}

func (f *fleet) mean() int {
	total := len(f.rosters) - 1
	for _, n := range f.counts() {
		total += n
	}
	return total / len(f.rosters)
}

// run gives the number of clients that had to reconnect.
func (f *fleet) run(t *testing.T, d time.Duration) int {
	before := f.moves
	for range d / (3 * time.Second) {
		time.Sleep(3 * time.Second)
		for i, r := range f.rosters {
			had, moves := r.balance(f.mean(), true), f.moves
			for len(f.seats[i]) > 0 && isShed(f.seats[i][0]) {
				r.leave(f.seats[i][0])
				f.seats[i] = f.seats[i][1:]
				f.connect(f.route(f, i))
				f.moves++
			}
			if f.moves-moves > max(had/10, 1) {
				t.Fatalf("closed %d of %d connections at once", f.moves-moves, had)
			}
		}
	}
	return f.moves - before
}

func isShed(s *seat) bool {
	select {
	case <-s.shed:
		return true
	default:
		return false
	}
}

func TestNewFrontendsTakeTheirShareWithinFiveMinutes(t *testing.T) {
	for name, route := range map[string]func(*fleet, int) int{"leastconn": leastConnections, "roundrobin": roundRobin} {
		for _, c := range []struct{ old, each, added int }{{1, 2, 1}, {2, 6, 1}, {1, 1000, 1}, {3, 400, 1}, {1, 1000, 4}, {6, 200, 2}} {
			t.Run(fmt.Sprint(name, c), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := &fleet{route: route}
					for range c.old {
						f.add(c.each)
					}
					if moved := f.run(t, time.Minute); moved > 0 {
						t.Fatalf("an even cluster moved %d clients", moved)
					}
					for range c.added {
						f.add(0)
					}
					f.run(t, 5*time.Minute)
					if slices.Min(f.counts()) < f.mean()*85/100 {
						t.Errorf("connections are spread %v", f.counts())
					}
					if moved := f.run(t, time.Hour); moved > 0 {
						t.Errorf("%d clients moved after that", moved)
					}
				})
			})
		}
	}
}

func TestSheddingStopsWhenClientsComeStraightBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{route: noBalancer}
		f.add(100)
		f.add(0)
		if moved := f.run(t, time.Hour); moved == 0 || moved > 200 {
			t.Errorf("the first hour moved %d of 100 clients", moved)
		}
		if moved := f.run(t, 24*time.Hour); moved > 0 {
			t.Errorf("the next day moved %d", moved)
		}
		f.route = leastConnections
		f.add(0)
		if f.run(t, 5*time.Minute); slices.Min(f.counts()) < 30 {
			t.Errorf("with a balancer and a new frontend, connections are spread %v", f.counts())
		}
	})
}

func TestNothingIsShedWithoutAMeanOrIfPinned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r roster
		pinned, other := r.join(), r.join()
		r.pin(pinned)
		for _, known := range []bool{false, true} {
			for range 10 {
				r.balance(1, known)
				time.Sleep(shedInterval)
			}
			if isShed(pinned) || isShed(other) != known {
				t.Errorf("mean known: %v; shed the pinned: %v, the other: %v", known, isShed(pinned), isShed(other))
			}
		}
	})
}
