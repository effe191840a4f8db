package group

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// reassign gives the members new targets, checks that those are complete, and
// counts the partitions that were taken from a member.
func (f *fixture) reassign(assignor string, members []*member) (moved int) {
	f.t.Helper()
	demands, owners, want := (&Group{World: f.world()}).demands(members), map[partition]bool{}, 0
	for i, target := range assign(assignor, members, demands) {
		for _, p := range target {
			if owners[p] || !slices.Contains(members[i].Topics, nameOf(p.topic)) || p.number >= f.catalog.TopicByUUID(p.topic).Partitions {
				f.t.Fatalf("%s is wrongly given to member %d", spell(partitions{p}), i)
			}
			owners[p] = true
		}
		_, lost := members[i].Target.split(target)
		members[i].Target, moved = target, moved+len(lost)
	}
	for _, d := range demands {
		want += int(d.topic.Partitions)
	}
	if len(owners) != want {
		f.t.Fatalf("%d of %d partitions are assigned", len(owners), want)
	}
	return moved
}

// checkBalanced fails if a member has a partition that another with two fewer could take.
func (f *fixture) checkBalanced(members []*member) {
	f.t.Helper()
	least := map[string]int{}
	for _, m := range members {
		for _, name := range m.Topics {
			if load, seen := least[name]; !seen || len(m.Target) < load {
				least[name] = len(m.Target)
			}
		}
	}
	for _, m := range members {
		for _, p := range m.Target {
			if other := least[nameOf(p.topic)]; len(m.Target) > other+1 {
				f.t.Fatalf("a member has %d partitions, and another that could take one has %d", len(m.Target), other)
			}
		}
	}
}

func (f *fixture) alike(members, topics int, partitions int32) (all []*member, names []string) {
	for i := range topics {
		names = append(names, fmt.Sprint("t", i))
		f.catalog.set(names[i], partitions)
	}
	for range members {
		all = append(all, &member{Topics: names})
	}
	return all, names
}

func TestAssignorsAreCompleteAndBalanced(t *testing.T) {
	for seed := range uint64(200) {
		f, rng := newFixture(t), rand.New(rand.NewPCG(seed, 0))
		var members []*member
		for range 20 {
			switch rng.IntN(4) {
			case 0:
				f.catalog.set(fmt.Sprint(rng.IntN(5)), rng.Int32N(30))
			case 1:
				members = slices.DeleteFunc(members, func(*member) bool { return rng.IntN(5) == 0 })
			default:
				members = append(members, &member{Topics: slices.DeleteFunc([]string{"0", "1", "2", "3", "4"}, func(string) bool { return rng.IntN(2) == 0 })})
			}
			if rng.IntN(4) == 0 {
				f.reassign("range", members)
			}
			f.reassign("uniform", members)
			f.checkBalanced(members)
			if moved := f.reassign("uniform", members); moved > 0 {
				t.Fatalf("seed %d: %d partitions moved for no reason", seed, moved)
			}
		}
	}
}

func TestUniformMovesNoMoreThanItMust(t *testing.T) {
	for _, shape := range [][3]int{{3, 2, 7}, {200, 1, 2000}, {200, 20, 100}, {200, 2000, 1}, {1000, 10, 2000}, {1, 200, 100}} {
		f, total := newFixture(t), shape[1]*shape[2]
		members, names := f.alike(shape[0], shape[1], int32(shape[2]))
		f.reassign("uniform", members)
		members = append(members, &member{Topics: names})
		if moved := f.reassign("uniform", members); moved != total/len(members) {
			t.Errorf("%v: a join moved %d partitions, want %d", shape, moved, total/len(members))
		}
		f.checkBalanced(members)
		if moved := f.reassign("uniform", members[1:]); moved != 0 {
			t.Errorf("%v: a leave moved %d of the others' partitions", shape, moved)
		}
		f.checkBalanced(members[1:])
	}
}

func BenchmarkUniformJoin(b *testing.B) {
	for _, shape := range [][3]int{{200, 1, 2000}, {200, 2000, 1}, {2000, 10, 2000}} {
		b.Run(fmt.Sprintf("%d members, %d topics of %d", shape[0], shape[1], shape[2]), func(b *testing.B) {
			f := newFixture(b)
			members, _ := f.alike(shape[0], shape[1], int32(shape[2]))
			f.reassign("uniform", members[1:])
			for g := (&Group{World: f.world()}); b.Loop(); {
				assign("uniform", members, g.demands(members))
			}
		})
	}
}
