package group

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"varve/index"
)

// reconciler is the soft state of the consumer protocol.
type reconciler struct {
	// owners gives the one member that has each partition, assigned or revoking.
	owners map[partition]*member
	// The targets may be out of date if stale is set or the topics have changed.
	stale         bool
	topicsVersion uint64
}

// own makes a member the owner of partitions, or nobody if it is nil.
func (g *Group) own(m *member, sets ...partitions) {
	for _, set := range sets {
		for _, p := range set {
			if m == nil {
				delete(g.owners, p)
			} else {
				g.owners[p] = m
			}
		}
	}
}

// changed has a member saved at the end of this step.
func (g *Group) changed(m *member) {
	g.touch(m)
	g.dirty = true
}

// retarget starts a new epoch, with new targets, if the members, what they
// subscribe to or those topics are not what the targets were computed from.
func (g *Group) retarget() {
	version := g.Catalog.TopicsVersion()
	if !g.stale && version == g.topicsVersion {
		return
	}
	g.stale, g.topicsVersion, g.dirty = false, version, g.dirty || len(g.unsaved) > 0

	members := g.sorted()
	demands := g.demands(members)
	votes := map[string]int{}
	fingerprint := fnv.New64a()
	for _, m := range members {
		votes[m.Assignor]++
		_, _ = fmt.Fprintf(fingerprint, "%q %q %q\n", m.identity(), m.Topics, m.Regex)
	}
	assignor := mostVoted(assignorNames, votes)
	_, _ = fmt.Fprintln(fingerprint, assignor)
	for _, d := range demands {
		_, _ = fmt.Fprintln(fingerprint, d.topic.UUID, d.topic.Partitions, d.subscribers)
	}
	if fingerprint.Sum64() == g.Fingerprint {
		return
	}

	g.Epoch++
	g.Fingerprint, g.Protocol, g.dirty = fingerprint.Sum64(), assignor, true
	for i, target := range assign(assignor, members, demands) {
		if m := members[i]; !slices.Equal(m.Target, target) {
			m.Target = target
			g.changed(m)
		}
	}
}

// demand is a topic and who subscribes to it, as indexes into the sorted members.
type demand struct {
	topic       *index.Topic
	subscribers []int
}

// demands resolves the members' subscriptions to the topics that each may describe,
// in order of name.
func (g *Group) demands(members []*member) []*demand {
	byName := map[string]*demand{}
	matches := map[string][]string{}
	for i, m := range members {
		if _, known := matches[m.Regex]; !known && m.pattern != nil {
			matches[m.Regex] = nil
			for _, t := range g.Catalog.Topics() {
				if m.pattern.MatchString(t.Name) {
					matches[m.Regex] = append(matches[m.Regex], t.Name)
				}
			}
		}
		for _, name := range slices.Concat(m.Topics, matches[m.Regex]) {
			if !m.sees(g.Catalog, name) {
				continue
			}
			if byName[name] == nil {
				byName[name] = &demand{topic: g.Catalog.Topic(name)}
			}
			if d := byName[name]; len(d.subscribers) == 0 || d.subscribers[len(d.subscribers)-1] != i {
				d.subscribers = append(d.subscribers, i)
			}
		}
	}
	maps.DeleteFunc(byName, func(_ string, d *demand) bool { return d.topic == nil })
	return slices.SortedFunc(maps.Values(byName), func(a, b *demand) int { return cmp.Compare(a.topic.Name, b.topic.Name) })
}

// reconcile moves a member toward its target, given what it says that it owns
// (nil if it does not say). It first gives up what is not in the target, and
// only then moves to the group's epoch and takes what others have given up.
func (g *Group) reconcile(m *member, owned partitions) {
	holds := func(set partitions) bool { return len(set) > 0 && (owned == nil || owned.overlaps(set)) }
	if g.reconciled(m) || holds(m.Revoking) {
		return
	}
	kept, lost := m.Assigned.split(m.Target)
	gaveUp := len(m.Revoking) > 0 || len(lost) > 0
	if holds(lost) {
		// What it has given up is not free yet: only a new epoch fences its commits.
		m.Assigned, m.Revoking, m.deadline = kept, setOf(m.Revoking, lost), g.Now.Add(m.RebalanceTimeout)
		g.changed(m)
		return
	}
	g.own(nil, m.Revoking, lost)
	m.Revoking, m.deadline = nil, time.Time{}
	gained := g.claim(m, m.Target)
	if !gaveUp && len(gained) == 0 && m.Epoch == g.Epoch {
		return
	}
	if gaveUp || m.Epoch == joinEpoch {
		m.LeastEpoch = g.Epoch
	}
	if m.Assigned = setOf(kept, gained); m.Epoch != g.Epoch {
		m.PreviousEpoch, m.Epoch = m.Epoch, g.Epoch
	}
	g.changed(m)
}

// claim makes a member the owner of what is free in a set, and gives that.
func (g *Group) claim(m *member, set partitions) partitions {
	free := g.free(set)
	g.own(m, free)
	return free
}

// free is the part of a set that nobody has.
func (g *Group) free(set partitions) (free partitions) {
	for _, p := range set {
		if g.owners[p] == nil {
			free = append(free, p)
		}
	}
	return free
}

func (g *Group) reconciled(m *member) bool {
	return m.Epoch == g.Epoch && len(m.Revoking) == 0 && slices.Equal(m.Assigned, m.Target)
}
