//go:build e2e

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const topicResource = kmsg.ConfigResourceTypeTopic

func (s *script) describeConfigs(t topic, names ...string) *kmsg.DescribeConfigsResponse {
	return s.ask(&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: topicResource, ResourceName: t.name, ConfigNames: names},
	}}).(*kmsg.DescribeConfigsResponse)
}

// describeChanged compares the settings that the topic has been given.
func (s *script) describeChanged(t topic) {
	s.settle()
	described := &s.describeConfigs(t).Resources[0]
	described.Configs = slices.DeleteFunc(described.Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) bool {
		return c.Source != kmsg.ConfigSourceDynamicTopicConfig
	})
}

func alterRequest(t topic, op kmsg.IncrementalAlterConfigOp, settings ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: topicResource, ResourceName: t.name}
	for _, setting := range settings {
		name, value := splitSetting(setting)
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: value})
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

func (s *script) replaceConfigs(t topic, settings ...string) {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: topicResource, ResourceName: t.name}
	for _, setting := range settings {
		name, value := splitSetting(setting)
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	s.ask(&kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}})
}

func configs(s *script) {
	const set = kmsg.IncrementalAlterConfigOpSet
	t := s.create("t", 1, "retention.bytes=5000000")
	for range s.eachVersion(kmsg.DescribeConfigs) {
		s.describeConfigs(t, "retention.bytes", "max.message.bytes", "no.such.setting")
		s.describeConfigs(s.missing())
		s.describeConfigs(topic{name: "a b"})
	}
	for _, name := range []string{
		"cleanup.policy", "compression.type", "delete.retention.ms", "message.timestamp.after.max.ms",
		"message.timestamp.before.max.ms", "message.timestamp.type", "segment.bytes", "segment.ms",
		"max.compaction.lag.ms", "min.cleanable.dirty.ratio", "min.compaction.lag.ms",
	} {
		s.step("default %s", name)
		s.describeConfigs(t, name)
	}
	for _, setting := range []string{
		"no.such.setting=1", "retention.ms", "retention.ms=", "retention.ms=soon", "retention.ms=-2", "retention.ms= 86400000 ",
		"retention.bytes=-2", "max.message.bytes=-1", "max.message.bytes=2147483647", "max.message.bytes=2147483648",
		"cleanup.policy=shred", "cleanup.policy=compact", "message.timestamp.type=Never", "compression.type=producer", "compression.type=gzip",
		"compression.type=zip", "min.insync.replicas=0", "min.insync.replicas=2", "segment.bytes=1", "segment.bytes=104857600",
		"segment.ms=0", "unclean.leader.election.enable=TRUE", "unclean.leader.election.enable=maybe",
		"cleanup.policy=compact,delete", "cleanup.policy=compact,compact", "delete.retention.ms=0", "delete.retention.ms=-1",
		"min.compaction.lag.ms=60000", "min.compaction.lag.ms=-1", "max.compaction.lag.ms=1", "max.compaction.lag.ms=0",
		"min.cleanable.dirty.ratio=0.01", "min.cleanable.dirty.ratio=1.5", "min.cleanable.dirty.ratio=-0.1", "min.cleanable.dirty.ratio=half",
	} {
		s.step("set %s", setting)
		req := alterRequest(t, set, setting)
		req.ValidateOnly = true
		s.ask(req)
		made := s.createTopics(&kmsg.CreateTopicsRequest{ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{spec(s.name("dry"), 1, setting)}})
		s.alias(made[0].TopicID, "any id")
	}
	alterations(s, t)
}

func alterations(s *script, t topic) {
	const set = kmsg.IncrementalAlterConfigOpSet
	for range s.eachVersion(kmsg.IncrementalAlterConfigs) {
		s.ask(alterRequest(t, set, "max.message.bytes=200", "retention.ms=86400000"))
		s.ask(alterRequest(s.missing(), set, "retention.ms=86400000"))
		s.describeChanged(t)
		s.produce(t, 0, sized(201))
	}
	s.step("one bad setting of two")
	s.ask(alterRequest(t, set, "max.message.bytes=300", "retention.ms=soon"))
	s.step("setting named twice")
	s.ask(alterRequest(t, set, "retention.ms=1000000", "retention.ms=2000000"))
	s.step("topic named twice")
	twice := alterRequest(t, set, "retention.ms=1000000")
	twice.Resources = append(twice.Resources, twice.Resources[0])
	s.ask(twice)
	s.step("append to a number")
	s.ask(alterRequest(t, kmsg.IncrementalAlterConfigOpAppend, "retention.ms=1"))
	s.step("append to a list")
	s.ask(alterRequest(t, kmsg.IncrementalAlterConfigOpAppend, "cleanup.policy=delete"))
	s.step("subtract from a list")
	s.ask(alterRequest(t, kmsg.IncrementalAlterConfigOpSubtract, "cleanup.policy=compact"))
	s.step("delete")
	s.ask(alterRequest(t, kmsg.IncrementalAlterConfigOpDelete, "max.message.bytes", "segment.ms"))
	s.describeChanged(t)
	s.produce(t, 0, sized(201))
	for range s.eachVersion(kmsg.AlterConfigs) {
		s.replaceConfigs(t, "max.message.bytes=400")
		s.replaceConfigs(t, "no.such.setting=1")
		s.replaceConfigs(s.missing(), "max.message.bytes=400")
		s.describeChanged(t)
	}
}

func descriptions(s *script) {
	t, other := s.filled(), s.create("u", 2)
	for range s.eachVersion(kmsg.OffsetForLeaderEpoch) {
		s.epochEnd(t, 0, -1, 0)
		s.epochEnd(t, 2, 0, 0)
		s.epochEnd(t, 3, 0, 0)
		s.epochEnd(s.missing(), 0, 0, 0)
	}
	for _, epoch := range []int32{-1, 1} {
		s.step("end of epoch %d", epoch)
		s.epochEnd(t, 0, 0, epoch)
	}
	s.step("end of an epoch, asked in a later one")
	s.epochEnd(t, 0, 1, 0)

	s.step("producers")
	a, b := s.newProducer("a"), s.newProducer("b")
	s.produce(t, 0, sequenced(a, 0, 0, 3))
	s.produce(t, 0, sequenced(a, 0, 3, 2))
	s.produce(t, 0, sequenced(b, 2, 0, 1))
	s.ask(&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{
		{Topic: t.name, Partitions: []int32{0, 1, 3}}, {Topic: s.missing().name, Partitions: []int32{0}},
	}})

	s.step("reassignments")
	s.ask(&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis})
	for range s.eachVersion(kmsg.DescribeCluster) {
		s.ask(kmsg.NewPtrDescribeClusterRequest())
	}
	s.step("controllers")
	s.ask(&kmsg.DescribeClusterRequest{EndpointType: 2})

	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	page := func(name string, limit int32, from *cursor) {
		s.step("%s", name)
		s.ask(&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: from, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{
			{Topic: other.name}, {Topic: t.name}, {Topic: s.missing().name},
		}})
	}
	page("all partitions", 100, nil)
	page("page ends inside a topic", 2, nil)
	page("page ends with a topic", 3, nil)
	page("second page", 2, &cursor{Topic: t.name, Partition: 2})
	page("cursor in a topic not asked for", 2, &cursor{Topic: s.name("v")})
}

func (s *script) epochEnd(t topic, partition, current, epoch int32) {
	s.ask(&kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: t.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
			{Partition: partition, CurrentLeaderEpoch: current, LeaderEpoch: epoch},
		}},
	}})
}
