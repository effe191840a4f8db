package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/protocol/batch"
)

// The times that ask about Kafka's tiered storage. Here the whole log counts as
// local: it starts at the earliest offset, and the other two find nothing.
const (
	earliestLocal         = -4
	latestTiered          = -5
	earliestPendingUpload = -6
)

// sinceVersion is the first version that may ask for each special time.
var sinceVersion = map[int64]int16{
	broker.Latest: 0, broker.Earliest: 0, broker.MaxTimestamp: 7, earliestLocal: 8, latestTiered: 9, earliestPendingUpload: 11,
}

// listOffsets answers ListOffsets.
//
//	v0 a list of offsets, here at most one · v4 leader epoch · v6 flexible · v7-v11 see sinceVersion
func (c *call) listOffsets(req *kmsg.ListOffsetsRequest) (kmsg.Response, error) {
	var queries []broker.OffsetQuery
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			q := broker.OffsetQuery{Partition: partitionRef(t.Topic, [16]byte{}, p.Partition), Time: p.Timestamp, Committed: req.IsolationLevel == readCommitted}
			if q.Time <= earliestLocal {
				q.Time = broker.Earliest
			}
			queries = append(queries, q)
		}
	}
	results, err := c.client.ListOffsets(c.link.Context, queries)
	if err != nil {
		return nil, err
	}
	resp := &kmsg.ListOffsetsResponse{Version: req.Version}
	for _, t := range req.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, c.listedOffset(p, results[0]))
			results = results[1:]
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp, nil
}

func (c *call) listedOffset(p kmsg.ListOffsetsRequestTopicPartition, found broker.FoundOffset) kmsg.ListOffsetsResponseTopicPartition {
	if since, known := sinceVersion[p.Timestamp]; p.Timestamp < 0 && (!known || c.header.Version < since) {
		found.Err = errVersion
	} else if p.CurrentLeaderEpoch > batch.LeaderEpoch {
		found.Err = errLeaderEpoch
	}
	a := kmsg.ListOffsetsResponseTopicPartition{
		Partition: p.Partition, ErrorCode: c.code(found.Err), Timestamp: -1, Offset: -1, LeaderEpoch: -1,
	}
	if found.Err == nil && found.Offset >= 0 && p.Timestamp > latestTiered {
		a.Offset, a.Timestamp, a.LeaderEpoch = found.Offset, found.Timestamp, batch.LeaderEpoch
		a.OldStyleOffsets = []int64{found.Offset}
	}
	return a
}
