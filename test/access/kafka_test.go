package access

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/index"
)

// kafkaRow is one use of an API.
type kafkaRow struct {
	needs   []need
	request func(scene) kmsg.Request
	since   int16 // the first version to try
	// lists, if set, is what a caller without the rights finds missing, with no error.
	lists func(scene) index.Resource
	// then is what a caller with the rights gets, where the scene lacks something else.
	then []*kerr.Error
}

// beforeLogIn is the APIs that nobody may call.
var beforeLogIn = []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}

var (
	readGroup    = need{index.OpRead, group}
	readTopic    = need{index.OpRead, topic}
	writeTopic   = need{index.OpWrite, topic}
	writeTxn     = need{index.OpWrite, txn}
	seeTopic     = need{index.OpDescribe, topic}
	seeGroup     = need{index.OpDescribe, group}
	seeTxn       = need{index.OpDescribe, txn}
	seeCluster   = need{index.OpDescribe, cluster}
	alterCluster = need{index.OpAlter, cluster}
	notMember    = []*kerr.Error{kerr.UnknownMemberID}
	notBegun     = []*kerr.Error{kerr.InvalidTxnState, kerr.TransactionAbortable}
)

func of(needs ...need) []need { return needs }

func plainly(req kmsg.Request) func(scene) kmsg.Request {
	return func(scene) kmsg.Request { return req }
}

func configsOf(kind kmsg.ConfigResourceType, name string) kmsg.Request {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
}

var kafkaRows = []kafkaRow{
	{needs: of(writeTopic), since: 3, request: func(s scene) kmsg.Request { return s.produce(oneRecord()) }},
	{needs: of(readTopic), request: func(s scene) kmsg.Request { return s.fetch(0) }},
	{needs: of(seeTopic), request: func(s scene) kmsg.Request {
		return &kmsg.ListOffsetsRequest{Topics: []kmsg.ListOffsetsRequestTopic{{Topic: s.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: -1}}}}}
	}},
	{needs: of(seeTopic), request: func(s scene) kmsg.Request { return metadataRequest(s.topic) }},
	{needs: of(seeTopic), lists: topic, request: plainly(new(kmsg.MetadataRequest))},
	{needs: of(need{index.OpDescribe, unborn}, need{index.OpCreate, unborn}), request: func(s scene) kmsg.Request { return metadataRequest(s.unborn) }},
	{needs: of(readGroup, readTopic), request: func(s scene) kmsg.Request { return s.commit() }},
	{needs: of(seeGroup, seeTopic), request: func(s scene) kmsg.Request {
		return &kmsg.OffsetFetchRequest{
			Group: s.group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: s.topic, Partitions: []int32{0}}},
			Groups: []kmsg.OffsetFetchRequestGroup{{Group: s.group, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: s.topic, TopicID: s.id, Partitions: []int32{0}}}}},
		}
	}},
	{needs: of(seeGroup), request: func(s scene) kmsg.Request {
		return &kmsg.FindCoordinatorRequest{CoordinatorKey: s.group, CoordinatorKeys: []string{s.group}}
	}},
	{needs: of(seeTxn), since: 1, request: func(s scene) kmsg.Request {
		return &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: s.txn, CoordinatorKeys: []string{s.txn}}
	}},
	{needs: of(readGroup), then: []*kerr.Error{kerr.MemberIDRequired}, request: func(s scene) kmsg.Request {
		return &kmsg.JoinGroupRequest{Group: s.group, SessionTimeoutMillis: 10_000, RebalanceTimeoutMillis: 10_000, ProtocolType: "p", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p"}}}
	}},
	{needs: of(readGroup), then: notMember, request: func(s scene) kmsg.Request { return &kmsg.HeartbeatRequest{Group: s.group, MemberID: "m"} }},
	{needs: of(readGroup), then: notMember, request: func(s scene) kmsg.Request { return &kmsg.SyncGroupRequest{Group: s.group, MemberID: "m"} }},
	{needs: of(readGroup), then: notMember, request: func(s scene) kmsg.Request {
		return &kmsg.LeaveGroupRequest{Group: s.group, MemberID: "m", Members: []kmsg.LeaveGroupRequestMember{{MemberID: "m"}}}
	}},
	{needs: of(seeGroup), request: func(s scene) kmsg.Request { return &kmsg.DescribeGroupsRequest{Groups: []string{s.group}} }},
	{needs: of(seeGroup), lists: group, request: plainly(new(kmsg.ListGroupsRequest))},
	{needs: of(need{index.OpCreate, unborn}), request: func(s scene) kmsg.Request { return createRequest(s.unborn) }},
	{needs: of(need{index.OpDelete, topic}), request: func(s scene) kmsg.Request {
		return &kmsg.DeleteTopicsRequest{TopicNames: []string{s.topic}, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.id}}}
	}},
	{needs: of(need{index.OpDelete, topic}), request: func(s scene) kmsg.Request {
		return &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: s.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}}}}
	}},
	{needs: of(writeTxn), request: func(s scene) kmsg.Request { return s.initProducer() }},
	{needs: of(need{index.OpIdempotentWrite, cluster}), request: plainly(kmsg.NewPtrInitProducerIDRequest())},
	{needs: of(seeTopic), request: func(s scene) kmsg.Request {
		return &kmsg.OffsetForLeaderEpochRequest{Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: s.topic, Partitions: make([]kmsg.OffsetForLeaderEpochRequestTopicPartition, 1)}}}
	}},
	{needs: of(writeTxn, writeTopic), request: func(s scene) kmsg.Request { return s.enlist() }},
	{needs: of(writeTxn, readGroup), request: func(s scene) kmsg.Request {
		return &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.txn, ProducerID: s.producer, Group: s.group}
	}},
	{needs: of(writeTxn), then: notBegun, request: func(s scene) kmsg.Request { return &kmsg.EndTxnRequest{TransactionalID: s.txn, ProducerID: s.producer} }},
	{needs: of(writeTxn, readGroup, readTopic), then: notBegun, request: func(s scene) kmsg.Request {
		return &kmsg.TxnOffsetCommitRequest{TransactionalID: s.txn, ProducerID: s.producer, Group: s.group, Generation: -1, Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: s.topic, TopicID: s.id, Partitions: make([]kmsg.TxnOffsetCommitRequestTopicPartition, 1)},
		}}
	}},
	{needs: of(seeCluster), request: plainly(&kmsg.DescribeACLsRequest{ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1})},
	{needs: of(alterCluster), request: func(s scene) kmsg.Request {
		return &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{allow(index.OpRead, topic(s))}}
	}},
	{needs: of(alterCluster), request: plainly(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{filterOf("User:bob")}})},
	{needs: of(need{index.OpDescribeConfigs, topic}), request: func(s scene) kmsg.Request { return configsOf(kmsg.ConfigResourceTypeTopic, s.topic) }},
	{needs: of(need{index.OpDescribeConfigs, group}), request: func(s scene) kmsg.Request { return configsOf(kmsg.ConfigResourceTypeGroupConfig, s.group) }},
	{needs: of(need{index.OpDescribeConfigs, cluster}), request: plainly(configsOf(kmsg.ConfigResourceTypeBroker, "1"))},
	{needs: of(need{index.OpAlterConfigs, topic}), request: func(s scene) kmsg.Request {
		return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.topic}}}
	}},
	{needs: of(need{index.OpAlterConfigs, topic}), request: func(s scene) kmsg.Request {
		return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.topic}}}
	}},
	{needs: of(seeCluster), since: 3, request: plainly(new(kmsg.DescribeLogDirsRequest))},
	{needs: of(seeCluster, seeTopic), lists: topic, request: plainly(new(kmsg.DescribeLogDirsRequest))},
	{needs: of(need{index.OpAlter, topic}), request: func(s scene) kmsg.Request {
		return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: s.topic, Count: 2}}}
	}},
	{needs: of(need{index.OpDelete, group}), request: func(s scene) kmsg.Request { return &kmsg.DeleteGroupsRequest{Groups: []string{s.group}} }},
	{needs: of(seeCluster), request: plainly(new(kmsg.ListPartitionReassignmentsRequest))},
	{needs: of(need{index.OpDelete, group}, readTopic), request: func(s scene) kmsg.Request {
		return &kmsg.OffsetDeleteRequest{Group: s.group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: s.topic, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)}}}
	}},
	{needs: of(seeCluster), request: plainly(new(kmsg.DescribeUserSCRAMCredentialsRequest))},
	{needs: of(alterCluster), request: plainly(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: "bob", Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: make([]byte, 32)},
	}})},
	{needs: of(need{index.OpDescribeConfigs, cluster}), request: plainly(new(kmsg.DescribeClientQuotasRequest))},
	{needs: of(need{index.OpAlterConfigs, cluster}), request: plainly(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: new("bob")}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1e6}},
	}}})},
	{request: plainly(kmsg.NewPtrDescribeClusterRequest())},
	{needs: of(readTopic), request: func(s scene) kmsg.Request {
		return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}}
	}},
	{needs: of(seeTxn), request: func(s scene) kmsg.Request {
		return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.txn}}
	}},
	{needs: of(seeTxn), lists: txn, request: plainly(kmsg.NewPtrListTransactionsRequest())},
	{needs: of(readGroup, seeTopic), request: func(s scene) kmsg.Request { return s.join() }},
	{needs: of(seeGroup), then: []*kerr.Error{kerr.GroupIDNotFound}, request: func(s scene) kmsg.Request { return &kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.group}} }},
	{needs: of(need{index.OpDescribeConfigs, cluster}), request: plainly(new(kmsg.ListConfigResourcesRequest))},
	{needs: of(need{index.OpDescribeConfigs, cluster}, seeTopic), since: 1, lists: topic, request: plainly(new(kmsg.ListConfigResourcesRequest))},
	{needs: of(seeTopic), request: func(s scene) kmsg.Request {
		return &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: s.topic}}}
	}},
	{needs: of(seeTopic), lists: topic, request: plainly(kmsg.NewPtrDescribeTopicPartitionsRequest())},
}

func (r kafkaRow) key() kmsg.Key { return kmsg.Key(r.request(scene{}).Key()) }

var denials = map[index.ResourceType]*kerr.Error{
	index.TopicResource: kerr.TopicAuthorizationFailed, index.GroupResource: kerr.GroupAuthorizationFailed,
	index.TransactionResource: kerr.TransactionalIDAuthorizationFailed, index.ClusterResource: kerr.ClusterAuthorizationFailed,
}

func (r kafkaRow) outcome(resp kmsg.Response, s scene, lacks index.ResourceType) string {
	if resp == nil {
		return turnedOut
	}
	switch code := firstError(resp); {
	case r.lists != nil && !mentions(resp, r.lists(s).Name):
		return forbidden
	case code == nil || slices.Contains(r.then, code):
		return served
	case code == denials[lacks]:
		return forbidden
	default:
		return code.Message
	}
}

func TestEveryKafkaAPIHasARow(t *testing.T) {
	simulate(t, func(f *fixture) {
		for key := range f.admin.versions {
			if !slices.Contains(beforeLogIn, key) && !slices.ContainsFunc(kafkaRows, func(r kafkaRow) bool { return r.key() == key }) {
				f.Errorf("%s is served, and kafkaRows does not say what it needs", key.Name())
			}
		}
	})
}

// The user keeps one connection, so each change of rights is met on an open one.
func TestKafkaAPIs(t *testing.T) {
	for _, row := range kafkaRows {
		t.Run(row.key().Name(), func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.listing = row.lists != nil
				own, api := f.kafka(user), f.admin.versions[row.key()]
				for v := max(api.MinVersion, row.since); v <= api.MaxVersion; v++ {
					f.climb(fmt.Sprint("v", v), row.needs, func(who string, s scene, lacks index.ResourceType) string {
						c := own
						if who == nobody {
							c = f.kafka(nobody)
						}
						return row.outcome(c.at(v, row.request(s)), s, lacks)
					})
				}
			})
		})
	}
}
