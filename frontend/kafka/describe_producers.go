package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
)

// describeProducers answers DescribeProducers, once for each distinct partition.
func (c *call) describeProducers(req *kmsg.DescribeProducersRequest) (kmsg.Response, error) {
	var refs []broker.PartitionRef
	seen := map[broker.PartitionRef]bool{}
	for _, t := range req.Topics {
		for _, number := range t.Partitions {
			if ref := partitionRef(t.Topic, [16]byte{}, number); !seen[ref] {
				refs, seen[ref] = append(refs, ref), true
			}
		}
	}
	results, err := c.client.Producers(c.link.Context, refs)
	resp := &kmsg.DescribeProducersResponse{Version: req.Version}
	for i, result := range results {
		a := kmsg.DescribeProducersResponseTopicPartition{Partition: refs[i].Number}
		a.ErrorCode, a.ErrorMessage = c.explain(result.Err)
		for _, p := range result.Producers {
			a.ActiveProducers = append(a.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
				ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.MaxTimestamp,
				CoordinatorEpoch: -1, CurrentTxnStartOffset: int64(p.OpenSince),
			})
		}
		if i == 0 || refs[i].Topic != refs[i-1].Topic {
			resp.Topics = append(resp.Topics, kmsg.DescribeProducersResponseTopic{Topic: refs[i].Topic.Name})
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, a)
	}
	return resp, err
}
