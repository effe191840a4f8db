package group

import (
	"cmp"
	"math"
	"slices"
)

// assignorNames lists the assignors; the first is the default.
var assignorNames = []string{"uniform", "range"}

// share is a partition to assign.
type share struct {
	*demand
	number int32
}

func (s share) partition() partition { return partition{s.topic.UUID, s.number} }

// holdings is the shares of each member.
type holdings [][]share

// assign gives each member's target.
func assign(assignor string, members []*member, demands []*demand) []partitions {
	held := make(holdings, len(members))
	if assignor == "range" {
		held.assignRanges(demands)
	} else {
		held.assignUniformly(members, demands)
	}
	targets := make([]partitions, len(members))
	for m, shares := range held {
		for _, s := range shares {
			targets[m] = append(targets[m], s.partition())
		}
		slices.SortFunc(targets[m], partition.compare)
	}
	return targets
}

// assignRanges gives each subscriber a run of each topic, so that topics with the
// same partitions and subscribers are divided alike, as joins need.
func (h holdings) assignRanges(demands []*demand) {
	for _, d := range demands {
		next := int32(0)
		for rank, m := range d.subscribers {
			waiting := int32(len(d.subscribers) - rank)
			for range (d.topic.Partitions - next + waiting - 1) / waiting {
				h[m] = append(h[m], share{d, next})
				next++
			}
		}
	}
}

// assignUniformly evens out the members' numbers of partitions while moving few:
// it keeps each partition where it is, places the rest, and then moves them one
// by one for as long as that narrows a gap.
func (h holdings) assignUniformly(members []*member, demands []*demand) {
	former := map[partition]int{}
	for i, m := range members {
		for _, p := range m.Target {
			former[p] = i
		}
	}
	var unplaced []share
	for _, d := range demands {
		for number := range d.topic.Partitions {
			s := share{d, number}
			m, had := former[s.partition()]
			if _, subscribes := slices.BinarySearch(d.subscribers, m); had && subscribes {
				h[m] = append(h[m], s)
			} else {
				unplaced = append(unplaced, s)
			}
		}
	}
	// Those with the least choice go first.
	slices.SortStableFunc(unplaced, func(a, b share) int { return cmp.Compare(len(a.subscribers), len(b.subscribers)) })
	for _, s := range unplaced {
		m := h.leastLoaded(s.subscribers)
		h[m] = append(h[m], s)
	}
	// A member gives from the end of its list, and so from each topic in turn.
	for _, shares := range h {
		slices.SortStableFunc(shares, func(a, b share) int { return cmp.Compare(a.number, b.number) })
	}
	for moved := true; moved; {
		moved = h.narrow()
	}
}

// narrow offers each share once to its least loaded subscriber, and reports whether
// any moved. The most loaded member always gives next: were another to, it might
// need a share in return, and two would move where one was enough.
func (h holdings) narrow() (moved bool) {
	unoffered := make([]int, len(h))
	for m := range h {
		unoffered[m] = len(h[m])
	}
	for {
		from, most, least := 0, 0, math.MaxInt
		for m, shares := range h {
			if least = min(least, len(shares)); unoffered[m] > 0 && len(shares) > most {
				from, most = m, len(shares)
			}
		}
		if most-1 <= least {
			return moved
		}
		for unoffered[from] > 0 && len(h[from]) == most {
			unoffered[from]--
			s := &h[from][unoffered[from]]
			if to := h.leastLoaded(s.subscribers); len(h[to]) < most-1 {
				h[to], moved = append(h[to], *s), true
				*s, h[from] = h[from][most-1], h[from][:most-1]
			}
		}
	}
}

func (h holdings) leastLoaded(members []int) int {
	return slices.MinFunc(members, func(a, b int) int { return len(h[a]) - len(h[b]) })
}
