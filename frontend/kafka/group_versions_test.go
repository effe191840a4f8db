package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// seat is a member's place in a group. With a negative epoch it is an outsider's.
type seat struct {
	group, member string
	epoch         int32
}

func outsider(group string) seat { return seat{group: group, epoch: -1} }

func joinRequest(v int16, group, member string, in topic) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{in.name}}
	return &kmsg.JoinGroupRequest{
		Version: v, Group: group, MemberID: member, SessionTimeoutMillis: 30_000, RebalanceTimeoutMillis: 60_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

// joinAlone joins an empty classic group, without yet syncing.
func (c *client) joinAlone(v int16, group string, in topic) seat {
	c.t.Helper()
	resp := c.do(joinRequest(v, group, "", in)).(*kmsg.JoinGroupResponse)
	if v >= 4 {
		hasCode(c.t, resp.ErrorCode, kerr.MemberIDRequired)
		resp = c.do(joinRequest(v, group, resp.MemberID, in)).(*kmsg.JoinGroupResponse)
	}
	hasCode(c.t, resp.ErrorCode, nil)
	equal(c.t, "leader", resp.LeaderID, resp.MemberID)
	equal(c.t, "protocol", *resp.Protocol, "range")
	equal(c.t, "members", len(resp.Members), 1)
	return seat{group, resp.MemberID, resp.Generation}
}

func (c *client) syncAlone(v int16, s seat) {
	c.t.Helper()
	resp := c.do(&kmsg.SyncGroupRequest{Version: v, Group: s.group, MemberID: s.member, Generation: s.epoch,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: s.member, MemberAssignment: []byte("all")}},
	}).(*kmsg.SyncGroupResponse)
	hasCode(c.t, resp.ErrorCode, nil)
	equal(c.t, "assignment", string(resp.MemberAssignment), "all")
}

func (c *client) settleAlone(group string, in topic) seat {
	c.t.Helper()
	s := c.joinAlone(9, group, in)
	c.syncAlone(5, s)
	return s
}

func (c *client) heartbeat(v int16, s seat) int16 {
	return c.do(&kmsg.HeartbeatRequest{Version: v, Group: s.group, MemberID: s.member, Generation: s.epoch}).(*kmsg.HeartbeatResponse).ErrorCode
}

func (c *client) leave(v int16, s seat) {
	c.t.Helper()
	req := &kmsg.LeaveGroupRequest{Version: v, Group: s.group, MemberID: s.member, Members: []kmsg.LeaveGroupRequestMember{{MemberID: s.member}}}
	hasCode(c.t, c.do(req).(*kmsg.LeaveGroupResponse).ErrorCode, nil)
}

// enrolAlone joins an empty group by the consumer protocol.
func (c *client) enrolAlone(v int16, group string, in topic) seat {
	c.t.Helper()
	resp := c.do(&kmsg.ConsumerGroupHeartbeatRequest{
		Version: v, Group: group, MemberID: []string{"", "chosen"}[v], RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: []string{in.name}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}).(*kmsg.ConsumerGroupHeartbeatResponse)
	hasCode(c.t, resp.ErrorCode, nil)
	equal(c.t, "assigned topic", resp.Assignment.Topics[0].TopicID, in.id)
	return seat{group, *resp.MemberID, resp.MemberEpoch}
}

// commitRequest commits the i-th offset for partition i.
func commitRequest(v int16, s seat, in topic, metadata string, offsets ...int64) *kmsg.OffsetCommitRequest {
	t := kmsg.OffsetCommitRequestTopic{Topic: in.name, TopicID: in.id}
	for i, offset := range offsets {
		t.Partitions = append(t.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: int32(i), Offset: offset, LeaderEpoch: 7, Metadata: &metadata})
	}
	return &kmsg.OffsetCommitRequest{Version: v, Group: s.group, MemberID: s.member, Generation: s.epoch, Topics: []kmsg.OffsetCommitRequestTopic{t}}
}

func commitResults(resp kmsg.Response) []kmsg.OffsetCommitResponseTopicPartition {
	return resp.(*kmsg.OffsetCommitResponse).Topics[0].Partitions
}

func (c *client) commit(s seat, in topic, offset int64) int16 {
	return commitResults(c.do(commitRequest(9, s, in, "note", offset)))[0].ErrorCode
}

// committed gives a group's offset in partition 0. A zero topic asks for all.
func (c *client) committed(v int16, group string, in topic) kmsg.OffsetFetchResponseTopicPartition {
	c.t.Helper()
	req := &kmsg.OffsetFetchRequest{Version: v, Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	if in.name != "" {
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: in.name, Partitions: []int32{0}}}
		req.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: in.name, TopicID: in.id, Partitions: []int32{0}}}
	}
	resp := c.do(req).(*kmsg.OffsetFetchResponse)
	if v < 8 {
		return resp.Topics[0].Partitions[0]
	}
	hasCode(c.t, resp.Groups[0].ErrorCode, nil)
	return kmsg.OffsetFetchResponseTopicPartition(resp.Groups[0].Topics[0].Partitions[0])
}

func (c *client) listGroups(req *kmsg.ListGroupsRequest) (names string) {
	for _, g := range c.do(req).(*kmsg.ListGroupsResponse).Groups {
		names += g.Group + ";"
	}
	return names
}

func checkOffsetCommit(c *client, v int16, in topic) {
	results := commitResults(c.do(commitRequest(v, outsider("g"), in, "note", 2, 2)))
	hasCode(c.t, results[0].ErrorCode, nil)
	hasCode(c.t, results[1].ErrorCode, kerr.UnknownTopicOrPartition)
	got := c.committed(7, "g", in)
	equal(c.t, "offset and metadata", fmt.Sprint(got.Offset, *got.Metadata), "2note")
	equal(c.t, "has the leader epoch", got.LeaderEpoch == 7, v >= 6)

	want := map[bool]*kerr.Error{false: kerr.IllegalGeneration, true: kerr.GroupIDNotFound}[v >= 9]
	if v >= 1 {
		hasCode(c.t, commitResults(c.do(commitRequest(v, seat{"other", "m", 1}, in, "", 2)))[0].ErrorCode, want)
	}
}

func checkOffsetFetch(c *client, v int16, in topic) {
	none := c.committed(v, "g", in)
	hasCode(c.t, none.ErrorCode, nil)
	equal(c.t, "offset of a new group", none.Offset, -1)
	hasCode(c.t, c.commit(outsider("g"), in, 2), nil)
	got := c.committed(v, "g", in)
	equal(c.t, "offset and metadata", fmt.Sprint(got.Offset, *got.Metadata), "2note")
	equal(c.t, "has the leader epoch", got.LeaderEpoch == 7, v >= 5)
	if v >= 2 {
		equal(c.t, "offset among all", c.committed(v, "g", topic{}).Offset, 2)
	}
}

func checkFindCoordinator(c *client, v int16, _ topic) {
	resp := c.do(&kmsg.FindCoordinatorRequest{Version: v, CoordinatorKey: "g", CoordinatorKeys: []string{"g"}}).(*kmsg.FindCoordinatorResponse)
	if v >= 4 {
		resp.ErrorCode, resp.Host, resp.NodeID = resp.Coordinators[0].ErrorCode, resp.Coordinators[0].Host, resp.Coordinators[0].NodeID
	}
	hasCode(c.t, resp.ErrorCode, nil)
	equal(c.t, "coordinator", fmt.Sprint(resp.Host, resp.NodeID), "varve1")
}

func checkJoinGroup(c *client, v int16, in topic) {
	equal(c.t, "generation", c.joinAlone(v, "g", in).epoch, 1)
	hasCode(c.t, c.do(joinRequest(v, "g", "stranger", in)).(*kmsg.JoinGroupResponse).ErrorCode, kerr.UnknownMemberID)
	hasCode(c.t, c.do(joinRequest(v, "", "", in)).(*kmsg.JoinGroupResponse).ErrorCode, kerr.InvalidGroupID)
}

func checkSyncGroup(c *client, v int16, in topic) { c.syncAlone(v, c.joinAlone(9, "g", in)) }

func checkHeartbeat(c *client, v int16, in topic) {
	s := c.settleAlone("g", in)
	hasCode(c.t, c.heartbeat(v, s), nil)
	s.epoch++
	hasCode(c.t, c.heartbeat(v, s), kerr.IllegalGeneration)
}

func checkLeaveGroup(c *client, v int16, in topic) {
	s := c.settleAlone("g", in)
	c.leave(v, s)
	hasCode(c.t, c.heartbeat(4, s), kerr.UnknownMemberID)
}

func checkDescribeGroups(c *client, v int16, in topic) {
	s := c.settleAlone("g", in)
	groups := c.do(&kmsg.DescribeGroupsRequest{Version: v, Groups: []string{"g", "none"}}).(*kmsg.DescribeGroupsResponse).Groups
	m := groups[0].Members[0]
	equal(c.t, "group", [...]string{groups[0].State, groups[0].Protocol, m.MemberID, m.ClientID, string(m.MemberAssignment)}, [...]string{"Stable", "range", s.member, "test", "all"})
	equal(c.t, "state of no group", groups[1].State, "Dead")
	equal(c.t, "no group is an error", groups[1].ErrorCode == kerr.GroupIDNotFound.Code, v >= 6)
}

func checkListGroups(c *client, v int16, in topic) {
	c.settleAlone("classic", in)
	c.enrolAlone(1, "consumer", in)
	hasCode(c.t, c.commit(outsider("idle"), in, 1), nil)
	equal(c.t, "groups", c.listGroups(&kmsg.ListGroupsRequest{Version: v}), "classic;consumer;idle;")
	if v >= 4 {
		equal(c.t, "empty groups", c.listGroups(&kmsg.ListGroupsRequest{Version: v, StatesFilter: []string{"empty"}}), "idle;")
	}
	if v >= 5 {
		equal(c.t, "groups by type", c.listGroups(&kmsg.ListGroupsRequest{Version: v, TypesFilter: []string{"Consumer"}}), "consumer;")
	}
}

func checkDeleteGroups(c *client, v int16, in topic) {
	c.settleAlone("busy", in)
	hasCode(c.t, c.commit(outsider("idle"), in, 1), nil)
	groups := c.do(&kmsg.DeleteGroupsRequest{Version: v, Groups: []string{"busy", "idle", "none"}}).(*kmsg.DeleteGroupsResponse).Groups
	for i, want := range []*kerr.Error{kerr.NonEmptyGroup, nil, kerr.GroupIDNotFound} {
		hasCode(c.t, groups[i].ErrorCode, want)
	}
	equal(c.t, "offset", c.committed(7, "idle", in).Offset, -1)
	equal(c.t, "groups", c.listGroups(&kmsg.ListGroupsRequest{}), "busy;")
}

func checkOffsetDelete(c *client, v int16, in topic) {
	s, unread := c.settleAlone("g", in), c.create("unread", 1)
	req := &kmsg.OffsetDeleteRequest{Version: v, Group: "g"}
	for _, t := range []topic{in, unread, {name: "none"}} {
		c.commit(s, t, 1)
		req.Topics = append(req.Topics, kmsg.OffsetDeleteRequestTopic{Topic: t.name, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)})
	}
	topics := c.do(req).(*kmsg.OffsetDeleteResponse).Topics
	for i, want := range []*kerr.Error{kerr.GroupSubscribedToTopic, nil, kerr.UnknownTopicOrPartition} {
		hasCode(c.t, topics[i].Partitions[0].ErrorCode, want)
	}
	equal(c.t, "offsets", [2]int64{c.committed(7, "g", in).Offset, c.committed(7, "g", unread).Offset}, [2]int64{1, -1})
	req.Group = "none"
	hasCode(c.t, c.do(req).(*kmsg.OffsetDeleteResponse).ErrorCode, kerr.GroupIDNotFound)
}

func checkConsumerGroupHeartbeat(c *client, v int16, in topic) {
	s := c.enrolAlone(v, "g", in)
	hasCode(c.t, c.commit(s, in, 1), nil)
	s.epoch++
	hasCode(c.t, c.commit(s, in, 1), kerr.StaleMemberEpoch)
	resp := c.do(&kmsg.ConsumerGroupHeartbeatRequest{Version: v, Group: "g", MemberID: s.member, MemberEpoch: s.epoch, RebalanceTimeoutMillis: -1})
	hasCode(c.t, resp.(*kmsg.ConsumerGroupHeartbeatResponse).ErrorCode, kerr.FencedMemberEpoch)
}

func checkConsumerGroupDescribe(c *client, v int16, in topic) {
	s := c.enrolAlone(1, "g", in)
	c.settleAlone("classic", in)
	groups := c.do(&kmsg.ConsumerGroupDescribeRequest{Version: v, Groups: []string{"g", "classic"}}).(*kmsg.ConsumerGroupDescribeResponse).Groups
	m := groups[0].Members[0]
	equal(c.t, "group", [...]string{groups[0].State, groups[0].AssignorName, m.MemberID, m.Assignment.TopicPartitions[0].Topic}, [...]string{"Stable", "uniform", s.member, in.name})
	hasCode(c.t, groups[1].ErrorCode, kerr.GroupIDNotFound)
}
