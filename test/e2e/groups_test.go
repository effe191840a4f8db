//go:build e2e

package e2e

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/protocol/sleep"
	"varve/test/history"
)

const (
	commitPause = 200 * time.Millisecond
	// visit is how long a group's second member stays, and then stays away.
	visit = 4 * time.Second
)

// consumerGroup reads the workload's topic while it rebalances over and over.
// Its members may read a record twice between them, but may skip none, and its
// committed offsets may never go back.
type consumerGroup struct {
	*workload
	name string
	opts []kgo.Opt

	mu          sync.Mutex      // guards all below
	readEnd     map[int32]int64 // by partition; some member has read each offset below
	committed   map[int32]int64 // the highest that was acknowledged or shown
	assignments int
}

// consumeInGroups starts a group of each protocol.
func (l *workload) consumeInGroups(f endpoint) []*consumerGroup {
	l.Helper()
	// A short session soon clears away a member whose first answer was lost.
	classic := l.consumeInGroup(f, "classic", kgo.SessionTimeout(10*time.Second), kgo.HeartbeatInterval(time.Second))
	return []*consumerGroup{classic, l.consumeInGroup(f, "consumer", kgo.ServerSideBalancer())}
}

func (l *workload) consumeInGroup(f endpoint, name string, opts ...kgo.Opt) *consumerGroup {
	l.Helper()
	g := &consumerGroup{workload: l, name: name, readEnd: make(map[int32]int64), committed: make(map[int32]int64)}
	// With rebalances held off, a member commits only what it read in the same generation.
	g.opts = append([]kgo.Opt{
		kgo.ConsumerGroup(name), kgo.ConsumeTopics(workloadTopic),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsAssigned(g.noteAssignment),
	}, opts...)
	reads := l.history.NewConsumer()
	l.run(f, func(ctx context.Context, client *kgo.Client) { g.poll(ctx, client, reads) }, g.opts...)
	l.run(f, func(ctx context.Context, _ *kgo.Client) { g.visit(ctx, f, reads) })
	l.run(f, func(ctx context.Context, client *kgo.Client) {
		_ = g.inspect(ctx, client) // a fault may leave it unanswered
		sleep.For(ctx, commitPause)
	})
	return g
}

func (g *consumerGroup) noteAssignment(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(added[workloadTopic]) > 0 {
		g.assignments++
	}
}

// visit is the whole life of one member.
func (g *consumerGroup) visit(ctx context.Context, f endpoint, reads *history.Consumer) {
	client, err := f.Client(g.opts...)
	if err != nil {
		g.Error(err)
		<-ctx.Done()
		return
	}
	stay, leave := context.WithTimeout(ctx, visit)
	defer leave()
	for stay.Err() == nil {
		g.poll(stay, client, reads)
	}
	client.Close()
	sleep.For(ctx, visit)
}

func (g *consumerGroup) poll(ctx context.Context, client *kgo.Client, reads *history.Consumer) {
	defer sleep.For(ctx, commitPause)
	defer client.AllowRebalance()
	next := make(map[int32]int64)
	records := client.PollFetches(ctx).Records()
	for _, r := range records {
		g.noteRead(r, reads)
		next[r.Partition] = r.Offset + 1
	}
	// The commit is seen through even by a member about to leave, whose successor it would race.
	if client.CommitRecords(g.ctx, records...) == nil {
		g.noteCommitted(next)
	}
}

func (g *consumerGroup) noteRead(r *kgo.Record, reads *history.Consumer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	p, end := history.Partition{Topic: r.Topic, Index: r.Partition}, g.readEnd[r.Partition]
	reads.Seek(p, min(r.Offset, end)) // going back is allowed; the history reports a jump ahead
	reads.Read(p, r.Offset, r.Value)
	g.readEnd[r.Partition] = max(end, r.Offset+1)
}

func (g *consumerGroup) noteCommitted(offsets map[int32]int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for partition, offset := range offsets {
		g.committed[partition] = max(g.committed[partition], offset)
	}
}

func (g *consumerGroup) knownCommits() map[int32]int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.committed)
}

// inspect fetches the group's offsets, and fails the test if any is behind one known before it asked.
func (g *consumerGroup) inspect(ctx context.Context, client *kgo.Client) error {
	known := g.knownCommits()
	offsets, err := kadm.NewClient(client).FetchOffsets(ctx, g.name)
	if err == nil {
		err = offsets.Error()
	}
	if err != nil {
		return err
	}
	shown := make(map[int32]int64)
	offsets.Each(func(o kadm.OffsetResponse) { shown[o.Partition] = o.At })
	for partition, offset := range known {
		if shown[partition] < offset {
			g.Errorf("group %s went back from offset %d to %d in partition %d", g.name, offset, shown[partition], partition)
		}
	}
	g.noteCommitted(shown)
	return nil
}

// awaitCommits waits until the group has committed all that the topic holds now.
func (g *consumerGroup) awaitCommits(f endpoint) {
	g.Helper()
	ends, err := kadm.NewClient(g.client(f)).ListEndOffsets(g.ctx, workloadTopic)
	g.must(errors.Join(err, ends.Error()))
	for partition, end := range ends[workloadTopic] {
		g.await("group "+g.name+" to catch up", func() bool { return g.knownCommits()[partition] >= end.Offset })
	}
}

// check inspects the offsets once more, after the workload has stopped.
func (g *consumerGroup) check(f endpoint) {
	g.Helper()
	g.must(g.inspect(g.ctx, g.client(f)))
	for partition, offset := range g.committed {
		if offset > g.readEnd[partition] {
			g.Errorf("group %s committed offset %d of partition %d, and read only to %d", g.name, offset, partition, g.readEnd[partition])
		}
	}
	g.Logf("group %s committed %v over %d assignments", g.name, g.committed, g.assignments)
}
