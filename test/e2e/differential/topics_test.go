//go:build e2e

package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var badTopicNames = []string{"", ".", "..", "a b", "é", strings.Repeat("x", 250)}

func metadataRequests(s *script) {
	t := s.create("t", 2)
	for version := range s.eachVersion(kmsg.Metadata) {
		s.ask(metadataRequest(t.name, "a b"))
		if version >= 4 { // earlier ones would make the topic
			s.ask(metadataRequest(s.missing().name))
		}
		for _, topics := range [][]kmsg.MetadataRequestTopic{nil, {}} {
			resp := s.ask(&kmsg.MetadataRequest{Topics: topics}).(*kmsg.MetadataResponse)
			resp.Topics = slices.DeleteFunc(resp.Topics, func(other kmsg.MetadataResponseTopic) bool { return *other.Topic != t.name })
		}
	}
	s.step("named twice")
	s.ask(metadataRequest(t.name, t.name))
	s.step("bad names")
	req := metadataRequest(badTopicNames...)
	req.AllowAutoTopicCreation = true
	s.ask(req)
	s.step("by id")
	s.ask(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}, {TopicID: s.missing().id}}})
	s.step("by id and another's name")
	s.ask(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id, Topic: new(s.missing().name)}}})
	s.step("authorized operations")
	s.at(kmsg.Metadata, 10)
	req = metadataRequest(t.name)
	req.IncludeTopicAuthorizedOperations, req.IncludeClusterAuthorizedOperations = true, true
	s.ask(req)

	req = metadataRequest(s.name("new"))
	req.AllowAutoTopicCreation = true
	s.step("first use")
	s.ask(req)
	s.step("after first use")
	s.await("the new topic", func() bool { return s.listOffset(topic{name: s.name("new")}, 0, latest).ErrorCode == 0 })
	s.alias(s.ask(req).(*kmsg.MetadataResponse).Topics[0].TopicID, "id of new")
}

func createTopicsRequests(s *script) {
	for version := range s.eachVersion(kmsg.CreateTopics) {
		made := spec(s.name(string(rune('a'+version))), 2, "retention.ms=86400000")
		s.tryCreate(made)
		s.tryCreate(made)
	}
	s.step("bad names")
	for _, name := range badTopicNames {
		s.tryCreate(spec(name, 1))
	}
	s.step("longest name")
	s.tryCreate(spec(s.name(strings.Repeat("x", 249-len(s.prefix))), 1))
	s.step("names alike but for . and _")
	s.tryCreate(spec(s.name("a.b"), 1))
	s.tryCreate(spec(s.name("a_b"), 1))
	s.step("named twice")
	s.tryCreate(spec(s.name("twice"), 1), spec(s.name("twice"), 2), spec(s.name("once"), 1))
	s.step("validate only")
	for _, name := range []string{"dry", "dry", "once"} {
		s.createTopics(&kmsg.CreateTopicsRequest{ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{spec(s.name(name), 2)}})
	}

	type assignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment
	on := func(partition int32, replicas ...int32) kmsg.CreateTopicsRequestTopicReplicaAssignment {
		return kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: replicas}
	}
	for _, c := range []struct {
		name       string
		partitions int32
		replicas   int16
		assignment assignment
	}{
		{"defaults", -1, -1, nil},
		{"no partitions", 0, 1, nil},
		{"negative partitions", -2, 1, nil},
		{"ten million partitions", 10_000_000, 1, nil},
		{"no replicas", 1, 0, nil},
		{"negative replicas", 1, -2, nil},
		{"three replicas", 1, 3, nil},
		{"assignment", -1, -1, assignment{on(1, 1), on(0, 1)}},
		{"assignment and a count", 1, -1, assignment{on(0, 1)}},
		{"assignment with a gap", -1, -1, assignment{on(0, 1), on(2, 1)}},
		{"assignment with a repeat", -1, -1, assignment{on(0, 1), on(0, 1)}},
		{"assignment to nobody", -1, -1, assignment{on(0)}},
		{"assignment to other brokers", -1, -1, assignment{on(0, 2, 3)}},
	} {
		s.step("%s", c.name)
		s.tryCreate(kmsg.CreateTopicsRequestTopic{
			Topic: s.name(strings.ReplaceAll(c.name, " ", "-")), NumPartitions: c.partitions, ReplicationFactor: c.replicas, ReplicaAssignment: c.assignment,
		})
	}
}

func deleteTopicsRequests(s *script) {
	for version := range s.eachVersion(kmsg.DeleteTopics) {
		t := s.create(string(rune('a'+version)), 1)
		s.deleteTopics(t.name, s.missing().name)
		s.deleteTopics(t.name)
	}
	s.step("set-up")
	t := s.create("t", 1)
	producer := s.newProducer("p")
	s.produce(t, 0, sequenced(producer, 0, 0, 2))
	type ref = kmsg.DeleteTopicsRequestTopic
	ask := func(name string, refs ...ref) {
		s.step("%s", name)
		s.ask(&kmsg.DeleteTopicsRequest{Topics: refs, TimeoutMillis: timeoutMillis})
	}
	ask("bad name", ref{Topic: new("a b")})
	ask("unknown id", ref{TopicID: s.missing().id})
	ask("neither name nor id", ref{})
	ask("both name and id", ref{Topic: &t.name, TopicID: t.id})
	ask("named twice", ref{Topic: &t.name}, ref{Topic: &t.name})
	ask("by id", ref{TopicID: t.id})

	s.step("after deletion")
	s.settle()
	s.ask(metadataRequest(t.name))
	s.produce(t, 0, plain(past))
	s.fetch(t, 0, 0)
	s.listOffset(t, 0, latest)

	s.step("made again")
	again := s.create("t", 1)
	s.alias(t.id, "old id of t")
	s.produce(t, 0, plain(past))
	s.produce(again, 0, sequenced(producer, 0, 0, 1))
	s.fetch(t, 0, 0)
	s.fetch(again, 0, 0)
}

func createPartitionsRequests(s *script) {
	t := s.create("t", 1)
	type growth = kmsg.CreatePartitionsRequestTopic
	grow := func(validateOnly bool, topics ...growth) {
		s.ask(&kmsg.CreatePartitionsRequest{Topics: topics, ValidateOnly: validateOnly, TimeoutMillis: timeoutMillis})
	}
	for version := range s.eachVersion(kmsg.CreatePartitions) {
		grow(false, growth{Topic: t.name, Count: int32(version) + 2}, growth{Topic: s.missing().name, Count: 2})
	}
	one := []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: []int32{1}}}
	for _, c := range []struct {
		name   string
		topics []growth
	}{
		{"same count", []growth{{Topic: t.name, Count: 5}}},
		{"fewer", []growth{{Topic: t.name, Count: 2}}},
		{"negative", []growth{{Topic: t.name, Count: -1}}},
		{"bad name", []growth{{Topic: "a b", Count: 2}}},
		{"named twice", []growth{{Topic: t.name, Count: 7}, {Topic: t.name, Count: 8}}},
		{"assignment too short", []growth{{Topic: t.name, Count: 7, Assignment: one}}},
		{"assignment", []growth{{Topic: t.name, Count: 6, Assignment: one}}},
	} {
		s.step("%s", c.name)
		grow(false, c.topics...)
	}
	s.step("validate only")
	grow(true, growth{Topic: t.name, Count: 9})
	s.step("afterwards")
	s.settle()
	s.ask(metadataRequest(t.name))
	s.produce(t, 5, plain(past))
	s.produce(t, 6, plain(past))
}
