package index

import "varve/storage/codec"

// Refusal is why a command, or a part of one, changed nothing. Zero is success.
// The values enter the running hash of results, so they never change.
type Refusal uint8

// The refusals.
const (
	ErrMalformed Refusal = iota + 1
	ErrUnknownTopic
	ErrUnknownPartition
	ErrTopicExists
	ErrTooManyPartitions
	ErrOffsetOutOfRange
	ErrOutOfOrderSequence
	ErrStaleProducerEpoch
	ErrStaleSegment
	ErrNoNewPartitions
	ErrSettingTooLong
	ErrUnknownGroup
	ErrTooManyGroups
	ErrGroupNotEmpty
	ErrUnknownMember
	ErrFencedInstance
	ErrWrongGeneration
	ErrStaleMemberEpoch
	ErrRebalancing
	ErrOvertaken
	ErrUnknownProducer
	ErrFenced
	ErrTransactionState
	ErrConcurrent
	ErrTooManyTransactions
	ErrTooManyEnlisted
	ErrTooManyACLs
	ErrUnknownUser
	ErrTooManyUsers
	ErrTooManyOffsets
	ErrTooManyProducers
	ErrTooManyQuotas
)

func (r Refusal) Error() string {
	return [...]string{
		0:                      "no error",
		ErrMalformed:           "malformed command",
		ErrUnknownTopic:        "unknown topic",
		ErrUnknownPartition:    "unknown partition",
		ErrTopicExists:         "the topic already exists",
		ErrTooManyPartitions:   "the cluster would have more than 200,000 partitions",
		ErrOffsetOutOfRange:    "offset out of range",
		ErrOutOfOrderSequence:  "the producer's sequence number is out of order",
		ErrStaleProducerEpoch:  "the producer's epoch is older than one already seen",
		ErrStaleSegment:        "the segment was given up or replaced meanwhile",
		ErrNoNewPartitions:     "a topic's partitions can only increase",
		ErrSettingTooLong:      "a setting's value may have at most 32,767 bytes",
		ErrUnknownGroup:        "unknown group",
		ErrTooManyGroups:       "the cluster would have more than 100,000 groups",
		ErrGroupNotEmpty:       "the group is in use",
		ErrUnknownMember:       "the group has members, and this is not one of them",
		ErrFencedInstance:      "the instance id has passed to another member",
		ErrWrongGeneration:     "the group is in another generation",
		ErrStaleMemberEpoch:    "the member is in another epoch",
		ErrRebalancing:         "the group is rebalancing",
		ErrOvertaken:           "the offset was committed over another connection meanwhile; try again",
		ErrUnknownProducer:     "the producer does not hold that transactional id",
		ErrFenced:              "the transactional id has passed to a newer producer, or its transaction timed out",
		ErrTransactionState:    "that does not fit the state of the producer's transaction",
		ErrConcurrent:          "the transaction changed while the request was on its way; try again",
		ErrTooManyTransactions: "the cluster would have more than 100,000 transactional ids",
		ErrTooManyEnlisted:     "a transaction may commit offsets for at most 1,000 groups",
		ErrTooManyACLs:         "the cluster would have more than 100,000 ACLs",
		ErrUnknownUser:         "there is no such user, or it has no password for that mechanism",
		ErrTooManyUsers:        "the cluster would have more than 100,000 users",
		ErrTooManyOffsets:      "the cluster would have more than 2,000,000 committed offsets; delete groups that are not in use",
		ErrTooManyProducers:    "the cluster would track more than 2,000,000 pairs of a producer and a partition; reuse producers",
		ErrTooManyQuotas:       "the cluster would have quotas for more than 100,000 entities",
	}[r]
}

// Err gives the refusal as an error, or nil for success.
func (r Refusal) Err() error {
	if r == 0 {
		return nil
	}
	return r
}

// Outcome is the result of a command that only succeeds or is refused.
type Outcome struct{ Refusal Refusal }

// Code implements codec.Value.
func (o *Outcome) Code(c *codec.Codec) { codec.Uint(c, &o.Refusal) }

// Placement is an offset, or why there is none.
type Placement struct {
	Refusal Refusal
	Offset  Offset
}

// Code implements codec.Value.
func (p *Placement) Code(c *codec.Codec) {
	codec.Uint(c, &p.Refusal)
	codec.Int(c, &p.Offset)
}

// Placements is the result of a command with many parts, one for each.
type Placements struct {
	Time int64 // of the entry, in Unix milliseconds
	Each []Placement
}

// Code implements codec.Value.
func (p *Placements) Code(c *codec.Codec) { codec.List(c, &p.Each) }

// Count is the result of a command that says only how much it did.
type Count struct{ N int }

// Code implements codec.Value.
func (n *Count) Code(c *codec.Codec) { codec.Int(c, &n.N) }
