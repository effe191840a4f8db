package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"varve/frontend/broker"
	"varve/index"
	"varve/test/history"
)

// topic is what clients know for sure of one topic. One made again is another.
type topic struct {
	ref        broker.TopicRef
	policy     index.Policy
	partitions []*partition
	// doomed is set before its deletion is asked for, and gone once that is acknowledged.
	doomed, gone atomic.Bool
}

type partition struct {
	topic *topic
	ref   broker.PartitionRef
	name  history.Partition

	mu sync.Mutex // guards the rest
	// Some client has been told that the log reaches these offsets.
	start, end int64
	stamps     map[int64]time.Time // of the acknowledged batches, by offset
}

// createTopic makes a topic, or finds the one that an earlier attempt made.
func createTopic(ctx context.Context, client *broker.Client, spec broker.TopicSpec) (*topic, error) {
	if _, err := client.CreateTopics(ctx, []broker.TopicSpec{spec}, false); err != nil {
		return nil, err
	}
	results, err := client.Topics(ctx, []broker.TopicRef{{Name: spec.Name}}, false)
	if err != nil {
		return nil, err
	} else if results[0].Err != nil {
		return nil, results[0].Err
	}
	found := results[0].Topic
	t := &topic{ref: broker.TopicRef{UUID: found.UUID}, policy: found.Policy}
	for number := range found.Partitions {
		t.partitions = append(t.partitions, &partition{
			topic: t, ref: broker.PartitionRef{Topic: t.ref, Number: number}, stamps: map[int64]time.Time{},
			name: history.Partition{Topic: fmt.Sprintf("%s-%d", spec.Name, found.ID), Index: number},
		})
	}
	return t, nil
}

// deleteTopic succeeds also if an earlier attempt did.
func (w *workload) deleteTopic(ctx context.Context, client *broker.Client, t *topic) error {
	t.doomed.Store(true)
	for _, p := range t.partitions {
		w.history.Trim(p.name, math.MaxInt64)
	}
	results, err := client.DeleteTopics(ctx, []broker.TopicRef{t.ref})
	if err == nil {
		w.accepts(t, "delete a topic", results[0].Err)
		t.gone.Store(true)
		w.paths.add("deleted a topic", 1)
	}
	return err
}

// deleteRecords moves the start of a partition to an offset that it has reached.
func (w *workload) deleteRecords(ctx context.Context, client *broker.Client, p *partition, offset int64) error {
	w.history.Trim(p.name, offset)
	results, err := client.DeleteRecords(ctx, []broker.Cut{{Partition: p.ref, Offset: offset}})
	if err == nil && w.accepts(p.topic, "delete records", results[0].Err) {
		p.reach(offset, offset)
		w.paths.add("deleted records", 1)
	}
	return err
}

// accepts reports whether an answer about a topic is a success. The only failure
// that passes is that a doomed topic is unknown.
func (w *workload) accepts(t *topic, what string, err error) bool {
	if err != nil && (!errors.Is(err, index.ErrUnknownTopic) || !t.doomed.Load()) {
		w.t.Errorf("%s: %s of %s: %v", time.Now().UTC().Format(time.StampMilli), what, t.partitions[0].name.Topic, err)
	}
	return err == nil
}

func (p *partition) reach(start, end int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.start, p.end = max(p.start, start), max(p.end, end)
}

func (p *partition) reached() (start, end int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.start, p.end
}

func (p *partition) stamp(offset int64, at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stamps[offset] = at
}

// bounds asks for a partition's offsets, which must reflect all that any client
// was told before. It gives known as false for a deleted topic.
func (w *workload) bounds(ctx context.Context, client *broker.Client, p *partition) (start, end int64, known bool, err error) {
	leastStart, leastEnd := p.reached()
	found, err := client.ListOffsets(ctx, []broker.OffsetQuery{{Partition: p.ref, Time: broker.Earliest}, {Partition: p.ref, Time: broker.Latest}})
	if err != nil || !w.accepts(p.topic, "list offsets", cmp.Or(found[0].Err, found[1].Err)) {
		return 0, 0, false, err
	}
	if start, end = found[0].Offset, found[1].Offset; start < leastStart || end < leastEnd {
		w.t.Errorf("%v is said to hold [%d, %d), after a client was told [%d, %d)", p.name, start, end, leastStart, leastEnd)
	}
	p.reach(start, end)
	if p.topic.policy.Expires() && start > 0 {
		w.checkExpiry(p, start, end)
	}
	return start, end, true, nil
}

// checkExpiry makes sure that retention took only what it might.
func (w *workload) checkExpiry(p *partition, start, end int64) {
	w.history.Trim(p.name, start)
	w.paths.add("records expired", 1)
	policy := p.topic.policy
	if policy.RetentionMillis < 0 {
		if start == end {
			w.t.Errorf("%v was emptied to meet a size limit of %d", p.name, policy.RetentionBytes)
		}
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for offset, at := range p.stamps {
		if offset >= start {
			continue
		}
		if age := time.Since(at).Milliseconds(); age < policy.RetentionMillis {
			w.t.Errorf("%v offset %d expired at the age of %d ms, before %d", p.name, offset, age, policy.RetentionMillis)
		}
		delete(p.stamps, offset)
	}
}
