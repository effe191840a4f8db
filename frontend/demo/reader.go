package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/frontend/coordinator"
)

// reader is a group's member, by the consumer protocol.
type reader struct {
	group, topic string
	pace         int // the most records that it takes in a round

	member string
	epoch  int32 // zero until it has joined
	owned  []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (r *reader) heartbeat(ctx context.Context, c *broker.Client) error {
	if r.epoch == 0 {
		r.member, r.owned = rand.Text(), []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	answer, err := c.AskAsMember(ctx, coordinator.Caller{ClientID: r.group + "-worker", Host: "in-process"}, &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: r.group, MemberID: r.member, MemberEpoch: r.epoch, RebalanceTimeoutMillis: 30_000,
		SubscribedTopicNames: []string{r.topic}, Topics: r.owned,
	})
	if err != nil {
		return err
	}
	beat := answer.(*kmsg.ConsumerGroupHeartbeatResponse)
	if r.epoch = beat.MemberEpoch; beat.ErrorCode != 0 {
		r.epoch = 0
		return kerr.ErrorForCode(beat.ErrorCode)
	}
	if beat.Assignment != nil {
		r.owned = r.owned[:0]
		for _, t := range beat.Assignment.Topics {
			r.owned = append(r.owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
	return nil
}

// read takes a round of records from each partition that it owns, and commits them.
func (r *reader) read(ctx context.Context, c *broker.Client) error {
	if err := r.heartbeat(ctx, c); err != nil {
		return fmt.Errorf("group %s: %w", r.group, err)
	}
	query := broker.OffsetsQuery{Committer: broker.Committer{Group: r.group, Member: r.member, Epoch: r.epoch}}
	for _, t := range r.owned {
		for _, number := range t.Partitions {
			query.Partitions = append(query.Partitions, broker.PartitionRef{Topic: broker.TopicRef{Name: r.topic}, Number: number})
		}
	}
	found, err := c.FetchOffsets(ctx, []broker.OffsetsQuery{query})
	if err != nil {
		return err
	}
	offsets := found[0].Offsets
	for i, o := range offsets {
		consumed, err := c.Consume(ctx, broker.ConsumeRequest{
			From: []broker.Position{{Partition: o.Partition, Offset: max(o.Offset, 0)}}, MaxRecords: max(r.pace/len(offsets), 1),
		})
		if err != nil {
			return err
		}
		offsets[i].Offset = consumed.Partitions[0].Next
		consumed.Release()
	}
	refusals, err := c.CommitOffsets(ctx, query.Committer, offsets).Wait(ctx)
	return errors.Join(append(refusals, found[0].Err, err)...)
}
