package sim

import (
	"context"
	"errors"
	"time"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/sleep"
	"varve/test/history"
)

// consumer reads every partition from its start, through whichever frontend.
type consumer struct {
	*workload
	dice  dice
	reads *history.Consumer
	next  map[*partition]int64
	ends  map[*partition]int64 // the last high watermarks
	// onRecord, if set, is shown each record too.
	onRecord func(*partition, batch.Record)
}

func (w *workload) newConsumer() *consumer {
	return &consumer{workload: w, dice: w.dice.fork(), reads: w.history.NewConsumer(), next: map[*partition]int64{}, ends: map[*partition]int64{}}
}

// run reads on for a while, sometimes after going back to replay history.
func (c *consumer) run(ctx context.Context, client *broker.Client) (err error) {
	if p := pick(c.dice, c.partitions()...); c.dice.oneIn(3) {
		c.next[p] = c.dice.Int64N(c.next[p] + 1)
		c.reads.Seek(p.name, c.next[p])
	}
	ctx, cancel := context.WithTimeout(ctx, c.dice.between(time.Second, 8*time.Second))
	defer cancel()
	for err == nil && sleep.For(ctx, c.dice.between(0, 300*time.Millisecond)) {
		err = c.fetch(ctx, client, c.partitions())
	}
	return err
}

// readAll reads each partition up to where it ends now.
func (c *consumer) readAll(ctx context.Context, client *broker.Client) error {
	for _, p := range c.partitions() {
		_, end, _, err := c.bounds(ctx, client, p)
		for err == nil && c.next[p] < end && !p.topic.doomed.Load() {
			err = errors.Join(c.fetch(ctx, client, []*partition{p}), ctx.Err())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) fetch(ctx context.Context, client *broker.Client, partitions []*partition) error {
	request := broker.FetchRequest{MinBytes: 1, MaxBytes: pick(c.dice, 2000, 1<<20), MaxWait: 500 * time.Millisecond}
	for _, p := range partitions {
		request.Partitions = append(request.Partitions, broker.FetchPartition{Partition: p.ref, Offset: c.next[p], MaxBytes: pick(c.dice, 1, 3000, 1<<20)})
	}
	fetched, err := client.Fetch(ctx, request)
	defer broker.Release(fetched)
	for i := 0; i < len(fetched) && err == nil; i++ {
		p, got := partitions[i], fetched[i]
		if errors.Is(got.Err, index.ErrOffsetOutOfRange) {
			err = c.skipToStart(ctx, client, p)
		} else if c.accepts(p.topic, "fetch", got.Err) {
			c.take(p, got)
		}
	}
	return err
}

// skipToStart leaves it to the history to judge whether the records might go.
func (c *consumer) skipToStart(ctx context.Context, client *broker.Client, p *partition) error {
	start, end, known, err := c.bounds(ctx, client, p)
	if known && start <= c.next[p] {
		c.t.Errorf("offset %d of %v was out of range, but it holds [%d, %d)", c.next[p], p.name, start, end)
	}
	c.next[p] = max(c.next[p], start)
	return err
}

func (c *consumer) take(p *partition, got broker.Fetched) {
	p.reach(got.LogStart, got.HighWatermark)
	from := c.next[p]
	for rest := got.Batches; len(rest) > 0; {
		b, after, err := batch.Next(rest)
		if err == nil {
			rest, err = after, b.Verify()
		}
		if !c.accepts(p.topic, "check a fetched batch", err) {
			return
		}
		for r, err := range b.Records() {
			if !c.accepts(p.topic, "decode a fetched record", err) || r.Offset < from && b.BaseOffset()+int64(b.Span()) > from {
				continue
			}
			c.reads.Read(p.name, r.Offset, r.Value)
			if c.next[p] = r.Offset + 1; c.onRecord != nil {
				c.onRecord(p, r)
			}
		}
	}
	if seen := max(c.next[p], c.ends[p]); seen > got.HighWatermark {
		c.t.Errorf("%v was seen to reach offset %d, but is now said to end at %d", p.name, seen, got.HighWatermark)
	}
	c.ends[p] = got.HighWatermark
}
