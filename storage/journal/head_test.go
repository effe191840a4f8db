package journal

import (
	"slices"
	"testing"

	"varve/storage/codec"
	"varve/storage/journal/peer"
)

func joining(node byte, attempt uint64, knownRules uint32) command {
	m := member{contact: contact{Node: peer.NodeID{node}}, Attempt: attempt, KnownRules: knownRules}
	return command{Kind: joinCommand, Payload: codec.Append(nil, &m)}
}

func TestOnlyTheNextCounterOfAMemberIsTaken(t *testing.T) {
	from := func(in Incarnation, counter uint64, line string) command {
		return command{Proposer: in, Counter: counter, Payload: []byte(line)}
	}
	e := entry{Commands: []command{
		from(1, 1, "before joining"),
		joining(1, 0, 0),
		from(1, 2, "early"),
		from(1, 1, "first"),
		joining(1, 0, 0),
		from(1, 1, "repeated"),
		from(1, 2, "second"),
		joining(1, 1, 0),
		from(1, 3, "replaced"),
		from(2, 1, "third"),
		{Kind: leaveCommand, Proposer: 2},
		from(2, 2, "retired"),
	}}
	var taken []string
	for _, c := range new(head).admit(e.seal()).Commands {
		taken = append(taken, string(c.Payload))
	}
	if want := []string{"first", "second", "third"}; !slices.Equal(taken, want) {
		t.Errorf("took %q, want %q", taken, want)
	}
}

func TestRulesNeverLeaveAMemberBehind(t *testing.T) {
	raise := command{Kind: raiseCommand, Counter: 1}
	var h head
	h.admit((&entry{Commands: []command{joining(1, 0, 1), joining(2, 0, 0), raise}}).seal())
	if h.Rules != 0 {
		t.Error("the rules rose although an old release had just joined")
	}
	h.admit((&entry{Commands: []command{{Kind: leaveCommand, Proposer: 2}, raise, joining(3, 0, 0)}}).seal())
	if h.Rules != 1 || len(h.Members) != 1 {
		t.Errorf("rules %d with members %v, want 1 with the first alone", h.Rules, h.Members)
	}
}

func TestTimeNeverGoesBack(t *testing.T) {
	h := head{Time: 100}
	if d := h.admit((&entry{Time: 99}).seal()); d.Time != 100 {
		t.Errorf("time went from 100 to %d", d.Time)
	}
}
