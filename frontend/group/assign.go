package group

import "slices"

// assignorNames lists the assignors; the first is the default.
var assignorNames = []string{"uniform", "range"}

// assign gives each member's target.
func assign(assignor string, members []*member, demands []*demand) []partitions {
	var holders [][]int // for each demand, the member that each partition goes to
	if assignor == "range" {
		holders = assignRanges(demands)
	} else {
		holders = assignUniformly(members, demands)
	}
	targets := make([]partitions, len(members))
	for i, d := range demands {
		for number, m := range holders[i] {
			targets[m] = append(targets[m], partition{d.topic.UUID, int32(number)})
		}
	}
	for _, target := range targets {
		slices.SortFunc(target, partition.compare)
	}
	return targets
}

// assignRanges gives each subscriber a run of each topic, so that topics with the
// same partitions and subscribers are divided alike, as joins need.
func assignRanges(demands []*demand) [][]int {
	holders := make([][]int, len(demands))
	for i, d := range demands {
		each, extra := int(d.topic.Partitions)/len(d.subscribers), int(d.topic.Partitions)%len(d.subscribers)
		for rank, m := range d.subscribers {
			share := each
			if rank < extra {
				share++
			}
			holders[i] = append(holders[i], slices.Repeat([]int{m}, share)...)
		}
	}
	return holders
}

// assignUniformly evens out the members' numbers of partitions while moving few:
// it keeps each partition where it is, places the rest, and then moves them one
// by one for as long as that narrows a gap.
func assignUniformly(members []*member, demands []*demand) [][]int {
	former := map[partition]int{}
	for i, m := range members {
		for _, p := range m.Target {
			former[p] = i
		}
	}
	loads := make([]int, len(members))
	// held lists, for each demand, the partitions of each of its subscribers.
	held, unplaced := make([][][]int32, len(demands)), make([][]int32, len(demands))
	for i, d := range demands {
		held[i] = make([][]int32, len(d.subscribers))
		for number := range d.topic.Partitions {
			m, had := former[partition{d.topic.UUID, number}]
			if rank, subscribes := slices.BinarySearch(d.subscribers, m); had && subscribes {
				held[i][rank] = append(held[i][rank], number)
				loads[m]++
			} else {
				unplaced[i] = append(unplaced[i], number)
			}
		}
	}
	for i, d := range demands {
		for _, number := range unplaced[i] {
			least, _ := extremes(d, held[i], loads)
			held[i][least] = append(held[i][least], number)
			loads[d.subscribers[least]]++
		}
	}
	for moved := true; moved; {
		moved = false
		for i, d := range demands {
			moved = narrow(d, held[i], loads) || moved
		}
	}

	holders := make([][]int, len(demands))
	for i, d := range demands {
		holders[i] = make([]int, d.topic.Partitions)
		for rank, numbers := range held[i] {
			for _, number := range numbers {
				holders[i][number] = d.subscribers[rank]
			}
		}
	}
	return holders
}

// narrow moves one partition of a topic if that narrows a gap. Taking one at a
// time from each topic spreads every topic over the members.
func narrow(d *demand, held [][]int32, loads []int) bool {
	least, most := extremes(d, held, loads)
	from, to := d.subscribers[most], d.subscribers[least]
	if loads[from]-loads[to] < 2 {
		return false
	}
	last := len(held[most]) - 1
	held[least], held[most] = append(held[least], held[most][last]), held[most][:last]
	loads[from]--
	loads[to]++
	return true
}

// extremes gives the ranks of a topic's least loaded subscriber, and of the most
// loaded one that has any of it.
func extremes(d *demand, held [][]int32, loads []int) (least, most int) {
	for rank, m := range d.subscribers {
		if loads[m] < loads[d.subscribers[least]] {
			least = rank
		}
		if len(held[rank]) > 0 && (len(held[most]) == 0 || loads[m] > loads[d.subscribers[most]]) {
			most = rank
		}
	}
	return least, most
}
