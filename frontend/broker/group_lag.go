package broker

import (
	"context"
	"iter"

	"varve/index"
)

// Lag is how many of the offsets [start, end) lie at or after a committed one.
func Lag(committed, start, end int64) int64 { return end - max(start, min(committed, end)) }

// PartitionLag is how far a group is behind in a partition that holds [Start, End).
type PartitionLag struct {
	Topic                      string
	Partition                  int32
	Committed, Start, End, Lag int64
	CommitTime                 int64 // in Unix milliseconds
}

// GroupLag is how far a group is behind wherever it has committed an offset.
type GroupLag struct {
	Group      string
	Partitions []PartitionLag // a topic's are together, and in order
	Total      int64
	Err        error
}

// GroupLags answers for each group, reflecting all that was acknowledged before.
// It leaves out the topics that the client may not describe. Each answer is made
// as it is asked for, since together they may hold every offset of the cluster.
func (c *Client) GroupLags(ctx context.Context, groups []string) (iter.Seq2[int, GroupLag], error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	return func(yield func(int, GroupLag) bool) {
		for i, group := range groups {
			if !yield(i, c.groupLag(group)) {
				return
			}
		}
	}, nil
}

func (c *Client) groupLag(group string) GroupLag {
	g := GroupLag{Group: group, Err: c.Authorize(index.OpDescribe, OfGroup(group))}
	if g.Err != nil {
		return g
	}
	for p := range c.partitionLags(group) {
		if c.May(index.OpDescribe, OfTopic(p.Topic)) {
			g.Partitions, g.Total = append(g.Partitions, p), g.Total+p.Lag
		}
	}
	return g
}

// partitionLags reads the local index, and judges nothing.
func (b *Broker) partitionLags(group string) iter.Seq[PartitionLag] {
	return func(yield func(PartitionLag) bool) {
		for _, o := range b.cfg.Coordinator.Index().Offsets(group) {
			bounds, err := b.index.Bounds(o.Partition)
			if err != nil || o.Topic.Name == "" {
				continue // the topic has been deleted
			}
			committed, start, end := int64(o.Offset), int64(bounds.Start), int64(bounds.Next)
			if !yield(PartitionLag{o.Topic.Name, o.Partition.Number, committed, start, end, Lag(committed, start, end), o.Time}) {
				return
			}
		}
	}
}
