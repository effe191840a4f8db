package kafka

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

// These are the administration APIs' entries in versionChecks.

func checkCreatePartitions(c *client, v int16, in topic) {
	type growth = kmsg.CreatePartitionsRequestTopic
	one := []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: []int32{1}}}
	grow := func(dryRun bool, topics ...growth) int16 {
		resp := c.do(&kmsg.CreatePartitionsRequest{Version: v, ValidateOnly: dryRun, Topics: topics}).(*kmsg.CreatePartitionsResponse)
		equal(c.t, "answers", len(resp.Topics), 1)
		return resp.Topics[0].ErrorCode
	}
	hasCode(c.t, grow(true, growth{Topic: in.name, Count: 9}), nil)
	hasCode(c.t, grow(false, growth{Topic: in.name, Count: 2, Assignment: one}), nil)
	for want, topics := range map[*kerr.Error][]growth{
		kerr.InvalidPartitions:        {{Topic: in.name, Count: 2}},
		kerr.PolicyViolation:          {{Topic: in.name, Count: 1 << 30}},
		kerr.UnknownTopicOrPartition:  {{Topic: "absent", Count: 3}},
		kerr.InvalidReplicaAssignment: {{Topic: in.name, Count: 4, Assignment: one}},
		kerr.InvalidRequest:           {{Topic: in.name, Count: 3}, {Topic: in.name, Count: 4}},
	} {
		hasCode(c.t, grow(false, topics...), want)
	}
	got := produced(c.do(produceRequest(9, in, oneRecord(), oneRecord(), oneRecord())))
	equal(c.t, "offsets", [3]int64{got[0].BaseOffset, got[1].BaseOffset, got[2].BaseOffset}, [3]int64{3, 0, -1})
}

func checkDescribeConfigs(c *client, v int16, in topic) {
	hasCode(c.t, c.alter(in, set("retention.ms", "7d")), nil)
	got := c.do(&kmsg.DescribeConfigsRequest{Version: v, IncludeSynonyms: true, IncludeDocumentation: true, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "absent"},
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "2"},
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1", ConfigNames: []string{"advertised.listeners", "no.such"}},
		{ResourceType: kmsg.ConfigResourceTypeBroker, ConfigNames: []string{"message.max.bytes", "node.id"}},
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: in.name, ConfigNames: []string{"retention.ms"}},
	}}).(*kmsg.DescribeConfigsResponse).Resources
	hasCode(c.t, got[0].ErrorCode, kerr.UnknownTopicOrPartition)
	hasCode(c.t, got[1].ErrorCode, kerr.InvalidRequest)
	for i, want := range []string{"PLAINTEXT://varve:9092 true", "1048588 true", "604800000 false"} {
		configs := got[2+i].Configs
		equal(c.t, "settings", len(configs), 1)
		equal(c.t, "value and read-only", fmt.Sprint(*configs[0].Value, " ", configs[0].ReadOnly), want)
	}
	retention := got[4].Configs[0]
	if v >= 1 {
		equal(c.t, "source", retention.Source, kmsg.ConfigSourceDynamicTopicConfig)
		fallback := retention.ConfigSynonyms[1]
		equal(c.t, "synonym", fallback.Name+"="+*fallback.Value, "log.retention.ms=-1")
	}
	if v >= 3 {
		equal(c.t, "type", retention.ConfigType, kmsg.ConfigTypeLong)
		equal(c.t, "documented", len(*retention.Documentation) > 0, true)
	}
}

func checkAlterConfigs(c *client, v int16, in topic) {
	hasCode(c.t, c.alter(in, set("retention.ms", "1")), nil)
	configs := []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.bytes", Value: new("1KiB")}}
	got := c.do(&kmsg.AlterConfigsRequest{Version: v, Resources: []kmsg.AlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1", Configs: configs},
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: in.name, Configs: configs},
	}}).(*kmsg.AlterConfigsResponse).Resources
	hasCode(c.t, got[0].ErrorCode, kerr.InvalidRequest)
	hasCode(c.t, got[1].ErrorCode, nil)
	equal(c.t, "settings", c.settings(in), "retention.bytes=1024")
}

func checkIncrementalAlterConfigs(c *client, v int16, in topic) {
	for dryRun, value := range map[bool]string{true: "1", false: "2"} {
		req := alterRequest(in, set("retention.bytes", value), set("flush.ms", value))
		req.Version, req.ValidateOnly = v, dryRun
		hasCode(c.t, altered(c.do(req)), nil)
	}
	equal(c.t, "settings", c.settings(in), "flush.ms=2 retention.bytes=2")
}

func checkDescribeCluster(c *client, v int16, _ topic) {
	req := &kmsg.DescribeClusterRequest{Version: v, EndpointType: brokerEndpoint, IncludeClusterAuthorizedOperations: true}
	got := c.do(req).(*kmsg.DescribeClusterResponse)
	metadata := c.do(&kmsg.MetadataRequest{Version: 9}).(*kmsg.MetadataResponse)
	equal(c.t, "cluster", got.ClusterID, *metadata.ClusterID)
	equal(c.t, "broker", Address{got.Brokers[0].Host, got.Brokers[0].Port}, Address{"varve", 9092})
	equal(c.t, "controller", got.ControllerID, got.Brokers[0].NodeID)
	equal(c.t, "operations", got.ClusterAuthorizedOperations, 8096)
	if req.EndpointType = controllerEndpoint; v >= 1 {
		hasCode(c.t, c.do(req).(*kmsg.DescribeClusterResponse).ErrorCode, kerr.MismatchedEndpointType)
	}
}

func checkDescribeTopicPartitions(c *client, v int16, _ topic) {
	c.create("a", 3)
	c.create("b", 1)
	pages := func(names ...string) (shown string) {
		req := &kmsg.DescribeTopicPartitionsRequest{Version: v, ResponsePartitionLimit: 2}
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
		}
		for {
			resp := c.do(req).(*kmsg.DescribeTopicPartitionsResponse)
			for _, t := range resp.Topics {
				if t.ErrorCode != 0 {
					shown += fmt.Sprintf("%s!%d ", *t.Topic, t.ErrorCode)
				}
				for _, p := range t.Partitions {
					shown += fmt.Sprintf("%s%d ", *t.Topic, p.Partition)
				}
			}
			if resp.NextCursor == nil {
				return shown
			}
			req.Cursor, shown = (*kmsg.DescribeTopicPartitionsRequestCursor)(resp.NextCursor), shown+"| "
		}
	}
	equal(c.t, "all topics", pages(), "a0 a1 | a2 b0 | t0 ")
	equal(c.t, "named topics", pages("t", "absent", "a", "t"), "a0 a1 | a2 absent!3 t0 ")
	stray := c.do(&kmsg.DescribeTopicPartitionsRequest{
		Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: "a"}}, Cursor: &kmsg.DescribeTopicPartitionsRequestCursor{Topic: "b"},
	})
	hasCode(c.t, stray.(*kmsg.DescribeTopicPartitionsResponse).Topics[0].ErrorCode, kerr.InvalidRequest)
}

func checkDescribeLogDirs(c *client, v int16, in topic) {
	c.create("z", 2)
	size := len(fetched(c.do(fetchRequest(12, in, 0)))[0].RecordBatches)
	for want, asked := range map[int][]kmsg.DescribeLogDirsRequestTopic{2: nil, 1: {{Topic: in.name, Partitions: []int32{0, 7}}}} {
		topics := c.do(&kmsg.DescribeLogDirsRequest{Version: v, Topics: asked}).(*kmsg.DescribeLogDirsResponse).Dirs[0].Topics
		equal(c.t, "topics", len(topics), want)
		equal(c.t, "partitions", len(topics[0].Partitions), 1)
		equal(c.t, "size", topics[0].Partitions[0].Size, int64(size))
	}
}

func checkOffsetForLeaderEpoch(c *client, v int16, in topic) {
	got := c.do(&kmsg.OffsetForLeaderEpochRequest{Version: v, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: in.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{}, {LeaderEpoch: 1}, {Partition: 1}, {CurrentLeaderEpoch: 1}},
	}}}).(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions
	equal(c.t, "ends", [2]int64{got[0].EndOffset, got[1].EndOffset}, [2]int64{3, -1})
	hasCode(c.t, got[2].ErrorCode, kerr.UnknownTopicOrPartition)
	if v >= 2 {
		hasCode(c.t, got[3].ErrorCode, kerr.UnknownLeaderEpoch)
	}
}

func checkDescribeProducers(c *client, v int16, in topic) {
	c.do(produceRequest(9, in, stamped(batch.BuildOptions{Idempotent: true, ProducerID: 7, ProducerEpoch: 2}, 50, 40)))
	got := c.do(&kmsg.DescribeProducersRequest{Version: v, Topics: []kmsg.DescribeProducersRequestTopic{
		{Topic: in.name, Partitions: []int32{0, 1}},
	}}).(*kmsg.DescribeProducersResponse).Topics[0].Partitions
	equal(c.t, "producers", len(got[0].ActiveProducers), 1)
	p := got[0].ActiveProducers[0]
	equal(c.t, "producer", fmt.Sprint(p.ProducerID, p.ProducerEpoch, p.LastSequence, p.LastTimestamp, p.CurrentTxnStartOffset), "7 2 1 50 -1")
	hasCode(c.t, got[1].ErrorCode, kerr.UnknownTopicOrPartition)
}

func checkListPartitionReassignments(c *client, v int16, _ topic) {
	got := c.do(&kmsg.ListPartitionReassignmentsRequest{Version: v}).(*kmsg.ListPartitionReassignmentsResponse)
	hasCode(c.t, got.ErrorCode, nil)
	equal(c.t, "topics on the move", len(got.Topics), 0)
}

func checkListConfigResources(c *client, v int16, _ topic) {
	list := func(kinds ...int8) (names string) {
		resp := c.do(&kmsg.ListConfigResourcesRequest{Version: v, ResourceTypes: kinds}).(*kmsg.ListConfigResourcesResponse)
		for _, r := range resp.ConfigResources {
			names += r.Name + " "
		}
		return fmt.Sprint(names, resp.ErrorCode)
	}
	if v == 0 {
		equal(c.t, "client metrics", list(), "0")
		return
	}
	equal(c.t, "all", list(), "1 t 0")
	equal(c.t, "topics", list(int8(kmsg.ConfigResourceTypeTopic)), "t 0")
	equal(c.t, "an unknown type", list(3), fmt.Sprint(kerr.UnsupportedVersion.Code))
}

func TestPartitionsAddedTwiceAtOnceAreAddedOnce(t *testing.T) {
	req := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 2}}}
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		f.connect().create("t", 1)
		var codes int16
		for _, resp := range f.together(req, req) {
			codes += resp.(*kmsg.CreatePartitionsResponse).Topics[0].ErrorCode
		}
		hasCode(t, codes, kerr.InvalidPartitions)
	})
}
