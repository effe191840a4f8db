package kafka

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
)

// produce starts a Produce, which the connection's pipeline answers once it is
// in shared storage. With acks=0 there is no answer, and an error closes the
// connection, which makes the client refresh its metadata.
//
//	v0-v2 refused: older message formats · v5 log start · v7 zstd ·
//	v8 error message · v9 flexible · v11 TRANSACTION_ABORTABLE ·
//	v12 joins its transaction (KIP-890) · v13 topic ids
func (c *call) produce() error {
	req := c.request.(*kmsg.ProduceRequest)
	count := 0
	for _, t := range req.Topics {
		count += len(t.Partitions)
	}
	p := &pendingProduce{}
	if req.Acks == 0 {
		c.client.Pin()
	}
	switch {
	case req.Version < 3:
		p.refusal = errVersion
	case req.Acks < -1 || req.Acks > 1:
		p.refusal = errAcks
	default:
		records := make([]broker.Records, 0, count)
		for _, t := range req.Topics {
			for _, part := range t.Partitions {
				if !zstdTooEarly(req.Version, part.Records) {
					records = append(records, broker.Records{Partition: partitionRef(t.Topic, t.TopicID, part.Partition), Batch: part.Records, Enlists: req.Version >= 12})
				}
			}
		}
		p.produced = c.client.Produce(c.link.Context, records)
	}
	p.call = c.detach()
	c.link.Defer(p)
	return nil
}

func zstdTooEarly(version int16, records []byte) bool {
	return version < 7 && hasZstd(records)
}

func hasZstd(records []byte) bool {
	for {
		b, rest, err := batch.Next(records)
		if err != nil || b.Codec() == batch.Zstd {
			return err == nil
		}
		records = rest
	}
}

func partitionRef(name string, id [16]byte, number int32) broker.PartitionRef {
	return broker.PartitionRef{Topic: broker.TopicRef{Name: name, UUID: id}, Number: number}
}

type pendingProduce struct {
	call
	produced *broker.Produced // nil if the whole request was refused
	refusal  error
}

// Answer implements listener.Pending.
func (p *pendingProduce) Answer() (err error) {
	var results []broker.Appended
	if p.produced != nil {
		results, err = p.produced.Wait()
	}
	if err := cmp.Or(err, p.link.Context.Err()); err != nil {
		return err
	}
	req := p.request.(*kmsg.ProduceRequest)
	resp := &kmsg.ProduceResponse{Version: req.Version, Topics: make([]kmsg.ProduceResponseTopic, len(req.Topics))}
	var failure error
	for i, t := range req.Topics {
		answers := make([]kmsg.ProduceResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: answers}
		for j, part := range t.Partitions {
			result := broker.Appended{Err: cmp.Or(p.refusal, errZstd), Offset: -1, LogStart: -1}
			if p.refusal == nil && !zstdTooEarly(req.Version, part.Records) {
				result, results = results[0], results[1:]
			}
			if errors.Is(result.Err, index.ErrConcurrent) {
				result.Err = errResend
			}
			if req.TransactionID != nil {
				result.Err = abortableSince(11, req.Version, result.Err)
			}
			a := &answers[j]
			a.Default()
			a.Partition, a.BaseOffset, a.LogStartOffset = part.Partition, result.Offset, result.LogStart
			a.LogAppendTime = cmp.Or(result.AppendTime, -1)
			a.ErrorCode, a.ErrorMessage = p.explain(byID(result.Err, t.TopicID))
			if failure == nil {
				failure = result.Err
			}
		}
	}
	if req.Acks != 0 {
		resp.ThrottleMillis = p.throttleMillis(index.Producing)
		return p.respond(resp)
	}
	p.counts.answered(p.received)
	if failure != nil {
		return fmt.Errorf("a produce with acks=0 failed: %w", failure)
	}
	return nil
}
