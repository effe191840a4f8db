package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

func transactor(id string, producer int64, epoch int16) broker.Transactor {
	return broker.Transactor{ID: id, Producer: index.ProducerRef{ID: producer, Epoch: epoch}}
}

// addPartitionsToTxn answers AddPartitionsToTxn, for all partitions or none.
//
//	v2 PRODUCER_FENCED · v3 flexible; later versions are only for Kafka's brokers
func (c *call) addPartitionsToTxn(req *kmsg.AddPartitionsToTxnRequest) (kmsg.Response, error) {
	var refs []broker.PartitionRef
	for _, t := range req.Topics {
		for _, number := range t.Partitions {
			refs = append(refs, partitionRef(t.Topic, [16]byte{}, number))
		}
	}
	enlisted, err := c.client.EnlistPartitions(c.link.Context, transactor(req.TransactionalID, req.ProducerID, req.ProducerEpoch), refs)
	resp, i := &kmsg.AddPartitionsToTxnResponse{Version: req.Version}, 0
	for _, t := range req.Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, number := range t.Partitions {
			refused := fencedSince(2, req.Version, enlisted.Err)
			if enlisted.Missing != nil {
				refused = cmp.Or(enlisted.Missing[i], errNotAttempted)
			}
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: number, ErrorCode: c.code(refused)})
			i++
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp, err
}

// addOffsetsToTxn answers AddOffsetsToTxn.
//
//	v2 PRODUCER_FENCED · v3 flexible
func (c *call) addOffsetsToTxn(req *kmsg.AddOffsetsToTxnRequest) (kmsg.Response, error) {
	enlisted, err := c.client.EnlistGroup(c.link.Context, transactor(req.TransactionalID, req.ProducerID, req.ProducerEpoch), req.Group)
	return &kmsg.AddOffsetsToTxnResponse{Version: req.Version, ErrorCode: c.code(fencedSince(2, req.Version, enlisted.Err))}, err
}
