package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// gatherTime is how long a new classic group waits after each arrival for the
// next, so that members started together are assigned once.
const gatherTime = time.Second

// phase is where a classic group stands in a rebalance.
type phase uint8

const (
	settled    phase = iota // stable, or empty
	preparing               // waiting for the members to join
	completing              // waiting for the leader's assignment
)

// classic is the soft state of the classic protocol.
type classic struct {
	phase phase
	// invited holds the ids given to clients that have yet to join with them.
	invited                    map[string]time.Time
	rebalanceBegan, gatherEnds time.Time
	// newInstance means that a static member has an id that is not saved. It must be
	// before the member hears it, or the next coordinator would fence it, fatally.
	newInstance bool
}

func (g *Group) prepareRebalance() {
	if g.phase != preparing {
		g.phase, g.rebalanceBegan = preparing, g.Now
		for _, m := range g.sorted() {
			g.failSync(m, kerr.RebalanceInProgress)
			m.deadline = time.Time{}
		}
	}
	g.tryCompleteJoin()
}

// tryCompleteJoin starts the next generation once every member has joined, or
// has had its time.
func (g *Group) tryCompleteJoin() {
	if g.phase != preparing {
		return
	}
	var patience time.Duration
	joined := 0
	for _, m := range g.members {
		if patience = max(patience, m.RebalanceTimeout); m.joining != 0 {
			joined++
		}
	}
	late := g.Now.Sub(g.rebalanceBegan) >= patience
	if !late && (joined < len(g.members) || len(g.invited) > 0 || g.Now.Before(g.gatherEnds)) {
		return
	}
	// A static member keeps its partitions until its session ends.
	for _, m := range g.sorted() {
		if m.joining == 0 && m.Instance == "" {
			g.remove(m)
		}
	}
	switch {
	case len(g.members) == 0:
		g.Epoch++
		g.phase, g.Protocol, g.Leader, g.dirty = settled, "", "", true
	case joined == 0:
		g.rebalanceBegan = g.Now
	default:
		g.completeJoin()
	}
}

func (g *Group) completeJoin() {
	members := g.sorted()
	if leader := g.members[g.Leader]; leader == nil || leader.joining == 0 {
		g.Leader = members[slices.IndexFunc(members, func(m *member) bool { return m.joining != 0 })].ID
	}
	g.Epoch++
	g.phase, g.Protocol, g.gatherEnds = completing, g.vote(), time.Time{}
	g.dirty = g.dirty || g.newInstance
	for _, m := range members {
		m.Assignment = nil
		if g.touch(m); m.joining != 0 {
			g.reply(m.joining, g.joined(m))
			m.joining, m.lastHeard, m.deadline = 0, g.Now, g.Now.Add(m.RebalanceTimeout)
		}
	}
}

// joined is the answer to a member's join, in the present generation.
func (g *Group) joined(m *member) *kmsg.JoinGroupResponse {
	reply := &kmsg.JoinGroupResponse{
		Generation: g.Epoch, ProtocolType: new(g.ProtocolType), Protocol: new(g.Protocol), LeaderID: g.Leader, MemberID: m.ID,
	}
	if m.ID == g.Leader {
		for _, other := range g.sorted() {
			metadata, _ := other.metadata(g.Protocol)
			reply.Members = append(reply.Members, kmsg.JoinGroupResponseMember{MemberID: other.ID, InstanceID: optional(other.Instance), ProtocolMetadata: metadata})
		}
	}
	return reply
}

// allSupport reports whether every classic client but one supports a protocol.
func (g *Group) allSupport(name string, but *member) bool {
	for _, m := range g.members {
		if _, supported := m.metadata(name); !supported && m != but && m.speaksClassic() {
			return false
		}
	}
	return true
}

// vote picks, of the protocols that all support, the one that most like best.
func (g *Group) vote() string {
	members := g.sorted()
	var candidates []string
	for _, p := range members[0].Protocols {
		if g.allSupport(p.Name, nil) {
			candidates = append(candidates, p.Name)
		}
	}
	votes := map[string]int{}
	for _, m := range members {
		if i := slices.IndexFunc(m.Protocols, func(p protocol) bool { return slices.Contains(candidates, p.Name) }); i >= 0 {
			votes[m.Protocols[i].Name]++
		}
	}
	return mostVoted(candidates, votes)
}

// mostVoted gives a tie to the earlier candidate.
func mostVoted(candidates []string, votes map[string]int) (winner string) {
	for i, name := range candidates {
		if i == 0 || votes[name] > votes[winner] {
			winner = name
		}
	}
	return winner
}

// dismiss fails the request that a member has waiting, if any.
func (g *Group) dismiss(m *member, why *kerr.Error) {
	g.reply(m.joining, refuseJoin(m.ID, why))
	m.joining = 0
	g.failSync(m, why)
}

func (g *Group) failSync(m *member, why *kerr.Error) {
	if m.syncing != 0 {
		g.reply(m.syncing, &kmsg.SyncGroupResponse{ErrorCode: why.Code})
		m.syncing, m.lastHeard = 0, g.Now
	}
}

// current gives the member that a request speaks for, if it is of its generation.
func (g *Group) current(id string, instance *string, generation int32) (*member, *kerr.Error) {
	m, err := g.find(id, instance)
	if err != nil {
		return nil, err
	}
	if g.MemberEpochs && generation != m.Epoch || !g.MemberEpochs && generation != g.Epoch {
		return nil, kerr.IllegalGeneration
	}
	m.lastHeard = g.Now
	return m, nil
}

func (g *Group) heartbeat(req *kmsg.HeartbeatRequest) *kerr.Error {
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	if err == nil && (g.phase == preparing || g.MemberEpochs && g.mustRejoin(m)) {
		return kerr.RebalanceInProgress
	}
	return err
}

func (g *Group) sync(r Request, req *kmsg.SyncGroupRequest) kmsg.Response {
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
	case req.ProtocolType != nil && *req.ProtocolType != g.ProtocolType, req.Protocol != nil && !g.mayUse(m, *req.Protocol):
		err = kerr.InconsistentGroupProtocol
	case g.phase == preparing:
		err = kerr.RebalanceInProgress
	case slices.ContainsFunc(req.GroupAssignment, func(a kmsg.SyncGroupRequestGroupAssignment) bool { return len(a.MemberAssignment) > maxMemberBytes }):
		err = kerr.InvalidRequest
	}
	if err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: err.Code}
	}
	m.deadline = time.Time{}
	if g.phase == settled {
		reply := g.synced(m)
		reply.Protocol = cmp.Or(req.Protocol, reply.Protocol)
		return reply
	}
	g.failSync(m, kerr.RebalanceInProgress)
	if m.syncing = r.Ticket; m.ID == g.Leader {
		g.settle(req.GroupAssignment)
	}
	return nil
}

// mayUse reports whether a member can have been told a protocol at its join. The
// group may have changed its kind since, and clients take a mismatch for fatal.
func (g *Group) mayUse(m *member, name string) bool {
	_, supported := m.metadata(name)
	return supported && (name == g.Protocol || g.MemberEpochs || g.phase == preparing)
}

// settle takes the leader's assignment. Saving it is what makes the generation.
func (g *Group) settle(assignments []kmsg.SyncGroupRequestGroupAssignment) {
	for _, a := range assignments {
		if m := g.members[a.MemberID]; m != nil {
			m.Assignment = a.MemberAssignment
		}
	}
	g.phase, g.dirty = settled, true
	for _, m := range g.sorted() {
		if g.touch(m); m.syncing != 0 {
			g.reply(m.syncing, g.synced(m))
			m.syncing, m.lastHeard = 0, g.Now
		}
	}
}

func (g *Group) synced(m *member) *kmsg.SyncGroupResponse {
	assignment := m.Assignment
	if g.MemberEpochs {
		assignment = g.classicAssignment(m)
	}
	return &kmsg.SyncGroupResponse{ProtocolType: new(g.ProtocolType), Protocol: new(g.protocolOf(m)), MemberAssignment: assignment}
}

// protocolOf is the protocol that a classic client was told.
func (g *Group) protocolOf(m *member) string {
	if g.MemberEpochs {
		return m.Protocols[0].Name
	}
	return g.Protocol
}

func (g *Group) leave(req *kmsg.LeaveGroupRequest) kmsg.Response {
	reply, left := new(kmsg.LeaveGroupResponse), false
	leaving := req.Members
	if req.Version < 3 {
		leaving = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	for _, who := range leaving {
		// An administrator names a static member by its instance alone.
		m, err := g.members[who.MemberID], kerr.UnknownMemberID
		if value(who.InstanceID) != "" {
			if m = g.instances[*who.InstanceID]; m != nil && who.MemberID != "" && who.MemberID != m.ID {
				m, err = nil, kerr.FencedInstanceID
			}
		}
		if _, invited := g.invited[who.MemberID]; invited {
			delete(g.invited, who.MemberID)
			err = nil
		} else if m != nil {
			g.remove(m)
			left, err = true, nil
		}
		reply.Members = append(reply.Members, kmsg.LeaveGroupResponseMember{MemberID: who.MemberID, InstanceID: who.InstanceID, ErrorCode: code(err)})
	}
	if req.Version < 3 {
		reply.ErrorCode = reply.Members[0].ErrorCode
	}
	if left {
		g.membersLeft()
	}
	return reply
}
