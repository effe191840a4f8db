package group

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	minSessionTimeout = 6 * time.Second
	maxSessionTimeout = 30 * time.Minute
	// maxMemberBytes bounds a member's subscription, and its assignment.
	maxMemberBytes = 400 << 10
	maxIDSize      = 255
)

func refuseJoin(id string, why *kerr.Error) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{ErrorCode: why.Code, Generation: -1, MemberID: id}
}

// join serves JoinGroup. It gives nil if the answer must wait for the others.
func (g *Group) join(r Request, req *kmsg.JoinGroupRequest) kmsg.Response {
	applicant := applicantOf(r, req)
	m, err := g.admit(applicant, req)
	if err != nil {
		return refuseJoin(req.MemberID, err)
	}
	if len(g.members) == 0 {
		g.MemberEpochs, g.ProtocolType = false, req.ProtocolType
	}

	var formerID string
	switch prefix := strings.ToValidUTF8(r.ClientID[:min(len(r.ClientID), maxIDSize)], ""); {
	case req.MemberID != "":
		delete(g.invited, req.MemberID)
	case applicant.Instance != "":
		g.newInstance = true
		if applicant.ID = applicant.Instance + "-" + g.NewID(); m != nil {
			formerID = m.ID
			g.rename(m, applicant.ID)
		}
	case req.Version >= 4:
		// A client that never hears this reply leaves no member behind.
		id := prefix + "-" + g.NewID()
		g.invited[id] = g.Now.Add(applicant.SessionTimeout)
		return refuseJoin(id, kerr.MemberIDRequired)
	default:
		applicant.ID = prefix + "-" + g.NewID()
	}

	isNew := m == nil
	if isNew {
		m = applicant
		g.add(m)
	}
	changed := isNew || !sameProtocols(m.Protocols, applicant.Protocols)
	m.ClientID, m.Host, m.Subject, m.Protocols, m.lastHeard = r.ClientID, r.Host, r.Subject, applicant.Protocols, g.Now
	m.SessionTimeout, m.RebalanceTimeout = applicant.SessionTimeout, applicant.RebalanceTimeout
	// A static member's new process may have replaced the last of the consumer protocol.
	if g.MemberEpochs && !g.downgrade() {
		return g.joinAsGuest(m)
	}
	if reply := g.joinWithoutRebalance(m, formerID, changed, req.Version); reply != nil {
		return reply
	}
	if isNew && (len(g.members) == 1 || g.Now.Before(g.gatherEnds)) {
		g.gatherEnds = g.Now.Add(gatherTime)
	}
	g.dismiss(m, kerr.RebalanceInProgress)
	m.joining = r.Ticket
	g.prepareRebalance()
	return nil
}

func applicantOf(r Request, req *kmsg.JoinGroupRequest) *member {
	m := &member{ID: req.MemberID, Instance: value(req.InstanceID), ClientID: r.ClientID, SessionTimeout: millis(req.SessionTimeoutMillis)}
	if m.RebalanceTimeout = millis(req.RebalanceTimeoutMillis); r.Body.GetVersion() == 0 || m.RebalanceTimeout < 0 {
		m.RebalanceTimeout = m.SessionTimeout
	}
	for _, p := range req.Protocols {
		m.Protocols = append(m.Protocols, protocol{p.Name, p.Metadata})
	}
	return m
}

// admit checks a join, and gives the member whose place it takes, if any.
func (g *Group) admit(applicant *member, req *kmsg.JoinGroupRequest) (m *member, err *kerr.Error) {
	if applicant.SessionTimeout < minSessionTimeout || applicant.SessionTimeout > maxSessionTimeout {
		return nil, kerr.InvalidSessionTimeout
	}
	if applicant.size() > maxMemberBytes || len(applicant.Instance) > maxIDSize {
		return nil, kerr.InvalidRequest
	}

	_, invited := g.invited[req.MemberID]
	switch {
	case req.MemberID == "":
		m = g.instances[applicant.Instance]
	case !invited || applicant.Instance != "":
		if m, err = g.find(req.MemberID, req.InstanceID); err != nil {
			return nil, err
		}
	}
	if m == nil && !invited && len(g.members)+len(g.invited) >= maxMembers || !g.hasRoom(m, applicant.size()) {
		return nil, kerr.GroupMaxSizeReached
	}

	compatible := req.ProtocolType != "" && (len(g.members) == 0 || req.ProtocolType == g.ProtocolType) &&
		slices.ContainsFunc(applicant.Protocols, func(p protocol) bool { return g.allSupport(p.Name, m) })
	if compatible && g.MemberEpochs && len(g.members) > 0 {
		_, compatible = subscriptionOf(applicant)
	}
	if !compatible {
		return nil, kerr.InconsistentGroupProtocol
	}
	return m, nil
}

// joinWithoutRebalance answers a join that changes nothing for the others: that
// of a member that missed its reply, or of a static member's new process.
func (g *Group) joinWithoutRebalance(m *member, formerID string, changed bool, version int16) *kmsg.JoinGroupResponse {
	if formerID == "" {
		// The leader joins a stable group to ask for a rebalance.
		if changed || g.phase == preparing || g.phase == settled && m.ID == g.Leader {
			return nil
		}
		return g.joined(m)
	}
	if g.Leader == formerID {
		g.Leader = m.ID
	}
	if g.phase != settled || g.vote() != g.Protocol {
		return nil
	}
	g.dirty = true
	reply := g.joined(m)
	if reply.SkipAssignment = m.ID == g.Leader; reply.SkipAssignment && version < 9 {
		// An older client that knew itself the leader would assign afresh.
		reply.LeaderID, reply.Members, reply.SkipAssignment = formerID, nil, false
	}
	return reply
}
