package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/protocol/batch"
)

// offsetForLeaderEpoch answers OffsetForLeaderEpoch. The only epoch ends where
// the log does, so a consumer never finds that its partition was truncated.
//
//	v1 answers with the epoch · v2 current leader epoch · v4 flexible
func (c *call) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest) (kmsg.Response, error) {
	var queries []broker.OffsetQuery
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			queries = append(queries, broker.OffsetQuery{Partition: partitionRef(t.Topic, [16]byte{}, p.Partition), Time: broker.Latest})
		}
	}
	ends, err := c.client.ListOffsets(c.link.Context, queries)
	if err != nil {
		return nil, err
	}
	resp := &kmsg.OffsetForLeaderEpochResponse{Version: req.Version}
	for _, t := range req.Topics {
		topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
		for i, p := range t.Partitions {
			end := ends[i]
			if end.Err == nil && p.CurrentLeaderEpoch > batch.LeaderEpoch {
				end.Err = errLeaderEpoch
			}
			a := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, ErrorCode: c.code(end.Err), LeaderEpoch: -1, EndOffset: -1}
			if end.Err == nil && p.LeaderEpoch == batch.LeaderEpoch {
				a.LeaderEpoch, a.EndOffset = batch.LeaderEpoch, end.Offset
			}
			topic.Partitions = append(topic.Partitions, a)
		}
		resp.Topics, ends = append(resp.Topics, topic), ends[len(t.Partitions):]
	}
	return resp, nil
}
