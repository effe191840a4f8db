// Package demo makes sample traffic in the frontend's own process: a few topics,
// a group that keeps up, and one that falls behind.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"varve/frontend/broker"
	"varve/index"
)

// With these settings, the local tier holds only the newest of the fresh
// segments, so all three tiers are in use from the first merge on.
const (
	CacheSize     = 2 << 20
	MergeInterval = 20 * time.Second
	DeleteGrace   = time.Minute
)

const user = "demo"

// feed is a topic, and what is published to it.
type feed struct {
	broker.TopicSpec
	every time.Duration
	// records gives one round's. The load swings between 0.5 and 1.5.
	records func(load float64) []broker.NewRecord
}

// Retention keeps the bucket to a few hundred megabytes.
var feeds = []feed{
	{broker.TopicSpec{Name: "orders", Partitions: 6, Settings: map[string]string{"retention.ms": "3600000"}}, 500 * time.Millisecond, orders},
	{broker.TopicSpec{Name: "telemetry", Partitions: 8, Settings: map[string]string{"retention.ms": "600000"}}, 2 * time.Second, telemetry},
	{broker.TopicSpec{Name: "customers", Partitions: 2, Settings: map[string]string{"cleanup.policy": "compact"}}, 2 * time.Second, customers},
}

// Run makes traffic until ctx ends. A round that fails is logged and left out.
func Run(ctx context.Context, b *broker.Broker, log *zap.Logger) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	repeat := func(every time.Duration, round func(context.Context, *broker.Client) error) {
		tasks.Go(func() {
			// Half a period late, a round never falls on the edge between two of a chart's samples.
			for next := time.Now().Add(every / 2); ; next = next.Add(every) {
				select {
				case <-time.After(time.Until(next)):
				case <-ctx.Done():
					return
				}
				if time.Since(next) > every {
					continue // the machine has been busy or asleep
				}
				// A client that stayed would have every fresh segment kept in memory for it.
				c, err := b.Insider(ctx, user)
				if err == nil {
					err = round(ctx, c)
					c.Close()
				}
				if err != nil && ctx.Err() == nil {
					log.Warn("the demo missed a round", zap.Error(err))
				}
			}
		})
	}
	for _, f := range feeds {
		repeat(f.every, f.publish)
	}
	repeat(time.Second, (&reader{group: "billing", topic: "orders", pace: 1000}).read)
	repeat(time.Second, (&reader{group: "analytics", topic: "orders", pace: 12}).read)
}

// publish makes the topic again if it has been deleted.
func (f feed) publish(ctx context.Context, c *broker.Client) error {
	if c.LocalTopic(f.Name).Err != nil {
		made, err := c.CreateTopics(ctx, []broker.TopicSpec{f.TopicSpec}, false)
		if err == nil && !errors.Is(made[0].Err, index.ErrTopicExists) {
			err = made[0].Err
		}
		if err != nil {
			return fmt.Errorf("create %s: %w", f.Name, err)
		}
	}
	load := 1 + 0.5*math.Sin(float64(time.Now().UnixMilli())/7000)
	placed, err := c.Publish(ctx, f.Name, f.records(load)).Wait()
	for _, p := range placed {
		err = cmp.Or(err, p.Err)
	}
	if err != nil {
		return fmt.Errorf("publish to %s: %w", f.Name, err)
	}
	return nil
}
