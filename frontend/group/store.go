package group

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"varve/index"
	"varve/storage/codec"
)

// header is what a group saves apart from its members.
type header struct {
	MemberEpochs bool  // it is of the consumer protocol
	Epoch        int32 // the generation of a classic group
	ProtocolType string
	Protocol     string // that the members chose, or the assignor
	Leader       string // none is saved in mid-rebalance, so that it starts again
	Fingerprint  uint64 // of what the members' targets were computed from
}

func (h *header) Code(c *codec.Codec) {
	codec.String(c, &h.ProtocolType)
	codec.String(c, &h.Protocol)
	codec.String(c, &h.Leader)
	codec.Uint(c, &h.Fingerprint)
}

// Load resumes a group where it last settled, with every member's session just
// begun, so that a new coordinator causes no rebalance. A nil group is a new one.
func Load(name string, stored *index.StoredGroup, now time.Time) (*Group, error) {
	g := &Group{
		name: name, members: map[string]*member{}, instances: map[string]*member{}, unsaved: map[string]struct{}{},
		classic:    classic{invited: map[string]time.Time{}},
		reconciler: reconciler{owners: map[partition]*member{}, stale: true},
		World:      World{Now: now},
	}
	if stored == nil {
		return g, nil
	}
	if len(stored.State) > 0 {
		if err := codec.Decode(stored.State, &g.header); err != nil {
			return nil, fmt.Errorf("group %q: %w", name, err)
		}
	}
	g.MemberEpochs, g.Epoch = stored.MemberEpochs, stored.Epoch
	for _, row := range stored.Members {
		m := &member{ID: string(row.ID), Instance: row.Instance, Epoch: row.Epoch, LeastEpoch: row.LeastEpoch, lastHeard: now}
		if err := codec.Decode(row.State, m); err != nil {
			return nil, fmt.Errorf("group %q: member %q: %w", name, m.ID, err)
		}
		m.pattern, _ = compile(m.Regex) // it compiled when it was sent
		if len(m.Revoking) > 0 {
			m.deadline = now.Add(m.RebalanceTimeout)
		}
		g.add(m)
	}
	clear(g.unsaved)
	if !g.MemberEpochs && len(g.members) > 0 && g.Leader == "" {
		g.prepareRebalance()
	}
	return g, nil
}

func (g *Group) save() *index.GroupChange {
	head := g.header
	if g.phase != settled {
		head.Leader = ""
	}
	save := &index.GroupChange{Group: index.Group{MemberEpochs: g.MemberEpochs, Epoch: g.Epoch, State: codec.Append(nil, &head)}}
	for _, id := range slices.Sorted(maps.Keys(g.unsaved)) {
		row := index.Member{ID: index.Name(id)}
		if m := g.members[id]; m != nil {
			row.Instance, row.Classic, row.State = m.Instance, m.speaksClassic(), codec.Append(nil, m)
			if row.LeastEpoch, row.Epoch = g.Epoch, g.Epoch; g.MemberEpochs {
				row.LeastEpoch, row.Epoch = m.LeastEpoch, m.Epoch
			}
		}
		save.Members = append(save.Members, row)
	}
	clear(g.unsaved)
	g.newInstance = false
	return save
}
