package group

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	consumerProtocolType = "consumer"
	consumerSession      = 45 * time.Second
	// Members are asked to call more often while they have partitions to give up
	// or to wait for, since each hand-over takes a heartbeat of both sides.
	stableInterval      = 2 * time.Second
	reconcilingInterval = 200 * time.Millisecond
	maxRegexSize        = 4096

	joinEpoch        = 0
	leaveEpoch       = -1
	staticLeaveEpoch = -2 // it means to come back, and its partitions wait for it
)

// refusal is an error code and its explanation.
type refusal struct {
	err *kerr.Error
	why string
}

// consumerHeartbeat serves ConsumerGroupHeartbeat, which is the whole of the
// consumer protocol: joining, subscribing, acknowledging and leaving.
func (g *Group) consumerHeartbeat(r Request, req *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	var owned partitions // nil if the member does not say
	if req.Topics != nil {
		owned = partitions{}
		for _, t := range req.Topics {
			owned = appendPartitions(owned, t.TopicID, t.Partitions)
		}
		slices.SortFunc(owned, partition.compare)
	}
	pattern, refused := checkHeartbeat(req)
	var m *member
	if refused == nil {
		refused = g.checkRoom(r, req)
	}
	if refused == nil && req.MemberEpoch == joinEpoch {
		m, refused = g.enrol(req)
	} else if refused == nil {
		m, refused = g.recognise(req, owned, r.Repeated)
	}
	if refused != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: refused.err.Code, ErrorMessage: &refused.why}
	}
	if m.lastHeard = g.Now; req.MemberEpoch < 0 {
		g.depart(m, req)
		return &kmsg.ConsumerGroupHeartbeatResponse{MemberID: &req.MemberID, MemberEpoch: req.MemberEpoch}
	}

	g.subscribe(m, r, req, pattern)
	g.retarget()
	before := m.Assigned
	g.reconcile(m, owned)

	reply := &kmsg.ConsumerGroupHeartbeatResponse{MemberID: new(m.ID), MemberEpoch: m.Epoch, HeartbeatIntervalMillis: int32(stableInterval.Milliseconds())}
	if !g.reconciled(m) {
		reply.HeartbeatIntervalMillis = int32(reconcilingInterval.Milliseconds())
	}
	// A client that is in doubt sends every field.
	inDoubt := req.RebalanceTimeoutMillis != -1 && (req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil) && req.Topics != nil
	if inDoubt || r.Repeated || !slices.Equal(before, m.Assigned) {
		reply.Assignment = new(kmsg.ConsumerGroupHeartbeatResponseAssignment)
		for topic, numbers := range m.Assigned.byTopic() {
			reply.Assignment.Topics = append(reply.Assignment.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topic, Partitions: numbers})
		}
	}
	return reply
}

func checkHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) (*regexp.Regexp, *refusal) {
	isBlank := func(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }
	size, joining := (&member{Topics: req.SubscribedTopicNames}).size(), req.MemberEpoch == joinEpoch
	for _, rule := range []struct {
		broken bool
		why    string
	}{
		{isBlank(&req.MemberID) && (req.Version >= 1 || !joining), "the member id is empty"},
		{isBlank(req.InstanceID) || isBlank(req.RackID), "the instance id or the rack is empty"},
		{len(req.MemberID) > maxIDSize || len(value(req.InstanceID)) > maxIDSize || len(value(req.RackID)) > maxIDSize, "an id is over 255 bytes"},
		{size > maxMemberBytes || len(value(req.SubscribedTopicRegex)) > maxRegexSize, "the subscription is over 400 KiB, or its expression over 4 KiB"},
		{joining && req.RebalanceTimeoutMillis == -1, "a member that joins must give its rebalance timeout"},
		{joining && (req.Topics == nil || len(req.Topics) > 0), "a member that joins must own an empty list of partitions"},
		{joining && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil, "a member that joins must subscribe"},
		{req.MemberEpoch == staticLeaveEpoch && req.InstanceID == nil, "only a static member can leave for a while"},
		{req.MemberEpoch < staticLeaveEpoch, "the member epoch is invalid"},
	} {
		if rule.broken {
			return nil, &refusal{kerr.InvalidRequest, rule.why}
		}
	}
	if req.ServerAssignor != nil && !slices.Contains(assignorNames, *req.ServerAssignor) {
		return nil, &refusal{kerr.UnsupportedAssignor, "the assignors are " + strings.Join(assignorNames, " and ")}
	}
	pattern, err := compile(value(req.SubscribedTopicRegex))
	if err != nil {
		return nil, &refusal{kerr.InvalidRegularExpression, err.Error()}
	}
	return pattern, nil
}

// checkRoom refuses a heartbeat that would make the group too large.
func (g *Group) checkRoom(r Request, req *kmsg.ConsumerGroupHeartbeatRequest) *refusal {
	m := cmp.Or(g.members[req.MemberID], g.instances[value(req.InstanceID)])
	subscribes := req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil
	said := member{ClientID: r.ClientID, Topics: req.SubscribedTopicNames, Regex: value(req.SubscribedTopicRegex)}
	if subscribes && req.MemberEpoch >= joinEpoch && !g.hasRoom(m, said.size()) {
		return &refusal{kerr.GroupMaxSizeReached, "a group has at most 10,000 members and 16 MiB of subscriptions"}
	}
	return nil
}

// compile gives a pattern that matches whole names, or nil for no expression.
func compile(expression string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(expression); err != nil || expression == "" {
		return nil, err
	}
	return regexp.Compile("^(?:" + expression + ")$")
}

// enrol gives the member for a join: new, known, or a static member come back.
func (g *Group) enrol(req *kmsg.ConsumerGroupHeartbeatRequest) (*member, *refusal) {
	id, instance := req.MemberID, value(req.InstanceID)
	if id == "" {
		id = g.NewID()
	}
	m := cmp.Or(g.members[id], g.instances[instance])
	switch {
	case m == nil:
	case m.Instance != instance:
		return nil, &refusal{kerr.FencedInstanceID, "the member joined with another instance id"}
	case m.ID != id && m.Epoch != staticLeaveEpoch && !m.speaksClassic():
		return nil, &refusal{kerr.UnreleasedInstanceID, "the instance id is in use by member " + m.ID}
	}
	if refused := g.upgrade(); refused != nil {
		return nil, refused
	}
	if m == nil {
		m = &member{ID: id, Instance: instance}
		g.add(m)
	} else if m.ID != id {
		g.rename(m, id)
	}
	// A join says everything, so nothing is kept of what an earlier process said.
	m.Topics, m.Regex, m.pattern, m.Assignor, m.Rack = nil, "", nil, "", ""
	m.Protocols, m.SessionTimeout, m.deadline = nil, consumerSession, time.Time{}
	m.Epoch, m.PreviousEpoch, m.LeastEpoch = joinEpoch, joinEpoch, g.Epoch
	g.changed(m)
	g.stale = true
	return m, nil
}

// recognise gives the member that a heartbeat is from, if its epoch is good.
func (g *Group) recognise(req *kmsg.ConsumerGroupHeartbeatRequest, owned partitions, repeated bool) (*member, *refusal) {
	if !g.MemberEpochs {
		return nil, &refusal{kerr.GroupIDNotFound, "there is no such group of the consumer protocol"}
	}
	m := g.members[req.MemberID]
	if req.InstanceID != nil {
		if m = g.instances[*req.InstanceID]; m != nil && m.ID != req.MemberID {
			return nil, &refusal{kerr.FencedInstanceID, "the instance id has passed to member " + m.ID}
		}
	}
	if m == nil || m.speaksClassic() {
		return nil, &refusal{kerr.UnknownMemberID, "the group has no such member"}
	}
	// A member that missed the reply with its new epoch may go on, if it holds
	// nothing that has been taken from it.
	_, excess := owned.split(m.Assigned)
	missedReply := req.MemberEpoch == m.PreviousEpoch && m.Epoch > 0 && len(excess) == 0 && (owned != nil || repeated)
	if req.MemberEpoch >= 0 && req.MemberEpoch != m.Epoch && !missedReply {
		return nil, &refusal{kerr.FencedMemberEpoch, "the member must give up its partitions and join again"}
	}
	return m, nil
}

func (g *Group) depart(m *member, req *kmsg.ConsumerGroupHeartbeatRequest) {
	if req.MemberEpoch == leaveEpoch {
		g.remove(m)
		g.membersLeft()
		return
	}
	g.own(nil, m.Revoking)
	m.Epoch, m.Revoking, m.deadline = staticLeaveEpoch, nil, time.Time{}
	g.changed(m)
}

// subscribe takes the fields that a heartbeat sets; the others are unchanged.
func (g *Group) subscribe(m *member, r Request, req *kmsg.ConsumerGroupHeartbeatRequest, pattern *regexp.Regexp) {
	before := *m
	if req.MemberEpoch == joinEpoch {
		m.ClientID, m.Host = r.ClientID, r.Host
	}
	m.Subject = r.Subject
	m.Rack, m.Assignor = cmp.Or(value(req.RackID), m.Rack), cmp.Or(value(req.ServerAssignor), m.Assignor)
	if req.RebalanceTimeoutMillis >= 0 {
		m.RebalanceTimeout = millis(req.RebalanceTimeoutMillis)
	}
	if req.SubscribedTopicNames != nil {
		m.Topics = topicSet(req.SubscribedTopicNames)
	}
	if req.SubscribedTopicRegex != nil {
		m.Regex, m.pattern = *req.SubscribedTopicRegex, pattern
	}
	if !slices.Equal(m.Topics, before.Topics) || m.Regex != before.Regex || m.Assignor != before.Assignor || m.RebalanceTimeout != before.RebalanceTimeout ||
		m.Subject != before.Subject {
		g.changed(m)
		g.stale = true
	}
}

func topicSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
