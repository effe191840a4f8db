package broker

import (
	"context"

	"varve/index"
	"varve/tiering"
)

// Each partition of an answer gets an equal share of stretchBudget, within these bounds.
const (
	stretchBudget = 100_000
	minStretches  = 3
	maxStretches  = 64
)

// StorageResult is where a partition's records are, or why that is unknown.
type StorageResult struct {
	Stretches []tiering.Stretch // cover its offsets, in order
	Err       error
}

// Storage says which offsets of each partition are local to this frontend, fresh
// in shared storage, or archived.
func (c *Client) Storage(ctx context.Context, refs []PartitionRef) ([]StorageResult, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	tiers, err := c.tiers.NewTierMap()
	if err != nil {
		return nil, err
	}
	limit := min(max(stretchBudget/max(len(refs), 1), minStretches), maxStretches)
	results := make([]StorageResult, len(refs))
	for i, ref := range refs {
		_, p, err := c.findPartition(index.OpDescribe, ref)
		if err == nil {
			results[i].Stretches, err = tiers.Of(p, limit)
		}
		results[i].Err = err
	}
	return results, nil
}

// StoredBytes gives the size of a partition's batches, as the local index has
// it. Finding the topic takes the barrier.
func (c *Client) StoredBytes(t *index.Topic, number int32) (int64, error) {
	if err := c.Authorize(index.OpDescribe, OfTopic(t.Name)); err != nil {
		return 0, err
	}
	bounds, err := c.index.Bounds(t.Partition(number))
	return bounds.Bytes, err
}
