package journal

import (
	"slices"

	"varve/storage/cluster"
	"varve/storage/codec"
	"varve/storage/journal/peer"
)

// head is the journal's own replicated state after some entry. Like the
// machine's, it is a pure function of the entries, and travels in checkpoints.
type head struct {
	Cluster  cluster.ID
	Position Position
	Hash     hash   // of the entry at Position
	Results  uint32 // running hash of results up to and including Position
	Time     int64  // Unix milliseconds; never goes back
	Rules    uint32 // the version of the rules in force, counted from zero

	Term      Term
	Sequencer contact
	Claims    []Position // ascending; collection spares them

	Members         []member // ascending by incarnation
	LastIncarnation Incarnation
}

func (h *head) Code(c *codec.Codec) {
	h.Cluster.Code(c)
	codec.Uint(c, &h.Position)
	codec.Fixed(c, h.Hash[:])
	codec.Uint(c, &h.Results)
	codec.Int(c, &h.Time)
	codec.Uint(c, &h.Rules)
	codec.Uint(c, &h.Term)
	h.Sequencer.Code(c)
	codec.ListOf(c, &h.Claims, codec.Uint)
	codec.List(c, &h.Members)
	codec.Uint(c, &h.LastIncarnation)
}

// member is a frontend whose commands count.
type member struct {
	contact
	Attempt     uint64 // counts the node's joins, so that a resent one is ignored
	KnownRules  uint32
	Incarnation Incarnation
	Counter     uint64 // of its last command taken
}

func (m *member) Code(c *codec.Codec) {
	m.contact.Code(c)
	codec.Uint(c, &m.Attempt)
	codec.Uint(c, &m.KnownRules)
	codec.Uint(c, &m.Incarnation)
	codec.Uint(c, &m.Counter)
}

func (h *head) member(in Incarnation) *member {
	for i := range h.Members {
		if h.Members[i].Incarnation == in {
			return &h.Members[i]
		}
	}
	return nil
}

func (h *head) memberOf(node peer.NodeID) *member {
	for i := range h.Members {
		if h.Members[i].Node == node {
			return &h.Members[i]
		}
	}
	return nil
}

// vacant reports whether there has been no sequencer, or the last one has left.
// A sequencer joins in the entry after its claim at the latest.
func (h *head) vacant() bool {
	return len(h.Claims) == 0 || h.Position > h.Claims[len(h.Claims)-1] && h.memberOf(h.Sequencer.Node) == nil
}

// commonRules is the newest version of the rules that every member knows.
func (h *head) commonRules() uint32 {
	if len(h.Members) == 0 {
		return h.Rules
	}
	known := h.Members[0].KnownRules
	for _, m := range h.Members {
		known = min(known, m.KnownRules)
	}
	return known
}

// admit carries out an entry's claim and the journal's own commands, and gives
// the commands that are the machine's to apply. Only the next counter of a
// registered incarnation is taken, so a resent command takes effect once.
func (h *head) admit(e *sealed) *Decision {
	h.Time = max(h.Time, e.Time)
	if e.isClaim() {
		h.Term, h.Sequencer = e.Term, e.Claimant
		h.Claims = append(h.Claims, e.Position)
	}
	d := &Decision{Position: e.Position, Time: h.Time, Rules: h.Rules}
	inlineStart := int64(len(e.object) - codec.SuffixSize - len(e.Inline))
	for i := range e.Commands {
		c := &e.Commands[i]
		if c.Kind != forMachine {
			h.govern(c)
		} else if m := h.member(c.Proposer); m != nil && c.Counter == m.Counter+1 {
			m.Counter++
			if c.Term == 0 || c.Term == h.Term {
				d.Commands = append(d.Commands, Decided{c.Proposer, c.Payload, inlineStart, int64(c.InlineSize), c.Counter})
			}
		}
		inlineStart += int64(c.InlineSize)
	}
	for _, m := range h.Members {
		d.Members = append(d.Members, m.Incarnation)
	}
	return d
}

func (h *head) govern(c *command) {
	switch c.Kind {
	case joinCommand:
		var m member
		if codec.Decode(c.Payload, &m) != nil || m.KnownRules < h.Rules {
			return
		}
		if old := h.memberOf(m.Node); old != nil {
			if old.Attempt >= m.Attempt {
				return
			}
			h.retire(old.Incarnation)
		}
		h.LastIncarnation++
		m.Incarnation, m.Counter = h.LastIncarnation, 0
		h.Members = append(h.Members, m)
	case leaveCommand:
		h.retire(c.Proposer)
	case raiseCommand:
		if c.Counter > uint64(h.Rules) && c.Counter <= uint64(h.commonRules()) {
			h.Rules = uint32(c.Counter)
		}
	default:
	}
}

func (h *head) retire(in Incarnation) {
	h.Members = slices.DeleteFunc(h.Members, func(m member) bool { return m.Incarnation == in })
}
