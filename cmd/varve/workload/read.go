package workload

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Cursor is a place in a topic, with a summary of the records that led there.
type Cursor struct {
	topic   *Topic
	next    []int64 // by partition
	records int64
	digest  uint64
}

// Start gives a cursor at the topic's beginning.
func (t *Topic) Start() *Cursor { return &Cursor{topic: t, next: make([]int64, t.Partitions)} }

func (c *Cursor) clone() *Cursor {
	twin := *c
	twin.next = slices.Clone(c.next)
	return &twin
}

// Behind gives the number of acknowledged records that the cursor has not passed.
func (c *Cursor) Behind() int64 { return c.topic.Sent.Records.Load() - c.records }

// Pass moves past a record, unless it is out of order or is no payload.
func (c *Cursor) Pass(r *kgo.Record) error {
	switch {
	case int(r.Partition) >= len(c.next):
		return fmt.Errorf("partition %d holds a record, but none was sent there", r.Partition)
	case r.Offset != c.next[r.Partition]:
		return fmt.Errorf("partition %d gave offset %d, want %d", r.Partition, r.Offset, c.next[r.Partition])
	case !c.topic.Payloads.holds(r.Value):
		return fmt.Errorf("partition %d offset %d holds a value that was not sent", r.Partition, r.Offset)
	}
	c.next[r.Partition]++
	c.records++
	c.digest += c.topic.Sent.weigh(r)
	return nil
}

// Verify fails unless the cursor has passed exactly what was acknowledged, at the
// offsets that were acknowledged.
func (c *Cursor) Verify() error {
	if c.Behind() != 0 || c.digest != c.topic.Sent.Digest.Load() {
		return fmt.Errorf("the %d records read are not the %d acknowledged", c.records, c.topic.Sent.Records.Load())
	}
	return nil
}

func (c *Cursor) offsets() map[string]map[int32]kgo.Offset {
	offsets := make(map[int32]kgo.Offset, len(c.next))
	for partition, next := range c.next {
		offsets[int32(partition)] = kgo.NewOffset().At(next).WithEpoch(-1)
	}
	return map[string]map[int32]kgo.Offset{c.topic.Name: offsets}
}

// CatchUp reads to the topic's end with one default consumer, and verifies.
func (c *Cursor) CatchUp(ctx context.Context) (Transfer, error) {
	began, records := time.Now(), c.Behind()
	client, err := c.topic.Connect(kgo.ConsumePartitions(c.offsets()))
	if err != nil {
		return Transfer{}, err
	}
	defer client.Close()
	if err := c.poll(ctx, client, records, nil); err != nil {
		return Transfer{}, err
	}
	return c.topic.Transfer(records, time.Since(began)), c.Verify()
}

// poll passes at least so many records, and shows each to seen, if there is one.
func (c *Cursor) poll(ctx context.Context, client *kgo.Client, records int64, seen func(*kgo.Record, time.Time)) error {
	var progress atomic.Int64
	ctx, stop := watch(ctx, &progress, "record")
	defer stop()
	for first := c.records; c.records-first < records; progress.Store(c.records) {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			return fmt.Errorf("read %s, after %d of %d records: %w", c.topic.Name, c.records-first, records, err)
		}
		now := time.Now()
		for r := range fetches.RecordsAll() {
			if err := c.Pass(r); err != nil {
				return err
			}
			if seen != nil {
				seen(r, now)
			}
		}
	}
	return nil
}
