package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"varve/index"
	"varve/storage/journal"
)

const (
	maxOffsetMetadata = 4096
	// maxFetchedOffsets bounds the bytes of an answer, since a short request can
	// ask for the same large group many times. An offset counts for offsetSize
	// and its metadata.
	maxFetchedOffsets = 128 << 20
	offsetSize        = 100
)

var (
	// ErrUnstableOffset means that a transaction that commits the offset is still open.
	ErrUnstableOffset = errors.New("the offset waits for a transaction; try again")
	// ErrInvalidGroupName means that no group can have the name.
	ErrInvalidGroupName = fmt.Errorf("a group's name has at most %d bytes", index.MaxNameSize)
	// ErrOffsetMetadataTooLarge means that an offset came with too long a note.
	ErrOffsetMetadataTooLarge = fmt.Errorf("an offset's metadata has at most %d bytes", maxOffsetMetadata)
)

// Committer is who commits or reads a group's offsets. A negative Epoch is
// someone outside the group.
type Committer struct {
	Group, Member, Instance string
	Epoch                   int32
}

func (who Committer) stored() (index.Committer, error) {
	stored := index.Committer{Group: index.Name(who.Group), Member: index.Name(who.Member), Instance: who.Instance, Epoch: who.Epoch}
	switch {
	case len(who.Group) > index.MaxNameSize:
		return stored, ErrInvalidGroupName
	case len(who.Member) > index.MaxNameSize || len(who.Instance) > index.MaxNameSize:
		return stored, index.ErrUnknownMember
	}
	return stored, nil
}

// GroupOffset is where a group is to resume in a partition.
type GroupOffset struct {
	Partition   PartitionRef
	Offset      int64 // -1 if nothing is committed
	LeaderEpoch int32
	Metadata    string
	Err         error // in an answer
}

// Committing is a commit of offsets on its way to the journal.
type Committing struct {
	results []error
	slots   []int // the result that each submitted offset is for
	parts   []index.Pending[*index.Placements]
	err     error
}

// CommitOffsets submits offsets, in order after the client's earlier ones. They
// go straight to the journal, where apply judges the committer, and so share
// entries with whatever else is being written.
func (c *Client) CommitOffsets(ctx context.Context, who Committer, offsets []GroupOffset) *Committing {
	seen := c.arrival()
	if groups := c.cfg.Coordinator.Journal(); groups != c.journal {
		seen = groups.Position() // it has one frontend, whose serial numbers order all commits
	}
	return c.submitOffsets(ctx, index.CommitOffsets{Seen: seen}, nil, who, offsets)
}

// StageOffsets is CommitOffsets for offsets that take effect with a transaction.
// With enlists, they add their group to it (KIP-890).
func (c *Client) StageOffsets(ctx context.Context, in Transactor, enlists bool, who Committer, offsets []GroupOffset) *Committing {
	t, refused, err := c.receive(ctx, in)
	if err != nil {
		return &Committing{err: err}
	}
	return c.submitOffsets(ctx, index.CommitOffsets{Seen: t.Seen, Mode: modeOf(enlists), Transaction: t.Name, Producer: t.Producer}, refused, who, offsets)
}

func (c *Client) submitOffsets(ctx context.Context, command index.CommitOffsets, refused error, who Committer, offsets []GroupOffset) *Committing {
	committing := &Committing{results: make([]error, len(offsets))}
	command.Serial = c.commits.Add(1)
	if mayBeLag(c.Authorize(index.OpRead, OfGroup(who.Group))) || slices.ContainsFunc(offsets, func(o GroupOffset) bool { return c.inDoubt(index.OpRead, o.Partition) }) {
		committing.err = c.journal.Barrier(ctx)
	}
	if refused = cmp.Or(refused, c.Authorize(index.OpRead, OfGroup(who.Group))); refused == nil {
		command.Committer, refused = who.stored()
	}
	var session *journal.Session
	if committing.err == nil {
		session, committing.err = c.cfg.Coordinator.Journal().Session(ctx)
	}
	if committing.err != nil {
		return committing
	}

	for i, o := range offsets {
		_, partition, err := c.findPartition(index.OpRead, o.Partition)
		if errors.Is(refused, ErrForbidden) {
			err = nil // That says all.
		} else if err == nil && len(o.Metadata) > maxOffsetMetadata {
			err = ErrOffsetMetadataTooLarge
		}
		if committing.results[i] = errors.Join(refused, err); committing.results[i] == nil {
			command.Offsets = append(command.Offsets, index.Committed{Partition: partition, Offset: index.Offset(o.Offset), LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata})
			committing.slots = append(committing.slots, i)
		}
	}
	for part := range command.Parts() {
		committing.parts = append(committing.parts, index.Submit(session, part, nil))
	}
	return committing
}

// Wait gives, for each offset, nil if it is in shared storage or else why not.
func (c *Committing) Wait(ctx context.Context) ([]error, error) {
	slots := c.slots
	for _, part := range c.parts {
		placed, err := part.Wait(ctx)
		if err != nil {
			return nil, err
		}
		for _, p := range placed.Each {
			c.results[slots[0]], slots = p.Refusal.Err(), slots[1:]
		}
	}
	return c.results, c.err
}

// OffsetsQuery asks for a group's offsets in some partitions or, with All, in
// every one that it has committed.
type OffsetsQuery struct {
	Committer
	Partitions []PartitionRef
	All        bool
	// Stable gives ErrUnstableOffset for an offset that a transaction may yet change.
	Stable bool
}

// GroupOffsets answers an OffsetsQuery.
type GroupOffsets struct {
	Offsets []GroupOffset
	Err     error
}

// FetchOffsets answers each query, reflecting all that was acknowledged before.
func (c *Client) FetchOffsets(ctx context.Context, queries []OffsetsQuery) ([]GroupOffsets, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	answers, size := make([]GroupOffsets, len(queries)), 0
	for i, q := range queries {
		who, err := q.stored()
		if err = cmp.Or(c.Authorize(index.OpDescribe, OfGroup(q.Group)), err); err == nil {
			err = c.cfg.Coordinator.Index().JudgeReader(who)
		}
		if answers[i].Err = err; err == nil {
			answers[i].Offsets = c.groupOffsets(q)
		}
		for _, o := range answers[i].Offsets {
			size += offsetSize + len(o.Metadata)
		}
		if size > maxFetchedOffsets {
			return nil, fmt.Errorf("the offsets asked for at once are over %d bytes", maxFetchedOffsets)
		}
	}
	return answers, nil
}

func (c *Client) groupOffsets(q OffsetsQuery) (offsets []GroupOffset) {
	groups := c.cfg.Coordinator.Index()
	if q.All {
		for _, o := range groups.Offsets(q.Group) {
			if o.Topic.Name != "" && c.May(index.OpDescribe, OfTopic(o.Topic.Name)) {
				q.Partitions = append(q.Partitions, PartitionRef{TopicRef{o.Topic.Name, o.Topic.UUID}, o.Partition.Number})
			}
		}
	}
	for _, ref := range q.Partitions {
		offset := GroupOffset{Partition: ref, Offset: -1, LeaderEpoch: -1}
		_, partition, err := c.findPartition(index.OpDescribe, ref)
		if err == nil && q.Stable && groups.Unstable(q.Group, partition) {
			err = ErrUnstableOffset
		}
		if stored := groups.Offset(q.Group, partition); err == nil && stored != nil {
			offset.Offset, offset.LeaderEpoch, offset.Metadata = int64(stored.Offset), stored.LeaderEpoch, stored.Metadata
		}
		offset.Err = err
		offsets = append(offsets, offset)
	}
	return offsets
}

// Acknowledge commits, for a group with no members, the offset after one that
// the partition has given out.
func (c *Client) Acknowledge(ctx context.Context, group string, at Position) *Committing {
	check := func() error {
		_, bounds, err := c.findBounds(at.Partition)
		if err == nil && (at.Offset < 0 || at.Offset >= int64(bounds.Next)) {
			return index.ErrOffsetOutOfRange
		}
		return err
	}
	if mayBeLag(check()) {
		if err := c.journal.Barrier(ctx); err != nil {
			return &Committing{err: err}
		}
	}
	if err := check(); err != nil {
		return &Committing{results: []error{err}}
	}
	return c.CommitOffsets(ctx, Committer{Group: group, Epoch: -1}, []GroupOffset{{Partition: at.Partition, Offset: at.Offset + 1, LeaderEpoch: -1}})
}
