package broker

import (
	"context"
	"errors"
	"math"

	"golang.org/x/sync/errgroup"

	"varve/index"
	"varve/protocol/batch"
)

// The times that stand for a place in the log, numbered as in Kafka.
const (
	Latest       = -1
	Earliest     = -2
	MaxTimestamp = -3
)

// parallelSeeks bounds the extents that one request reads at once.
const parallelSeeks = 16

// OffsetQuery asks for the first offset whose timestamp is at or after Time, in
// Unix milliseconds, or for one of the places above.
type OffsetQuery struct {
	Partition PartitionRef
	Time      int64
	Committed bool // look no further than the stable offset
}

// FoundOffset answers an OffsetQuery. Offset is -1 if there is no such record,
// and Timestamp is -1 unless a record was looked for and found.
type FoundOffset struct {
	Err               error
	Offset, Timestamp int64
}

var notFound = FoundOffset{Offset: -1, Timestamp: -1}

// ListOffsets answers each query, reflecting all that was acknowledged before.
func (c *Client) ListOffsets(ctx context.Context, queries []OffsetQuery) ([]FoundOffset, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	found := make([]FoundOffset, len(queries))
	var seeks errgroup.Group
	seeks.SetLimit(parallelSeeks)
	for i, q := range queries {
		answer := func() error {
			var err error
			if found[i], err = c.findOffset(ctx, q); err != nil {
				found[i] = FoundOffset{err, -1, -1}
			}
			return ctx.Err()
		}
		if q.Time == Latest || q.Time == Earliest {
			_ = answer()
		} else {
			seeks.Go(answer)
		}
	}
	return found, seeks.Wait()
}

func (c *Client) findOffset(ctx context.Context, q OffsetQuery) (FoundOffset, error) {
	_, p, err := c.findPartition(index.OpDescribe, q.Partition)
	if err != nil {
		return notFound, err
	}
	for {
		bounds, err := c.index.Bounds(p)
		var found FoundOffset
		if q.Committed {
			bounds.Next = bounds.Stable
		}
		switch {
		case err != nil:
		case q.Time == Latest:
			found = FoundOffset{Offset: int64(bounds.Next), Timestamp: -1}
		case q.Time == Earliest:
			found = FoundOffset{Offset: int64(bounds.Start), Timestamp: -1}
		case q.Time == MaxTimestamp:
			found, err = c.findNewest(ctx, p, bounds.Start)
		default:
			found, err = c.findTime(ctx, p, bounds.Start, q.Time)
		}
		if q.Committed && q.Time != Latest && q.Time != Earliest && found.Offset >= int64(bounds.Stable) {
			found = notFound
		}
		if !errors.Is(err, index.ErrOffsetOutOfRange) { // trimmed while we looked
			return found, err
		}
	}
}

// findTime gives the first record at or after both an offset and a time.
func (b *Broker) findTime(ctx context.Context, p index.Partition, from index.Offset, time int64) (FoundOffset, error) {
	for {
		e, err := b.index.FindTime(p, from, time)
		if err != nil || e.Size == 0 {
			return notFound, err
		}
		found := notFound
		err = b.scan(ctx, p, max(from, e.Base), e.Next, time, func(r batch.Record) bool {
			found = FoundOffset{Offset: r.Offset, Timestamp: r.Timestamp}
			return false
		})
		if err != nil || found != notFound {
			return found, err
		}
		from = e.Next // its late timestamp was in a part that has been trimmed
	}
}

// findNewest gives the first record with the greatest timestamp.
func (b *Broker) findNewest(ctx context.Context, p index.Partition, start index.Offset) (FoundOffset, error) {
	greatest, err := b.index.MaxTimestamp(p, start)
	if err != nil {
		return notFound, err
	}
	// The index cannot tell what is left in an extent that is partly trimmed.
	first, err := b.index.FindTime(p, start, math.MinInt64)
	if err == nil && first.Size > 0 && first.Base < start {
		err = b.scan(ctx, p, start, first.Next, greatest, func(r batch.Record) bool {
			greatest = max(greatest, r.Timestamp)
			return true
		})
	}
	if err != nil || greatest < 0 {
		return notFound, err
	}
	return b.findTime(ctx, p, start, greatest)
}

// scan shows visit the records in [from, next) that are no older than a time,
// for as long as it returns true.
func (b *Broker) scan(ctx context.Context, p index.Partition, from, next index.Offset, time int64, visit func(batch.Record) bool) error {
	for found, err := range b.tiers.Batches(ctx, p, from, next) {
		if err != nil {
			return err
		}
		if found.MaxTimestamp() < time {
			continue
		}
		for r, err := range found.Records() {
			if err != nil {
				return err
			}
			if r.Offset >= int64(from) && r.Timestamp >= time && !visit(r) {
				return nil
			}
		}
	}
	return nil
}

// ErrOnlyCompacted means that a topic's cleanup.policy lets no records be cut off.
var ErrOnlyCompacted = errors.New("the topic is compacted; add delete to its cleanup.policy to delete records")
