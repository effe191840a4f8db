package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// api is one row of the version table, which decides both what ApiVersions
// advertises and which requests are accepted.
type api struct {
	key      kmsg.Key
	min, max int16
	// handle sees that the call is answered. An error closes the connection.
	handle func(*call) error
}

type apiTable []api

func newAPITable() apiTable {
	return apiTable{
		{kmsg.Produce, 0, 13, (*call).produce},
		{kmsg.Fetch, 4, 18, (*call).fetch},
		{kmsg.ListOffsets, 0, 11, inTurn((*call).listOffsets)},
		{kmsg.Metadata, 0, 13, inTurn((*call).metadata)},
		{kmsg.OffsetCommit, 0, 10, (*call).offsetCommit},
		{kmsg.OffsetFetch, 0, 10, inTurn((*call).offsetFetch)},
		{kmsg.FindCoordinator, 0, 6, inTurn((*call).findCoordinator)},
		{kmsg.JoinGroup, 0, 9, inTurn((*call).awaitRebalance)},
		{kmsg.Heartbeat, 0, 4, inTurn((*call).asMember)},
		{kmsg.LeaveGroup, 0, 5, inTurn((*call).asMember)},
		{kmsg.SyncGroup, 0, 5, inTurn((*call).awaitRebalance)},
		{kmsg.DescribeGroups, 0, 6, inTurn((*call).aboutGroups)},
		{kmsg.ListGroups, 0, 5, inTurn((*call).aboutGroups)},
		{kmsg.SASLHandshake, 0, 1, (*call).saslHandshake},
		{kmsg.ApiVersions, 0, 5, inTurn((*call).apiVersions)},
		{kmsg.CreateTopics, 0, 7, inTurn((*call).createTopics)},
		{kmsg.DeleteTopics, 0, 6, inTurn((*call).deleteTopics)},
		{kmsg.DeleteRecords, 0, 2, inTurn((*call).deleteRecords)},
		{kmsg.InitProducerID, 0, 5, inTurn((*call).initProducerID)},
		{kmsg.OffsetForLeaderEpoch, 0, 4, inTurn((*call).offsetForLeaderEpoch)},
		{kmsg.AddPartitionsToTxn, 0, 3, inTurn((*call).addPartitionsToTxn)},
		{kmsg.AddOffsetsToTxn, 0, 4, inTurn((*call).addOffsetsToTxn)},
		{kmsg.EndTxn, 0, 5, inTurn((*call).endTxn)},
		{kmsg.TxnOffsetCommit, 0, 6, inTurn((*call).txnOffsetCommit)},
		{kmsg.DescribeACLs, 0, 3, inTurn((*call).describeACLs)},
		{kmsg.CreateACLs, 0, 3, inTurn((*call).createACLs)},
		{kmsg.DeleteACLs, 0, 3, inTurn((*call).deleteACLs)},
		{kmsg.DescribeConfigs, 0, 4, inTurn((*call).describeConfigs)},
		{kmsg.AlterConfigs, 0, 2, inTurn((*call).alterConfigs)},
		{kmsg.DescribeLogDirs, 0, 5, inTurn((*call).describeLogDirs)},
		{kmsg.SASLAuthenticate, 0, 2, (*call).saslAuthenticate},
		{kmsg.CreatePartitions, 0, 3, inTurn((*call).createPartitions)},
		{kmsg.DeleteGroups, 0, 3, inTurn((*call).aboutGroups)},
		{kmsg.IncrementalAlterConfigs, 0, 1, inTurn((*call).incrementalAlterConfigs)},
		{kmsg.ListPartitionReassignments, 0, 0, inTurn((*call).listPartitionReassignments)},
		{kmsg.OffsetDelete, 0, 0, inTurn((*call).aboutGroups)},
		{kmsg.DescribeClientQuotas, 0, 1, inTurn((*call).describeClientQuotas)},
		{kmsg.AlterClientQuotas, 0, 1, inTurn((*call).alterClientQuotas)},
		{kmsg.DescribeUserSCRAMCredentials, 0, 0, inTurn((*call).describeUserScramCredentials)},
		{kmsg.AlterUserSCRAMCredentials, 0, 0, inTurn((*call).alterUserScramCredentials)},
		{kmsg.DescribeCluster, 0, 2, inTurn((*call).describeCluster)},
		{kmsg.DescribeProducers, 0, 0, inTurn((*call).describeProducers)},
		{kmsg.DescribeTransactions, 0, 0, inTurn((*call).describeTransactions)},
		{kmsg.ListTransactions, 0, 2, inTurn((*call).listTransactions)},
		{kmsg.ConsumerGroupHeartbeat, 0, 1, inTurn((*call).asMember)},
		{kmsg.ConsumerGroupDescribe, 0, 1, inTurn((*call).aboutGroups)},
		{kmsg.ListConfigResources, 0, 1, inTurn((*call).listConfigResources)},
		{kmsg.DescribeTopicPartitions, 0, 0, inTurn((*call).describeTopicPartitions)},
	}
}

// find returns nil for an API that is not served.
func (t apiTable) find(key kmsg.Key) *api {
	for i := range t {
		if t[i].key == key {
			return &t[i]
		}
	}
	return nil
}

// inTurn adapts a handler that simply returns its response.
func inTurn[R kmsg.Request](answer func(*call, R) (kmsg.Response, error)) func(*call) error {
	return func(c *call) error {
		resp, err := answer(c, c.request.(R))
		if err != nil {
			return err
		}
		return c.respond(resp)
	}
}
