package kafka

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

func TestManualListsTheVersionTable(t *testing.T) {
	page, err := os.ReadFile("../../docs/compatibility.md")
	must(t, err)
	var want []string
	for _, a := range newAPITable() {
		want = append(want, fmt.Sprintf("| %s | %d | %d–%d |", a.key.Name(), a.key, a.min, a.max))
	}
	got := regexp.MustCompile(`\| \w+ \| \d+ \| \d+–\d+ \|`).FindAllString(string(page), -1)
	equal(t, "API table", strings.Join(got, "\n"), strings.Join(want, "\n"))
}

// Each check gets a topic of one partition that holds three records.
var versionChecks = map[kmsg.Key]func(c *client, v int16, in topic){
	kmsg.OffsetForLeaderEpoch:       checkOffsetForLeaderEpoch,
	kmsg.DescribeACLs:               checkDescribeACLs,
	kmsg.CreateACLs:                 checkCreateACLs,
	kmsg.DeleteACLs:                 checkDeleteACLs,
	kmsg.DescribeClientQuotas:       checkClientQuotas,
	kmsg.AlterClientQuotas:          checkClientQuotas,
	kmsg.DescribeConfigs:            checkDescribeConfigs,
	kmsg.AlterConfigs:               checkAlterConfigs,
	kmsg.DescribeLogDirs:            checkDescribeLogDirs,
	kmsg.CreatePartitions:           checkCreatePartitions,
	kmsg.IncrementalAlterConfigs:    checkIncrementalAlterConfigs,
	kmsg.ListPartitionReassignments: checkListPartitionReassignments,
	kmsg.DescribeCluster:            checkDescribeCluster,
	kmsg.DescribeProducers:          checkDescribeProducers,
	kmsg.ListConfigResources:        checkListConfigResources,
	kmsg.DescribeTopicPartitions:    checkDescribeTopicPartitions,

	kmsg.SASLHandshake:                checkSASLHandshake,
	kmsg.SASLAuthenticate:             checkSASLAuthenticate,
	kmsg.DescribeUserSCRAMCredentials: checkDescribeUsers,
	kmsg.AlterUserSCRAMCredentials:    checkAlterUsers,

	kmsg.OffsetCommit:           checkOffsetCommit,
	kmsg.OffsetFetch:            checkOffsetFetch,
	kmsg.FindCoordinator:        checkFindCoordinator,
	kmsg.JoinGroup:              checkJoinGroup,
	kmsg.Heartbeat:              checkHeartbeat,
	kmsg.LeaveGroup:             checkLeaveGroup,
	kmsg.SyncGroup:              checkSyncGroup,
	kmsg.DescribeGroups:         checkDescribeGroups,
	kmsg.ListGroups:             checkListGroups,
	kmsg.DeleteGroups:           checkDeleteGroups,
	kmsg.OffsetDelete:           checkOffsetDelete,
	kmsg.ConsumerGroupHeartbeat: checkConsumerGroupHeartbeat,
	kmsg.ConsumerGroupDescribe:  checkConsumerGroupDescribe,

	kmsg.AddPartitionsToTxn:   checkAddPartitionsToTxn,
	kmsg.AddOffsetsToTxn:      checkAddOffsetsToTxn,
	kmsg.EndTxn:               checkEndTxn,
	kmsg.TxnOffsetCommit:      checkTxnOffsetCommit,
	kmsg.DescribeTransactions: checkDescribeTransactions,
	kmsg.ListTransactions:     checkListTransactions,

	kmsg.Produce: func(c *client, v int16, in topic) {
		p := produced(c.do(produceRequest(v, in, oneRecord())))[0]
		if v < 3 {
			hasCode(c.t, p.ErrorCode, kerr.UnsupportedVersion)
			return
		}
		hasCode(c.t, p.ErrorCode, nil)
		equal(c.t, "offset", p.BaseOffset, 3)
		equal(c.t, "log-append time", p.LogAppendTime, -1)
	},
	kmsg.Fetch: func(c *client, v int16, in topic) {
		p := fetched(c.do(fetchRequest(v, in, 1)))[0]
		hasCode(c.t, p.ErrorCode, nil)
		equal(c.t, "watermarks", [2]int64{p.HighWatermark, p.LastStableOffset}, [2]int64{3, 3})
		equal(c.t, "read replica", p.PreferredReadReplica, -1)
		_, err := batch.Validate(p.RecordBatches, 1<<20, batch.Rules{Window: batch.AnyTime})
		must(c.t, err)
	},
	kmsg.ListOffsets: func(c *client, v int16, in topic) {
		now := time.Now().UnixMilli()
		if v == 0 {
			equal(c.t, "latest", fmt.Sprint(c.listOffset(v, in, -1).OldStyleOffsets), "[3]")
			return
		}
		want := map[int64][2]int64{-1: {3, -1}, -2: {0, -1}, now - 25: {1, now - 10}, now + 1e6: {-1, -1}}
		if v >= 7 {
			want[-3] = [2]int64{1, now - 10}
		} else {
			hasCode(c.t, c.listOffset(v, in, -3).ErrorCode, kerr.UnsupportedVersion)
		}
		for timestamp, answer := range want {
			p := c.listOffset(v, in, timestamp)
			hasCode(c.t, p.ErrorCode, nil)
			equal(c.t, fmt.Sprint("offset and time for ", timestamp), [2]int64{p.Offset, p.Timestamp}, answer)
		}
	},
	kmsg.Metadata: func(c *client, v int16, in topic) {
		for _, asked := range [][]kmsg.MetadataRequestTopic{nil, {{Topic: &in.name}}} {
			resp := c.do(&kmsg.MetadataRequest{Version: v, Topics: asked}).(*kmsg.MetadataResponse)
			equal(c.t, "topics", len(resp.Topics), 1)
			hasCode(c.t, resp.Topics[0].ErrorCode, nil)
			equal(c.t, "leader", resp.Topics[0].Partitions[0].Leader, resp.Brokers[0].NodeID)
			equal(c.t, "has the id", resp.Topics[0].TopicID == in.id, v >= 10)
		}
	},
	kmsg.ApiVersions: func(c *client, v int16, _ topic) {
		resp := c.do(&kmsg.ApiVersionsRequest{Version: v, NodeID: -1}).(*kmsg.ApiVersionsResponse)
		hasCode(c.t, resp.ErrorCode, nil)
		equal(c.t, "APIs", len(resp.ApiKeys), len(newAPITable()))
	},
	kmsg.CreateTopics: func(c *client, v int16, in topic) {
		resp := c.do(&kmsg.CreateTopicsRequest{Version: v, Topics: []kmsg.CreateTopicsRequestTopic{
			{Topic: "new", NumPartitions: 2, ReplicationFactor: 3}, {Topic: in.name, NumPartitions: 1, ReplicationFactor: 1},
		}}).(*kmsg.CreateTopicsResponse)
		hasCode(c.t, resp.Topics[0].ErrorCode, nil)
		hasCode(c.t, resp.Topics[1].ErrorCode, kerr.TopicAlreadyExists)
		hasCode(c.t, c.listOffset(1, topic{name: "new"}, -1).ErrorCode, nil)
	},
	kmsg.DeleteTopics: func(c *client, v int16, in topic) {
		req := &kmsg.DeleteTopicsRequest{Version: v, TopicNames: []string{in.name}, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: in.id}}}
		deleted := c.do(req).(*kmsg.DeleteTopicsResponse).Topics[0]
		hasCode(c.t, deleted.ErrorCode, nil)
		equal(c.t, "name", *deleted.Topic, in.name)
		hasCode(c.t, c.listOffset(1, in, -1).ErrorCode, kerr.UnknownTopicOrPartition)
		equal(c.t, "the id returns", c.create(in.name, 1).id == in.id, false)
		hasCode(c.t, fetched(c.do(fetchRequest(13, in, 0)))[0].ErrorCode, kerr.UnknownTopicID)
	},
	kmsg.DeleteRecords: func(c *client, v int16, in topic) {
		for _, step := range [][2]int64{{2, 2}, {9, -1}, {-1, 3}} {
			p := c.do(&kmsg.DeleteRecordsRequest{Version: v, Topics: []kmsg.DeleteRecordsRequestTopic{
				{Topic: in.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: step[0]}}},
			}}).(*kmsg.DeleteRecordsResponse).Topics[0].Partitions[0]
			equal(c.t, "low watermark", p.LowWatermark, step[1])
			equal(c.t, "out of range", p.ErrorCode == kerr.OffsetOutOfRange.Code, step[1] < 0)
		}
		hasCode(c.t, fetched(c.do(fetchRequest(11, in, 0)))[0].ErrorCode, kerr.OffsetOutOfRange)
	},
	kmsg.InitProducerID: func(c *client, v int16, in topic) {
		resp := c.do(&kmsg.InitProducerIDRequest{Version: v, ProducerID: -1, ProducerEpoch: -1}).(*kmsg.InitProducerIDResponse)
		hasCode(c.t, resp.ErrorCode, nil)
		o := batch.BuildOptions{Idempotent: true, ProducerID: resp.ProducerID, ProducerEpoch: resp.ProducerEpoch}
		for range 2 {
			equal(c.t, "offset", produced(c.do(produceRequest(9, in, stamped(o, 1))))[0].BaseOffset, 3)
		}
		o.BaseSequence = 5
		hasCode(c.t, produced(c.do(produceRequest(9, in, stamped(o, 1))))[0].ErrorCode, kerr.OutOfOrderSequenceNumber)
	},
}

func TestEveryAdvertisedVersion(t *testing.T) {
	for _, a := range newAPITable() {
		for v := a.min; v <= a.max; v++ {
			t.Run(fmt.Sprintf("%s v%d", a.key.Name(), v), func(t *testing.T) {
				simulate(t, Config{}, func(t *testing.T, f *fixture) {
					c := f.connect()
					in := c.create("t", 1)
					now := time.Now().UnixMilli()
					records := stamped(batch.BuildOptions{}, now-30, now-10, now-20)
					hasCode(t, produced(c.do(produceRequest(9, in, records)))[0].ErrorCode, nil)
					versionChecks[a.key](c, v, in)
				})
			})
		}
	}
}

func TestFutureAPIVersionsKeepsTheConnection(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		c.send(&kmsg.ApiVersionsRequest{Version: 99})
		resp := c.receive(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse)
		hasCode(t, resp.ErrorCode, kerr.UnsupportedVersion)
		equal(t, "APIs", len(resp.ApiKeys), len(newAPITable()))
		c.create("t", 1)
	})
}

func TestMetadataCreatesTopicsOnlyIfAsked(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		ask := func(name string, create bool) int16 {
			req := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: create, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
			return c.do(req).(*kmsg.MetadataResponse).Topics[0].ErrorCode
		}
		hasCode(t, ask("t", false), kerr.UnknownTopicOrPartition)
		hasCode(t, ask("t", true), nil)
		hasCode(t, ask("t", false), nil)
		hasCode(t, ask("no/slash", true), kerr.InvalidTopicException)
	})
}

func TestKafkasOwnTopicNamesAreInternal(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		for name, want := range map[string]bool{"__consumer_offsets": true, "__transaction_state": true, "__mine": false} {
			metadata := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
			listed := c.do(metadata).(*kmsg.MetadataResponse).Topics[0].IsInternal
			describe := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: name}}}
			described := c.do(describe).(*kmsg.DescribeTopicPartitionsResponse).Topics[0].IsInternal
			if listed != want || described != want {
				t.Errorf("%s is listed as internal: %v, and described so: %v; want %v", name, listed, described, want)
			}
		}
	})
}

func TestCreateTopicsRefuses(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		type spec = kmsg.CreateTopicsRequestTopic
		for want, topics := range map[*kerr.Error][]spec{
			nil:                           {{Topic: "t", NumPartitions: -1, ReplicationFactor: -1}},
			kerr.InvalidTopicException:    {{Topic: "a b", NumPartitions: 1, ReplicationFactor: 1}},
			kerr.InvalidPartitions:        {{Topic: "t", ReplicationFactor: 1}},
			kerr.InvalidReplicationFactor: {{Topic: "t", NumPartitions: 1}},
			kerr.InvalidRequest:           {{Topic: "t"}, {Topic: "t"}},
			kerr.InvalidConfig: {{Topic: "t", NumPartitions: 1, ReplicationFactor: 1,
				Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "no.such", Value: new("1")}}}},
			kerr.InvalidReplicaAssignment: {{Topic: "t", NumPartitions: -1, ReplicationFactor: -1,
				ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: 1, Replicas: []int32{1}}}}},
		} {
			resp := c.do(&kmsg.CreateTopicsRequest{Version: 7, ValidateOnly: true, Topics: topics})
			hasCode(t, resp.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode, want)
		}
		hasCode(t, c.listOffset(1, topic{name: "t"}, -1).ErrorCode, kerr.UnknownTopicOrPartition)
	})
}
