package service

import (
	"cmp"
	"fmt"

	"varve/frontend/broker"
	"varve/protocol/api"
)

// outsider is someone who uses a group's offsets without being its member.
func outsider(group string) (broker.Committer, error) {
	if group == "" {
		return broker.Committer{}, fmt.Errorf("%w: the group has no name", ErrInvalid)
	}
	return broker.Committer{Group: group, Epoch: -1}, nil
}

func (c *call) commitOffsets(req *api.CommitOffsetsRequest) finish {
	who, err := outsider(req.GetGroup())
	if err := cmp.Or(err, checkPositions(req.GetPositions(), 0)); err != nil {
		return refuse(err)
	}
	if len(req.GetPositions()) == 0 {
		return refuse(fmt.Errorf("%w: there are no positions to commit", ErrInvalid))
	}
	offsets := make([]broker.GroupOffset, len(req.GetPositions()))
	for i, p := range req.GetPositions() {
		offsets[i] = broker.GroupOffset{Partition: partitionOf(req.GetTopic(), p.GetPartition()), Offset: p.GetOffset(), LeaderEpoch: -1}
	}
	committing := c.client.CommitOffsets(c.ctx, who, offsets)
	return func(a *api.Answer) error {
		refusals, err := committing.Wait(c.ctx)
		if err != nil {
			return UnknownOutcome(err)
		}
		for i, refusal := range refusals {
			if refusal != nil {
				return InPartition(offsets[i].Partition, refusal)
			}
		}
		a.Response = &api.Answer_CommitOffsets{CommitOffsets: new(api.CommitOffsetsResponse)}
		return nil
	}
}

func (c *call) fetchOffsets(req *api.FetchOffsetsRequest, a *api.Answer) error {
	who, err := outsider(req.GetGroup())
	if err != nil {
		return err
	}
	t, err := c.topic(req.GetTopic())
	if err != nil {
		return err
	}
	query := broker.OffsetsQuery{Committer: who}
	for number := range t.Partitions {
		query.Partitions = append(query.Partitions, partitionOf(t.Name, number))
	}
	found, err := c.client.FetchOffsets(c.ctx, []broker.OffsetsQuery{query})
	if err != nil {
		return Unavailable(err)
	}
	if found[0].Err != nil {
		return found[0].Err
	}
	resp := new(api.FetchOffsetsResponse)
	for _, o := range found[0].Offsets {
		if o.Err != nil {
			return InPartition(o.Partition, o.Err)
		}
		if o.Offset < 0 {
			o.Offset = api.Start
		}
		resp.Positions = append(resp.Positions, position(o.Partition.Number, o.Offset))
	}
	a.Response = &api.Answer_FetchOffsets{FetchOffsets: resp}
	return nil
}
