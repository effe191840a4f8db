package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A group moves between the protocols while it runs. It is of the consumer
// protocol for as long as one member speaks that; classic clients are guests
// meanwhile, whose joins and syncs are answered from the coordinator's assignment.

// subscriptionOf reads what a classic consumer subscribes to and owns.
func subscriptionOf(m *member) (*kmsg.ConsumerMemberMetadata, bool) {
	subscription := new(kmsg.ConsumerMemberMetadata)
	return subscription, m.speaksClassic() && subscription.ReadFrom(m.Protocols[0].Metadata) == nil
}

// upgrade turns a classic group into one of the consumer protocol, in which each
// member owns what it was last assigned.
func (g *Group) upgrade() *refusal {
	if g.MemberEpochs {
		return nil
	}
	members := g.sorted()
	subscriptions, assigned := make([]*kmsg.ConsumerMemberMetadata, len(members)), make([]partitions, len(members))
	for i, m := range members {
		var subscribes, holds bool
		subscriptions[i], subscribes = subscriptionOf(m)
		if assigned[i], holds = g.assignedTo(m); g.ProtocolType != consumerProtocolType || !subscribes || !holds {
			return &refusal{kerr.GroupIDNotFound, "the group's classic members are not plain consumers, so it cannot change protocol while they run"}
		}
	}

	g.MemberEpochs, g.ProtocolType, g.Leader, g.Fingerprint = true, consumerProtocolType, "", 0
	g.phase, g.gatherEnds, g.stale = settled, time.Time{}, true
	for i, m := range members {
		if m.joining != 0 {
			m.lastHeard = g.Now
		}
		g.dismiss(m, kerr.RebalanceInProgress)
		m.Topics, m.deadline = topicSet(subscriptions[i].Topics), time.Time{}
		m.Epoch, m.PreviousEpoch, m.LeastEpoch = g.Epoch, g.Epoch, g.Epoch
		m.Assigned = g.claim(m, assigned[i])
		g.changed(m)
	}
	// A cooperative member may still hold what it had at its join: to keep, if it
	// has had no assignment since, and otherwise to give up.
	for i, m := range members {
		if held := g.claim(m, g.ownedBy(subscriptions[i])); len(m.Assignment) == 0 {
			m.Assigned = held
		} else {
			m.Revoking = held
		}
		m.Target, m.Assignment = m.Assigned, nil
	}
	return nil
}

// assignedTo reads a classic member's assignment, and reports whether it is only partitions.
func (g *Group) assignedTo(m *member) (partitions, bool) {
	var assignment kmsg.ConsumerMemberAssignment
	if len(m.Assignment) > 0 && assignment.ReadFrom(m.Assignment) != nil {
		return nil, false
	}
	var assigned partitions
	for _, t := range assignment.Topics {
		assigned = g.appendNamed(assigned, t.Topic, t.Partitions)
	}
	return setOf(assigned), len(assignment.UserData) == 0
}

// downgrade turns the group back into a classic one if only guests are left, and
// reports whether it did.
func (g *Group) downgrade() bool {
	for _, m := range g.members {
		if !m.speaksClassic() {
			return false
		}
	}
	if len(g.members) == 0 {
		return false
	}
	for _, m := range g.members {
		m.Assignment = g.classicAssignment(m)
		m.Topics, m.Assigned, m.Revoking, m.Target = nil, nil, nil, nil
		g.changed(m)
	}
	clear(g.owners)
	g.MemberEpochs, g.Protocol = false, g.vote()
	g.prepareRebalance()
	return true
}

// joinAsGuest answers a classic client's join at once, with its own epoch for a
// generation and no leader.
func (g *Group) joinAsGuest(m *member) kmsg.Response {
	subscription, _ := subscriptionOf(m) // checked on admission
	m.Topics, m.Rack = topicSet(subscription.Topics), value(subscription.Rack)
	m.Regex, m.pattern, m.Assignor = "", nil, ""
	if m.Epoch == staticLeaveEpoch {
		m.Epoch = joinEpoch
	}
	g.changed(m)
	g.stale = true
	g.retarget()
	g.reconcile(m, append(partitions{}, g.ownedBy(subscription)...))
	m.deadline = g.Now.Add(m.RebalanceTimeout)
	return &kmsg.JoinGroupResponse{Generation: m.Epoch, ProtocolType: new(g.ProtocolType), Protocol: new(g.protocolOf(m)), MemberID: m.ID}
}

// mustRejoin reports whether a join would get a guest further, and if so gives it
// its time to make one.
func (g *Group) mustRejoin(m *member) bool {
	_, awaited := m.Target.split(m.Assigned)
	if m.Epoch == g.Epoch && len(m.Revoking) == 0 && (len(awaited) == 0 || len(g.free(m.Target)) < len(awaited)) {
		return false
	}
	if m.deadline.IsZero() {
		m.deadline = g.Now.Add(m.RebalanceTimeout)
	}
	return true
}

func (g *Group) ownedBy(subscription *kmsg.ConsumerMemberMetadata) partitions {
	var owned partitions
	for _, t := range subscription.OwnedPartitions {
		owned = g.appendNamed(owned, t.Topic, t.Partitions)
	}
	return setOf(owned)
}

// appendNamed leaves out partitions that do not exist.
func (g *Group) appendNamed(to partitions, name string, numbers []int32) partitions {
	if t := g.Catalog.Topic(name); t != nil {
		to = appendPartitions(to, t.UUID, slices.DeleteFunc(numbers, func(n int32) bool { return n < 0 || n >= t.Partitions }))
	}
	return to
}

// classicAssignment spells a member's partitions as a classic leader would.
func (g *Group) classicAssignment(m *member) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	for uuid, numbers := range m.Assigned.byTopic() {
		if t := g.Catalog.TopicByUUID(uuid); t != nil {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Name, Partitions: numbers})
		}
	}
	return assignment.AppendTo(nil)
}
