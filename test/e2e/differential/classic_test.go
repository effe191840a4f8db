//go:build e2e

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// member is a client of the classic protocol.
type member struct {
	*script
	label, group, id string
	instance         *string
	generation       int32
	protocols        []string
	protocol         *string // the group's choice
	topic            topic
	share            []int32 // what a leader assigns to it
}

func (s *script) member(label, group string, t topic) *member {
	return &member{script: s, label: label, group: group, topic: t, protocols: []string{"range"}, protocol: new("range")}
}

// but gives a copy of the member that has something wrong.
func (m member) but(change func(*member)) *member {
	change(&m)
	return &m
}

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, ProtocolType: "consumer",
		SessionTimeoutMillis: 120_000, RebalanceTimeoutMillis: 120_000,
	}
	for _, name := range m.protocols {
		metadata := kmsg.ConsumerMemberMetadata{Topics: []string{m.topic.name}, UserData: []byte(m.label + name)}
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: metadata.AppendTo(nil)})
	}
	return req
}

func (m *member) joined(answer kmsg.Response) (code int16) {
	resp := answer.(*kmsg.JoinGroupResponse)
	if resp.MemberID != "" {
		m.id = resp.MemberID
		m.alias(m.id, m.label)
	}
	if resp.ErrorCode == 0 {
		m.generation, m.protocol = resp.Generation, resp.Protocol
	}
	return resp.ErrorCode
}

// join is for a join that does not wait for others.
func (m *member) join() {
	if m.joined(m.ask(m.joinRequest())) == kerr.MemberIDRequired.Code {
		m.joined(m.ask(m.joinRequest()))
	}
}

// beginJoin returns once the join has started a rebalance.
func (m *member) beginJoin() (finish func()) {
	if m.id == "" && m.instance == nil {
		m.joined(m.ask(m.joinRequest()))
	}
	answer := m.begin(m.joinRequest())
	m.await("a rebalance", func() bool { return m.describeGroup(m.group).State == "PreparingRebalance" })
	return func() { m.joined(answer()) }
}

func (m *member) syncRequest(assignees ...*member) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, ProtocolType: new("consumer"), Protocol: m.protocol,
	}
	for _, a := range assignees {
		assigned := kmsg.ConsumerMemberAssignment{Version: 3, Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: m.topic.name, Partitions: a.share}}}
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: a.id, MemberAssignment: assigned.AppendTo(nil)})
	}
	return req
}

func (m *member) sync(assignees ...*member) { m.ask(m.syncRequest(assignees...)) }

func (m *member) heartbeat() {
	m.ask(&kmsg.HeartbeatRequest{Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance})
}

func (m *member) commit() {
	req := commitRequest(m.group, m.topic, 0, int64(len(m.steps)))
	req.MemberID, req.InstanceID, req.Generation = m.id, m.instance, m.generation
	m.commitOffsets(req)
}

func (m *member) leave() {
	m.ask(&kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}})
}

// tryAll makes the requests that a member may make between joins, and that never wait for a stable group.
func (m *member) tryAll() {
	m.heartbeat()
	m.commit()
	m.sync()
}

func refusedJoins(s *script) {
	t := s.create("t", 1)
	m := s.member("a", s.group("g"), t)
	type request = kmsg.JoinGroupRequest
	join := func(name string, change func(*request)) {
		s.step("%s", name)
		req := s.member("stranger", m.group, t).joinRequest()
		change(req)
		s.member("stranger", m.group, t).joined(s.ask(req))
	}
	join("empty group id", func(r *request) { r.Group = "" })
	join("session too short", func(r *request) { r.SessionTimeoutMillis = 5999 })
	join("session too long", func(r *request) { r.SessionTimeoutMillis = 1_800_001 })
	join("no protocols", func(r *request) { r.Group, r.Protocols = s.name("h"), nil })
	join("no protocol type", func(r *request) { r.Group, r.ProtocolType = s.name("i"), "" })
	join("member of an unknown group", func(r *request) { r.MemberID = "nobody" })
	s.step("requests to an unknown group")
	m.but(func(m *member) { m.id, m.generation = "nobody", 1 }).tryAll()
	s.step("leaving an unknown group")
	m.but(func(m *member) { m.id = "nobody" }).leave()
	s.step("requests with an empty group id")
	nameless := m.but(func(m *member) { m.id, m.group = "nobody", "" })
	nameless.heartbeat()
	nameless.sync()
	nameless.leave()

	s.step("set-up")
	m.join()
	m.sync(m)
	join("unknown member", func(r *request) { r.MemberID = "nobody" })
	join("other protocol type", func(r *request) { r.ProtocolType = "connect" })
	join("no protocol in common", func(r *request) { r.Protocols[0].Name = "sticky" })

	for version := range s.eachVersion(kmsg.JoinGroup) {
		s.member("a", s.name(fmt.Sprint("v", version)), t).join()
	}
	for _, key := range []kmsg.Key{kmsg.SyncGroup, kmsg.Heartbeat, kmsg.DescribeGroups} {
		for range s.eachVersion(key) {
			m.tryAll()
			s.describeGroup(m.group)
		}
	}
	for range s.eachVersion(kmsg.LeaveGroup) {
		m.leave()
		m.leave()
		m.id = ""
		m.join()
	}
}

func classicGroup(s *script) {
	t, other, g := s.create("t", 2), s.create("other", 1), s.group("g")
	a, b := s.member("a", g, t), s.member("b", g, t)
	a.protocols, b.protocols = []string{"range", "sticky"}, []string{"roundrobin", "sticky"}
	a.share, b.share = []int32{0}, []int32{1}
	s.step("first join")
	a.join()
	s.step("before the sync")
	a.heartbeat()
	a.commit()
	s.describeGroup(g)
	s.step("sync with another protocol")
	wrong := a.syncRequest(a)
	wrong.Protocol = new("sticky")
	s.ask(wrong)
	s.step("stable")
	a.sync(a)
	a.tryAll()
	s.describeGroup(g)
	s.step("sync with no protocol")
	wrong.Protocol = nil
	s.ask(wrong)
	s.step("wrong generation")
	a.but(func(m *member) { m.generation-- }).tryAll()
	a.but(func(m *member) { m.generation += 2 }).tryAll()
	s.step("next generation")
	a.but(func(m *member) { m.generation++ }).tryAll()
	s.step("authorized operations")
	s.ask(&kmsg.DescribeGroupsRequest{Groups: []string{g, s.name("unknown")}, IncludeAuthorizedOperations: true})
	s.step("unknown member")
	a.but(func(m *member) { m.id = "nobody" }).tryAll()
	s.step("commit from outside")
	s.commitOffsets(commitRequest(g, t, 0, 1))
	s.step("deleting what is in use")
	s.deleteGroups(g)
	s.deleteOffset(g, t, 0)
	s.deleteOffset(g, other, 0)

	s.step("second member")
	finish := b.beginJoin()
	a.tryAll()
	a.join()
	finish()
	s.step("follower syncs first")
	synced := s.begin(b.syncRequest())
	a.sync(a, b)
	synced()
	s.describeGroup(g)
	for range s.eachVersion(kmsg.ListGroups) {
		s.listGroups(new(kmsg.ListGroupsRequest))
	}
	s.step("list with filters")
	s.listGroups(&kmsg.ListGroupsRequest{StatesFilter: []string{"stable"}, TypesFilter: []string{"CLASSIC"}})
	s.listGroups(&kmsg.ListGroupsRequest{StatesFilter: []string{"Empty"}})
	s.listGroups(&kmsg.ListGroupsRequest{TypesFilter: []string{"consumer"}})
	classicDepartures(s, a, b)
}

func classicDepartures(s *script, a, b *member) {
	s.step("follower joins again, unchanged")
	b.join()
	a.heartbeat()
	s.step("leader joins again")
	finish := a.beginJoin()
	b.join()
	finish()
	s.step("leader assigns a member nothing")
	a.sync(a)
	b.sync()
	s.step("leader leaves")
	a.leave()
	a.heartbeat()
	b.heartbeat()
	b.join()
	b.sync(b)
	s.step("last member leaves")
	b.leave()
	s.describeGroup(b.group)
	s.fetchOffsets(b.group, nil)
	s.step("join after it was empty")
	a.id = ""
	a.join()
	a.leave()
	s.step("delete")
	s.deleteGroups(a.group)
	s.listGroups(new(kmsg.ListGroupsRequest))
}

func staticMembers(s *script) {
	t, g := s.create("t", 1), s.group("g")
	a, b := s.member("a", g, t), s.member("b", g, t)
	a.instance, b.instance = new("instance a"), new("instance b")
	s.step("join")
	a.join()
	a.sync(a)
	finish := b.beginJoin()
	a.join()
	finish()
	a.sync(a, b)
	s.describeGroup(g)

	restarted := func(m *member) *member { return m.but(func(m *member) { m.id, m.label = "", m.label+" again" }) }
	s.step("follower restarts")
	b2 := restarted(b)
	b2.join()
	b2.tryAll()
	a.heartbeat()
	s.step("its old self is fenced")
	b.tryAll()
	s.ask(b.joinRequest())
	b.leave()
	s.step("leader restarts")
	a2 := restarted(a)
	a2.join()
	a2.tryAll()
	s.step("leader restarts, in v8")
	s.at(kmsg.JoinGroup, 8)
	a3 := restarted(a2)
	a3.join()
	a3.tryAll()
	s.step("unknown instance")
	stranger := a3.but(func(m *member) { m.instance = new("instance c") })
	stranger.tryAll()
	stranger.leave()
	s.step("removed by instance id")
	b2.but(func(m *member) { m.id = "" }).leave()
	b2.heartbeat()
	a3.heartbeat()
	a3.join()
}
