package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

// offsetCommit starts an OffsetCommit. Like a produce it is answered by the
// connection's pipeline, so commits sent without waiting share journal entries.
// The retention time of v2-v4 is ignored in favour of the frontend's own.
//
//	v1 member and generation · v6 leader epoch · v7 instance id · v8 flexible ·
//	v9 member epoch · v10 topic ids
func (c *call) offsetCommit() error {
	req := c.request.(*kmsg.OffsetCommitRequest)
	who := broker.Committer{Group: req.Group, Member: req.MemberID, Instance: orEmpty(req.InstanceID), Epoch: req.Generation}
	var offsets []broker.GroupOffset
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			offsets = append(offsets, broker.GroupOffset{
				Partition: partitionRef(t.Topic, t.TopicID, p.Partition), Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: orEmpty(p.Metadata),
			})
		}
	}
	committing := c.client.CommitOffsets(c.link.Context, who, offsets)
	c.link.Defer(&pendingCommit{c.detach(), committing})
	return nil
}

type pendingCommit struct {
	call
	committing *broker.Committing
}

// Answer implements listener.Pending.
func (p *pendingCommit) Answer() error {
	results, err := p.committing.Wait(p.link.Context)
	if err != nil {
		return err
	}
	req := p.request.(*kmsg.OffsetCommitRequest)
	resp := &kmsg.OffsetCommitResponse{Version: req.Version}
	for _, t := range req.Topics {
		topic := kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for i, part := range t.Partitions {
			err := byID(results[i], t.TopicID)
			if req.Version < 9 && errors.Is(err, index.ErrUnknownGroup) {
				err = index.ErrWrongGeneration
			}
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: part.Partition, ErrorCode: p.code(err)})
		}
		resp.Topics, results = append(resp.Topics, topic), results[len(t.Partitions):]
	}
	return p.respond(resp)
}
