package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

// txnOffsetCommit answers TxnOffsetCommit: the offsets wait for the transaction.
//
//	v2 leader epoch · v3 member and generation, flexible · v5 adds its group to
//	the transaction (KIP-890) · v6 topic ids, and the errors of member epochs
func (c *call) txnOffsetCommit(req *kmsg.TxnOffsetCommitRequest) (kmsg.Response, error) {
	who := broker.Committer{Group: req.Group, Member: req.MemberID, Instance: orEmpty(req.InstanceID), Epoch: req.Generation}
	var offsets []broker.GroupOffset
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			offsets = append(offsets, broker.GroupOffset{
				Partition: partitionRef(t.Topic, t.TopicID, p.Partition), Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: orEmpty(p.Metadata),
			})
		}
	}
	in := transactor(req.TransactionalID, req.ProducerID, req.ProducerEpoch)
	results, err := c.client.StageOffsets(c.link.Context, in, req.Version >= 5, who, offsets).Wait(c.link.Context)
	if err != nil {
		return nil, err
	}
	resp := &kmsg.TxnOffsetCommitResponse{Version: req.Version}
	for _, t := range req.Topics {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for i, p := range t.Partitions {
			code := c.code(asStagingError(byID(results[i], t.TopicID), req.Version))
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
		}
		resp.Topics, results = append(resp.Topics, topic), results[len(t.Partitions):]
	}
	return resp, nil
}

// asStagingError picks, for a refusal, an error that clients expect of this API.
func asStagingError(err error, version int16) error {
	switch {
	case errors.Is(err, index.ErrFenced):
		return index.ErrStaleProducerEpoch
	case errors.Is(err, index.ErrConcurrent):
		return index.ErrOvertaken
	case errors.Is(err, index.ErrRebalancing), version < 6 && (errors.Is(err, index.ErrStaleMemberEpoch) || errors.Is(err, index.ErrUnknownGroup)):
		return index.ErrWrongGeneration
	}
	return abortableSince(4, version, err)
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
