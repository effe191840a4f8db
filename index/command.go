package index

import (
	"context"
	"iter"

	"varve/storage/codec"
	"varve/storage/journal"
)

// Command is a change to the state whose result has type R. Its payload in the
// journal is its tag, one byte, and then its fields.
type Command[R codec.Value] interface {
	codec.Value
	tag() tag
	// apply must accept any field values without panicking.
	apply(a *applier) R
}

// tag tells commands apart. The values are part of the journal's format.
type tag byte

const (
	commitTag tag = iota + 1
	createTopicTag
	deleteTopicTag
	trimTag
	swapTag
	adoptTag
	condemnTag
	forgetTag
	expireProducersTag
	alterSettingsTag
	growTopicTag
	saveGroupTag
	deleteGroupTag
	commitOffsetsTag
	dropOffsetsTag
	initProducerTag
	enlistTag
	endTransactionTag
	expireTransactionsTag
	sweepTag
	changeACLsTag
	alterUserTag
	alterQuotaTag
)

func (a *applier) run() codec.Value {
	if len(a.Payload) > 0 {
		switch tag(a.Payload[0]) {
		case commitTag:
			return run(a, new(Commit))
		case createTopicTag:
			return run(a, new(CreateTopic))
		case deleteTopicTag:
			return run(a, new(DeleteTopic))
		case trimTag:
			return run(a, new(Trim))
		case swapTag:
			return run(a, new(Swap))
		case adoptTag:
			return run(a, new(Adopt))
		case condemnTag:
			return run(a, new(Condemn))
		case forgetTag:
			return run(a, new(Forget))
		case expireProducersTag:
			return run(a, new(ExpireProducers))
		case alterSettingsTag:
			return run(a, new(AlterSettings))
		case growTopicTag:
			return run(a, new(GrowTopic))
		case saveGroupTag:
			return run(a, new(SaveGroup))
		case deleteGroupTag:
			return run(a, new(DeleteGroup))
		case commitOffsetsTag:
			return run(a, new(CommitOffsets))
		case dropOffsetsTag:
			return run(a, new(DropOffsets))
		case initProducerTag:
			return run(a, new(InitProducer))
		case enlistTag:
			return run(a, new(Enlist))
		case endTransactionTag:
			return run(a, new(EndTransaction))
		case expireTransactionsTag:
			return run(a, new(ExpireTransactions))
		case alterQuotaTag:
			return run(a, new(AlterQuota))
		case sweepTag:
			return run(a, new(Sweep))
		case alterUserTag:
			return run(a, new(AlterUser))
		case changeACLsTag:
			return run(a, new(ChangeACLs))
		}
	}
	return new(unreadable)
}

func run[R codec.Value](a *applier, command Command[R]) codec.Value {
	if codec.Decode(a.Payload[1:], command) != nil {
		return new(unreadable)
	}
	if a.decodeOnly {
		return command
	}
	return command.apply(a)
}

// unreadable is the result of a payload that is no command.
type unreadable struct{ none }

// applier is the state while one command is applied to it.
type applier struct {
	*state
	*journal.Decision
	*journal.Decided
	changed      []Partition // whose watchers must be woken
	usersChanged bool
	groupsOnly   bool // the topics are in another index

	accessChanged bool // by an ACL
	decodeOnly    bool // run gives the command itself, and needs no state
}

// Encode gives a command's payload.
func Encode[R codec.Value](command Command[R]) []byte {
	return codec.Append([]byte{byte(command.tag())}, command)
}

// Pending is a submitted command.
type Pending[R codec.Value] struct{ proposal *journal.Proposal }

// Submit hands a command to the journal without waiting.
func Submit[R codec.Value](s *journal.Session, command Command[R], inline []byte) Pending[R] {
	return Pending[R]{s.Submit(Encode(command), inline)}
}

// SubmitIn is Submit for a sequencer's decision, which dies with its term.
func SubmitIn[R codec.Value](o *journal.Office, s *journal.Session, command Command[R]) Pending[R] {
	return Pending[R]{o.Submit(s, Encode(command))}
}

// Done is closed once Wait would not block.
func (p Pending[R]) Done() <-chan struct{} { return p.proposal.Done() }

// Settled reports whether Done is closed.
func (p Pending[R]) Settled() bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

// Wait gives the command's result.
func (p Pending[R]) Wait(ctx context.Context) (result R, err error) {
	answer, err := p.proposal.Wait(ctx)
	if err != nil {
		return result, err
	}
	result, ok := answer.(R)
	if !ok {
		return result, ErrMalformed
	}
	return result, nil
}

// ProposeIn is Propose for a sequencer's decision, which dies with its term.
func ProposeIn[R codec.Value](ctx context.Context, o *journal.Office, command Command[R]) (result R, err error) {
	s, err := o.Session(ctx)
	if err != nil {
		return result, err
	}
	return SubmitIn(o, s, command).Wait(ctx)
}

// Propose commits a command and gives its result.
func Propose[R codec.Value](ctx context.Context, j *journal.Journal, command Command[R]) (result R, err error) {
	s, err := j.Session(ctx)
	if err != nil {
		return result, err
	}
	return Submit(s, command, nil).Wait(ctx)
}

// commandRoom is what a command has for a list, beside its other fields.
const commandRoom = journal.MaxCommandSize - 64<<10

// chunks divides a list into parts that each fit a command, and gives at least one.
func chunks[T any](all []T, size func(*T) int) iter.Seq2[[]T, bool] {
	return func(yield func(part []T, last bool) bool) {
		for last := false; !last; {
			n := 0
			for used := 0; n < len(all); n++ {
				if used += size(&all[n]); n > 0 && used > commandRoom {
					break
				}
			}
			if last = n == len(all); !yield(all[:n], last) {
				return
			}
			all = all[n:]
		}
	}
}
