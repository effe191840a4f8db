//go:build e2e

package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// group makes a group's name, once Kafka has loaded its coordinator.
func (s *script) group(name string) string {
	name = s.name(name)
	s.await("a coordinator", func() bool {
		found := s.ask(&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{name}}).(*kmsg.FindCoordinatorResponse)
		return found.Coordinators[0].ErrorCode == 0 && s.fetchOffsets(name, nil).Groups[0].ErrorCode == 0
	})
	return name
}

func coordinators(s *script) {
	g := s.group("g")
	for range s.eachVersion(kmsg.FindCoordinator) {
		s.ask(&kmsg.FindCoordinatorRequest{CoordinatorKey: g, CoordinatorKeys: []string{g, s.name("h")}})
	}
	s.step("empty key")
	s.ask(&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{""}})
	s.step("unknown key type")
	s.ask(&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{g}, CoordinatorType: 9})
}

// commitRequest comes from a client that is no member.
func commitRequest(group string, t topic, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	p := kmsg.NewOffsetCommitRequestTopicPartition()
	p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = partition, offset, 0, new("note")
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = group
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{p}}}
	return req
}

// commitOffsets first reads the group's offsets, as a client does on a new
// connection. Otherwise Varve might answer "try again": the frontend need not have
// heard yet of the last commit, made through another.
func (s *script) commitOffsets(req *kmsg.OffsetCommitRequest) {
	s.await("the offsets", func() bool { return s.fetchOffsets(req.Group, nil).ErrorCode == 0 })
	s.ask(req)
}

// offsetFetchRequest asks for all the group's offsets if t is nil.
func offsetFetchRequest(group string, t *topic, partitions ...int32) *kmsg.OffsetFetchRequest {
	req := &kmsg.OffsetFetchRequest{Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	if t != nil {
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: t.name, Partitions: partitions}}
		req.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
	}
	return req
}

func (s *script) fetchOffsets(group string, t *topic, partitions ...int32) *kmsg.OffsetFetchResponse {
	return s.ask(offsetFetchRequest(group, t, partitions...)).(*kmsg.OffsetFetchResponse)
}

func (s *script) deleteOffset(group string, t topic, partition int32) {
	s.ask(&kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: t.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}}},
	}})
}

func (s *script) listGroups(req *kmsg.ListGroupsRequest) {
	resp := s.ask(req).(*kmsg.ListGroupsResponse)
	resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !strings.HasPrefix(g.Group, s.prefix) })
}

func (s *script) describeGroup(group string) kmsg.DescribeGroupsResponseGroup {
	return s.ask(&kmsg.DescribeGroupsRequest{Groups: []string{group}}).(*kmsg.DescribeGroupsResponse).Groups[0]
}

func (s *script) deleteGroups(groups ...string) { s.ask(&kmsg.DeleteGroupsRequest{Groups: groups}) }

func committedOffsets(s *script) {
	t, g, missing := s.create("t", 3), s.group("g"), s.missing()
	for version := range s.eachVersion(kmsg.OffsetCommit) {
		s.commitOffsets(commitRequest(g, t, 0, int64(version)))
		s.commitOffsets(commitRequest(g, t, 3, 1))
		s.commitOffsets(commitRequest(g, missing, 0, 1))
		s.fetchOffsets(g, nil)
	}
	for version := range s.eachVersion(kmsg.OffsetFetch) {
		s.fetchOffsets(g, &t, 0, 1, 3)
		s.fetchOffsets(g, &missing, 0)
		s.fetchOffsets(s.name("unknown"), &t, 0)
		if version >= 2 {
			s.fetchOffsets(g, nil)
		}
	}
	oddCommits(s, g, t)

	s.step("a group of offsets alone")
	s.describeGroup(g)
	s.listGroups(new(kmsg.ListGroupsRequest))
	s.step("delete offsets")
	s.deleteOffset(g, t, 1)
	s.deleteOffset(g, t, 2)
	s.fetchOffsets(g, nil)
	s.step("delete offsets of unknown partitions")
	s.deleteOffset(g, t, 3)
	s.deleteOffset(g, missing, 0)
	s.step("delete offsets of an unknown group")
	s.deleteOffset(s.name("unknown"), t, 0)
	for range s.eachVersion(kmsg.DeleteGroups) {
		s.commitOffsets(commitRequest(g, t, 0, 1))
		s.deleteGroups(g, s.name("unknown"))
		s.fetchOffsets(g, &t, 0)
	}
	for range s.eachVersion(kmsg.DescribeGroups) {
		s.describeGroup(g)
	}

	s.step("topic made again")
	s.commitOffsets(commitRequest(g, t, 0, 5))
	s.deleteTopics(t.name)
	t = s.create("t", 1)
	s.fetchOffsets(g, &t, 0)
}

func oddCommits(s *script, g string, t topic) {
	type request = kmsg.OffsetCommitRequest
	type partition = kmsg.OffsetCommitRequestTopicPartition
	commit := func(name string, change func(*request, *partition)) {
		s.step("%s", name)
		req := commitRequest(g, t, 1, int64(len(s.steps)))
		change(req, &req.Topics[0].Partitions[0])
		s.commitOffsets(req)
		s.fetchOffsets(req.Group, &t, 1)
	}
	commit("offset goes back", func(_ *request, p *partition) { p.Offset = 0 })
	commit("negative offset", func(_ *request, p *partition) { p.Offset = -5 })
	commit("null metadata", func(_ *request, p *partition) { p.Metadata = nil })
	commit("longest metadata", func(_ *request, p *partition) { p.Metadata = new(strings.Repeat("m", 4096)) })
	commit("metadata too long", func(_ *request, p *partition) { p.Metadata = new(strings.Repeat("m", 4097)) })
	commit("partition named twice", func(r *request, p *partition) {
		r.Topics[0].Partitions = append(r.Topics[0].Partitions, partition{Partition: p.Partition, Offset: 3})
	})
	commit("empty group id", func(r *request, _ *partition) { r.Group = "" })
	commit("unknown member", func(r *request, _ *partition) { r.MemberID, r.Generation = "nobody", 5 })
	commit("member of an unknown group", func(r *request, _ *partition) {
		r.Group, r.MemberID, r.Generation = s.name("unknown"), "nobody", 1
	})
}
