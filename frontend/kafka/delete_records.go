package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
)

// deleteRecords answers DeleteRecords. Offset -1 is the partition's end.
//
//	v2 flexible
func (c *call) deleteRecords(req *kmsg.DeleteRecordsRequest) (kmsg.Response, error) {
	var cuts []broker.Cut
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			cuts = append(cuts, broker.Cut{Partition: partitionRef(t.Topic, [16]byte{}, p.Partition), Offset: p.Offset})
		}
	}
	starts, err := c.client.DeleteRecords(c.link.Context, cuts)
	if err != nil {
		return nil, err
	}
	resp := &kmsg.DeleteRecordsResponse{Version: req.Version}
	for _, t := range req.Topics {
		topic := kmsg.DeleteRecordsResponseTopic{Topic: t.Topic}
		for i, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.DeleteRecordsResponseTopicPartition{
				Partition: p.Partition, LowWatermark: starts[i].Offset, ErrorCode: c.code(starts[i].Err),
			})
		}
		resp.Topics, starts = append(resp.Topics, topic), starts[len(t.Partitions):]
	}
	return resp, nil
}
