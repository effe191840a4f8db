package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/sleep"
)

const commitInterval = 2 * time.Second

// membership gives a reader the partitions that a group assigns, and commits how
// far they are printed. Its client only belongs to the group; the reader fetches.
type membership struct {
	*reader
	fail  context.CancelCauseFunc
	owned map[partitionID]bool // guarded by delivering
	// committing keeps commits in order, and guards the cursors' committed. It is taken before delivering.
	committing sync.Mutex
}

// runInGroup is run, for the partitions that the group gives this member.
func (r *reader) runInGroup(ctx context.Context, c *connection, balancer string, to sink) error {
	reading, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	m := &membership{reader: r, fail: fail, owned: map[partitionID]bool{}}
	opts, err := m.options(balancer)
	if err != nil {
		return err
	}
	member, err := c.open(ctx, opts...)
	if err != nil {
		return err
	}
	var committer sync.WaitGroup
	committer.Go(func() {
		for ; reading.Err() == nil; sleep.For(reading, commitInterval) {
			_ = m.commit(context.WithoutCancel(ctx), member.Client) // the next one makes up for it
		}
	})
	if err = r.run(reading, to); errors.Is(err, context.Canceled) && ctx.Err() == nil {
		err = context.Cause(reading)
	}
	fail(nil)
	committer.Wait()
	if failure := m.commit(context.WithoutCancel(ctx), member.Client); failure != nil {
		err = failure
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), interruptGrace)
	defer cancel()
	_ = member.LeaveGroupContext(leaving) // or else its session times out
	member.Close()
	return err
}

func (m *membership) options(balancer string) ([]kgo.Opt, error) {
	opts := []kgo.Opt{
		kgo.ConsumerGroup(m.group), kgo.DisableAutoCommit(), kgo.WithHooks(m), kgo.MetadataMaxAge(discoveryInterval),
		kgo.OnPartitionsAssigned(m.onAssigned), kgo.AdjustFetchOffsetsFn(m.onOffsets), kgo.OnPartitionsRevoked(m.onRevoked), kgo.OnPartitionsLost(m.onLost),
		kgo.Balancers(map[string]kgo.GroupBalancer{
			"cooperative-sticky": kgo.CooperativeStickyBalancer(), "sticky": kgo.StickyBalancer(),
			"range": kgo.RangeBalancer(), "roundrobin": kgo.RoundRobinBalancer(),
		}[balancer]),
	}
	if !m.regex {
		return append(opts, kgo.ConsumeTopics(m.topics...)), nil
	}
	patterns, err := wholeNames(m.topics)
	var expressions []string
	for _, pattern := range patterns {
		expressions = append(expressions, pattern.String())
	}
	return append(opts, kgo.ConsumeRegex(), kgo.ConsumeTopics(expressions...)), err
}

// OnGroupManageError implements kgo.HookGroupManageError. The client would try to join for ever.
func (m *membership) OnGroupManageError(err error) {
	for _, final := range []error{kerr.InconsistentGroupProtocol, kerr.InvalidGroupID, kerr.GroupAuthorizationFailed, kerr.GroupMaxSizeReached} {
		if errors.Is(err, final) {
			m.fail(fmt.Errorf("join group %q: %w", m.group, err))
		}
	}
}

func (m *membership) onAssigned(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
	m.delivering.Lock()
	defer m.delivering.Unlock()
	for topic, numbers := range assigned {
		for _, number := range numbers {
			m.owned[partitionID{topic, number}] = true
		}
	}
}

// onOffsets starts the reader on new partitions, and leaves the client none to
// fetch. They may have been revoked again by now.
func (m *membership) onOffsets(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	planned, err := m.plan(ctx, slices.Collect(maps.Keys(offsets)))
	if err != nil {
		return nil, err
	}
	m.delivering.Lock()
	defer m.delivering.Unlock()
	var added []*cursor
	for _, c := range planned {
		offset, isNew := offsets[c.topic][c.number]
		if !isNew || !m.owned[c.partitionID] {
			continue
		}
		if at := offset.EpochOffset().Offset; at >= 0 {
			if at < c.start {
				m.warnOfDeleted(c.partitionID, at, c.start)
			}
			c.startAt(at)
			c.committed = at
		}
		added = append(added, c)
	}
	m.add(added)
	return map[string]map[int32]kgo.Offset{}, nil
}

func (m *membership) onRevoked(ctx context.Context, cl *kgo.Client, revoked map[string][]int32) {
	m.committing.Lock()
	defer m.committing.Unlock()
	if err := m.commitThese(ctx, cl, m.release(revoked)); err != nil {
		warn(m.cmd, "Some records will be read again: %v", err)
	}
}

func (m *membership) onLost(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	m.release(lost)
}

// release stops reading some partitions, and gives their cursors.
func (m *membership) release(partitions map[string][]int32) (released []*cursor) {
	m.delivering.Lock()
	defer m.delivering.Unlock()
	for topic, numbers := range partitions {
		for _, number := range numbers {
			delete(m.owned, partitionID{topic, number})
		}
	}
	m.drop(func(c *cursor) bool {
		if c.dropped = !m.owned[c.partitionID]; c.dropped {
			released = append(released, c)
		}
		return c.dropped
	})
	return released
}

func (m *membership) commit(ctx context.Context, cl *kgo.Client) error {
	m.committing.Lock()
	defer m.committing.Unlock()
	m.mu.Lock()
	cursors := slices.Clone(m.cursors)
	m.mu.Unlock()
	return m.commitThese(ctx, cl, cursors)
}

func (m *membership) uncommitted(cursors []*cursor) map[string]map[int32]kgo.EpochOffset {
	m.delivering.Lock()
	defer m.delivering.Unlock()
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for _, c := range cursors {
		if c.next == c.committed {
			continue
		}
		if offsets[c.topic] == nil {
			offsets[c.topic] = map[int32]kgo.EpochOffset{}
		}
		offsets[c.topic][c.number] = kgo.EpochOffset{Epoch: -1, Offset: c.next}
	}
	return offsets
}

// commitThese needs committing to be held.
func (m *membership) commitThese(ctx context.Context, cl *kgo.Client, cursors []*cursor) (err error) {
	offsets := m.uncommitted(cursors)
	if len(offsets) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	cl.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, failure error) {
		if err = failure; err != nil {
			return
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	})
	if err != nil {
		return fmt.Errorf("commit the offsets of group %q: %w", m.group, err)
	}
	for _, c := range cursors {
		if sent, ok := offsets[c.topic][c.number]; ok {
			c.committed = sent.Offset
		}
	}
	return nil
}
