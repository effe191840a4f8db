package sim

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
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/frontend/coordinator"
	"varve/index"
	"varve/protocol/sleep"
)

const (
	groupName, groupTopic = "readers", "kept"
	// groupTimeout is as short as is allowed, so that faults often remove members.
	groupTimeout = 6 * time.Second
)

// group is a consumer group, and what its members know for sure.
type group struct {
	*workload
	topic *topic

	ledgerMu sync.Mutex // guards the rest
	// Every record below consumed has been read, and some client has been told that
	// the group has committed up to committed.
	consumed, committed map[*partition]int64
}

// member is a consumer in the group, of either protocol. It keeps its place from
// one connection to the next.
type member struct {
	*group
	reader  *consumer
	classic bool
	id      string
	epoch   int32
	settled bool    // a classic member has its generation's assignment
	told    []int32 // what it is to hold
	held    []*partition
}

func (w *workload) startGroup() *group {
	g := &group{workload: w, topic: w.allTopics()[0], consumed: map[*partition]int64{}, committed: map[*partition]int64{}}
	for i := range 2 + w.dice.IntN(2) {
		m := &member{group: g, reader: w.newConsumer(), classic: w.dice.oneIn(2)}
		if !m.classic {
			m.id = fmt.Sprint("member-", i)
		}
		w.act(w.anyFrontend, m.run)
	}
	return g
}

func (g *group) advance(ledger map[*partition]int64, p *partition, to int64) int64 {
	g.ledgerMu.Lock()
	defer g.ledgerMu.Unlock()
	ledger[p] = max(ledger[p], to)
	return ledger[p]
}

// awaitProgress demands that the group commit all that has been produced so far.
func (g *group) awaitProgress() {
	ends := map[*partition]int64{}
	for _, p := range g.topic.partitions {
		_, ends[p] = p.reached()
	}
	for p, end := range ends {
		if !within(patience, func() bool { return g.advance(g.committed, p, 0) >= end }) {
			g.t.Errorf("the group has committed %v only up to %d of %d", p.name, g.advance(g.committed, p, 0), end)
		}
	}
}

// resumeAt gives a partition's committed offset, which may neither have gone back
// nor lie past a record that nobody has read.
func (g *group) resumeAt(ctx context.Context, client *broker.Client, p *partition) (int64, error) {
	least := g.advance(g.committed, p, 0)
	answers, err := client.FetchOffsets(ctx, []broker.OffsetsQuery{{Committer: broker.Committer{Group: groupName, Epoch: -1}, Partitions: []broker.PartitionRef{p.ref}}})
	if err != nil {
		return 0, err
	}
	offset := max(0, answers[0].Offsets[0].Offset)
	if most := g.advance(g.consumed, p, 0); offset < least || offset > most {
		g.t.Errorf("the group is to resume %v at %d, but has committed %d and read up to %d", p.name, offset, least, most)
	}
	g.advance(g.committed, p, offset)
	return offset, nil
}

func (g *group) inspect(ctx context.Context, client *broker.Client) (err error) {
	for i := 0; i < len(g.topic.partitions) && err == nil; i++ {
		_, err = g.resumeAt(ctx, client, g.topic.partitions[i])
	}
	return err
}

// run works for a while, and may hang up in mid-request.
func (m *member) run(ctx context.Context, client *broker.Client) (err error) {
	d := m.reader.dice
	ctx, cancel := context.WithTimeout(ctx, d.between(time.Second, 10*time.Second))
	defer cancel()
	for err == nil && sleep.For(ctx, d.between(0, 500*time.Millisecond)) {
		switch {
		case d.oneIn(30):
			// It stalls, and then goes on as if it could not have been removed.
			time.Sleep(d.between(0, 2*groupTimeout))
		case len(m.held) > 0 && d.oneIn(2):
		case !m.classic:
			err = m.beat(ctx, client)
		case m.settled:
			err = m.heartbeat(ctx, client)
		default:
			err = m.join(ctx, client)
		}
		for _, step := range []session{m.takeOver, m.consume, m.inspect} {
			if err == nil {
				err = step(ctx, client)
			}
		}
		if err == nil && d.oneIn(20) {
			err = m.leave(ctx, client)
		}
	}
	return err
}

func ask[R kmsg.Response](ctx context.Context, client *broker.Client, req kmsg.Request) (R, error) {
	req.SetVersion(req.MaxVersion())
	resp, err := client.AskAsMember(ctx, coordinator.Caller{ClientID: "sim"}, req)
	reply, _ := resp.(R)
	return reply, err
}

// heeds reports whether an answer is a success. After any other the member starts again.
func (m *member) heeds(code int16) bool {
	switch err := kerr.TypedErrorForCode(code); err {
	case nil:
		return true
	case kerr.UnknownMemberID:
		if m.classic {
			m.id = ""
		}
	case kerr.MemberIDRequired, kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.FencedMemberEpoch, kerr.GroupIDNotFound:
	default:
		m.t.Errorf("member %q: %v", m.id, err)
	}
	m.drop()
	return false
}

func (m *member) drop() { m.epoch, m.settled, m.told, m.held = 0, false, nil, nil }

func (m *member) beat(ctx context.Context, client *broker.Client) error {
	owned := []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: m.topic.ref.UUID, Partitions: m.told}}
	reply, err := ask[*kmsg.ConsumerGroupHeartbeatResponse](ctx, client, &kmsg.ConsumerGroupHeartbeatRequest{
		Group: groupName, MemberID: m.id, MemberEpoch: m.epoch, RebalanceTimeoutMillis: int32(groupTimeout.Milliseconds()),
		SubscribedTopicNames: []string{groupTopic}, Topics: owned[:min(1, len(m.told))],
	})
	if err == nil && m.heeds(reply.ErrorCode) {
		m.epoch, m.told = reply.MemberEpoch, nil
		for _, t := range reply.Assignment.Topics {
			m.told = t.Partitions
		}
	}
	return err
}

func (m *member) heartbeat(ctx context.Context, client *broker.Client) error {
	reply, err := ask[*kmsg.HeartbeatResponse](ctx, client, &kmsg.HeartbeatRequest{Group: groupName, MemberID: m.id, Generation: m.epoch})
	if err == nil {
		m.heeds(reply.ErrorCode)
	}
	return err
}

func (m *member) join(ctx context.Context, client *broker.Client) error {
	subscription, timeout := kmsg.ConsumerMemberMetadata{Topics: []string{groupTopic}}, int32(groupTimeout.Milliseconds())
	joined, err := ask[*kmsg.JoinGroupResponse](ctx, client, &kmsg.JoinGroupRequest{
		Group: groupName, MemberID: m.id, SessionTimeoutMillis: timeout, RebalanceTimeoutMillis: timeout,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "roundrobin", Metadata: subscription.AppendTo(nil)}},
	})
	if err != nil {
		return err
	}
	if m.id = joined.MemberID; !m.heeds(joined.ErrorCode) {
		return nil
	}
	req := &kmsg.SyncGroupRequest{Group: groupName, MemberID: m.id, Generation: joined.Generation}
	for i, other := range joined.Members {
		share := kmsg.ConsumerMemberAssignmentTopic{Topic: groupTopic}
		for number := i; number < len(m.topic.partitions); number += len(joined.Members) {
			share.Partitions = append(share.Partitions, int32(number))
		}
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{share}}
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	synced, err := ask[*kmsg.SyncGroupResponse](ctx, client, req)
	if err == nil && m.heeds(synced.ErrorCode) {
		var assignment kmsg.ConsumerMemberAssignment
		_ = assignment.ReadFrom(synced.MemberAssignment) // an empty one is no partitions
		m.epoch, m.settled = joined.Generation, true
		for _, t := range assignment.Topics {
			m.told = t.Partitions
		}
	}
	return err
}

func (m *member) leave(ctx context.Context, client *broker.Client) error {
	m.drop()
	_, err := ask[*kmsg.LeaveGroupResponse](ctx, client, &kmsg.LeaveGroupRequest{Group: groupName, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}})
	return err
}

// takeOver makes what the member holds what it was told. It never goes back behind
// its own reading, since a commit of that may still be on its way.
func (m *member) takeOver(ctx context.Context, client *broker.Client) error {
	m.held = slices.DeleteFunc(m.held, func(p *partition) bool { return !slices.Contains(m.told, p.ref.Number) })
	for _, number := range m.told {
		if p := m.topic.partitions[number]; !slices.Contains(m.held, p) {
			offset, err := m.resumeAt(ctx, client, p)
			if err != nil {
				return err
			}
			if offset > m.reader.next[p] {
				m.reader.next[p] = offset
				m.reader.reads.Seek(p.name, offset)
				m.paths.add("a group resumed from a committed offset", 1)
			}
			m.held = append(m.held, p)
		}
	}
	return nil
}

func (m *member) consume(ctx context.Context, client *broker.Client) error {
	if len(m.held) == 0 {
		return nil
	}
	before := maps.Clone(m.reader.next)
	err := m.reader.fetch(ctx, client, m.held)
	var offsets []broker.GroupOffset
	for _, p := range m.held {
		if read := m.advance(m.consumed, p, 0); before[p] > read {
			m.t.Errorf("the group skipped offsets %d to %d of %v", read, before[p], p.name)
		}
		m.advance(m.consumed, p, m.reader.next[p])
		offsets = append(offsets, broker.GroupOffset{Partition: p.ref, Offset: m.reader.next[p]})
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	results, err := client.CommitOffsets(ctx, broker.Committer{Group: groupName, Member: m.id, Epoch: m.epoch}, offsets).Wait(ctx)
	for i := 0; i < len(results) && err == nil; i++ {
		m.noteCommit(m.held[i], offsets[i].Offset, results[i])
	}
	return err
}

func (m *member) noteCommit(p *partition, offset int64, result error) {
	fences := []error{index.ErrUnknownMember, index.ErrUnknownGroup, index.ErrWrongGeneration, index.ErrStaleMemberEpoch, index.ErrRebalancing, index.ErrOvertaken}
	switch {
	case result == nil:
		m.advance(m.committed, p, offset)
		m.paths.add(map[bool]string{true: "a classic member", false: "a member of the consumer protocol"}[m.classic]+" committed", 1)
	case slices.ContainsFunc(fences, func(fence error) bool { return errors.Is(result, fence) }):
		m.paths.add("a commit was fenced", 1)
	default:
		m.t.Errorf("commit of %v: %v", p.name, result)
	}
}
