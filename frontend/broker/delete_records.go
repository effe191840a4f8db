package broker

import (
	"cmp"
	"context"

	"varve/index"
)

// Cut asks that a partition's records before an offset be deleted; Latest
// stands for its end.
type Cut struct {
	Partition PartitionRef
	Offset    int64
}

// DeleteRecords gives, as each Offset, where the partition now starts.
func (c *Client) DeleteRecords(ctx context.Context, cuts []Cut) ([]FoundOffset, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	results := make([]FoundOffset, len(cuts))
	var known []index.Cut
	var slots []int
	for i, cut := range cuts {
		topic, p, err := c.findPartition(index.OpDelete, cut.Partition)
		if err == nil && topic.Policy.OnlyCompacts() {
			err = ErrOnlyCompacted
		}
		err = cmp.Or(err, c.checkWritable())
		if results[i] = (FoundOffset{err, -1, -1}); err == nil {
			known, slots = append(known, index.Cut{Partition: p, Start: index.Offset(cut.Offset)}), append(slots, i)
		}
	}
	for first := 0; first < len(known); first += index.MaxCuts {
		starts, err := index.Propose(ctx, c.journal, &index.Trim{Cuts: known[first:min(first+index.MaxCuts, len(known))]})
		if err != nil {
			return nil, err
		}
		for i, start := range starts.Each {
			result := &results[slots[first+i]]
			if result.Err = start.Refusal.Err(); result.Err == nil {
				result.Offset = int64(start.Offset)
			}
		}
	}
	return results, nil
}
