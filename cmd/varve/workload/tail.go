package workload

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// Tail is a producer on a fixed schedule, followed by groups of one member each.
type Tail struct {
	Groups    []string // at least one
	PerSecond int
	Records   int
	Options   []kgo.Opt // the producer's
	// Settled, if there is one, is called between the last join and the first timed record.
	Settled func()
}

// Tail gives, for every group and record, the time from when the record was due
// to be sent until the group had it. Each group reads from the cursor, and is
// verified. The cursor ends at the topic's end.
func (c *Cursor) Tail(ctx context.Context, load Tail) ([]time.Duration, error) {
	t := c.topic
	// A member that has a record from each partition has joined and is fetching from all.
	p, err := t.pacer(ctx, int(t.Partitions), load.Options)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	members := make([]*member, len(load.Groups))
	for i, group := range load.Groups {
		if members[i], err = c.join(group); err != nil {
			return nil, err
		}
		defer members[i].client.Close()
	}
	for _, m := range members {
		if err := m.poll(ctx, m.client, m.Behind(), nil); err != nil {
			return nil, err
		}
	}
	if load.Settled != nil {
		load.Settled()
	}

	plan := schedule{time.Now(), load.PerSecond}
	running, ctx := errgroup.WithContext(ctx)
	for _, m := range members {
		running.Go(func() error { return m.time(ctx, plan, load.Records) })
	}
	running.Go(func() error {
		_, err := p.follow(plan, func(i int) bool { return i < load.Records && ctx.Err() == nil })
		return err
	})
	if err := running.Wait(); err != nil {
		return nil, err
	}
	var times []time.Duration
	for _, m := range members {
		if err := m.Verify(); err != nil {
			return nil, err
		}
		times = append(times, m.times...)
	}
	*c = *members[0].Cursor
	return times, nil
}

type member struct {
	*Cursor
	client *kgo.Client
	times  []time.Duration
}

func (c *Cursor) join(group string) (m *member, err error) {
	m = &member{Cursor: c.clone()}
	from := c.offsets()
	m.client, err = c.topic.Connect(kgo.ConsumerGroup(group), kgo.ConsumeTopics(c.topic.Name),
		kgo.AdjustFetchOffsetsFn(func(_ context.Context, committed map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			for partition := range committed[c.topic.Name] {
				committed[c.topic.Name][partition] = from[c.topic.Name][partition]
			}
			return committed, nil
		}))
	return m, err
}

// time reads a schedule's records. They go round-robin from one producer, so a
// record's place tells which it is, and so when it was due.
func (m *member) time(ctx context.Context, plan schedule, records int) error {
	first := slices.Clone(m.next)
	m.times = make([]time.Duration, 0, records)
	return m.poll(ctx, m.client, int64(records), func(r *kgo.Record, now time.Time) {
		i := int(r.Offset-first[r.Partition])*len(first) + int(r.Partition)
		m.times = append(m.times, now.Sub(plan.due(i)))
	})
}
