package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"varve/index"
	"varve/storage/journal"
)

// MaxTransactionTimeout is the longest that a transaction may ask to stay open.
const MaxTransactionTimeout = 15 * time.Minute

var (
	// ErrInvalidTransactionalID means that no producer can have the id.
	ErrInvalidTransactionalID = fmt.Errorf("a transactional id has 1 to %d bytes", index.MaxNameSize)
	// ErrTransactionTimeout means that a timeout is not positive, or is too long.
	ErrTransactionTimeout = fmt.Errorf("a transaction's timeout is from 1 ms to %s", MaxTransactionTimeout)
)

// Transactor is who makes a request about a transaction.
type Transactor struct {
	ID       string // the transactional id
	Producer index.ProducerRef
}

// Grant is a producer's id and epoch from now on, or why it has none.
type Grant struct {
	Producer index.ProducerRef
	Err      error
}

// NoteArrival says that the client's next requests, until the next call, have just
// come. A listener that holds requests back must call it, since what a delayed
// request may still change depends on when it came.
func (c *Client) NoteArrival() { c.arrived = c.journal.Position() }

// arrival is the position at which the request in hand came. Nothing may wait before it.
func (c *Client) arrival() journal.Position {
	if c.arrived != 0 {
		return c.arrived
	}
	return c.journal.Position()
}

// receive begins each request that changes a transaction.
func (c *Client) receive(ctx context.Context, who Transactor) (t index.Transactor, refused, err error) {
	t = index.Transactor{Name: index.Name(who.ID), Producer: who.Producer, Seen: c.arrival()}
	if err := c.CatchUp(ctx, index.OpWrite, OfTransaction(who.ID)); err != nil {
		return t, nil, err
	}
	if who.ID == "" || len(who.ID) > index.MaxNameSize {
		refused = ErrInvalidTransactionalID
	}
	return t, cmp.Or(c.Authorize(index.OpWrite, OfTransaction(who.ID)), refused, c.checkWritable()), nil
}

// InitTransactions gives a transactional id to a producer, fencing any other.
func (c *Client) InitTransactions(ctx context.Context, who Transactor, timeout time.Duration) (Grant, error) {
	transactor, refused, err := c.receive(ctx, who)
	if err != nil {
		return Grant{}, err
	}
	if refused == nil && (timeout <= 0 || timeout > MaxTransactionTimeout) {
		refused = ErrTransactionTimeout
	}
	return c.grant(ctx, refused, true, func(spare int64) index.Command[*index.Granted] {
		return &index.InitProducer{Transactor: transactor, TimeoutMillis: int32(timeout.Milliseconds()), Spare: spare}
	})
}

// EndTransaction commits or aborts, in one command. With newEpoch the producer
// goes on in the epoch that is granted.
func (c *Client) EndTransaction(ctx context.Context, who Transactor, commit, newEpoch bool) (Grant, error) {
	transactor, refused, err := c.receive(ctx, who)
	if err != nil {
		return Grant{}, err
	}
	return c.grant(ctx, refused, newEpoch && who.Producer.IsLast(), func(spare int64) index.Command[*index.Granted] {
		return &index.EndTransaction{Transactor: transactor, Commit: commit, NewEpoch: newEpoch, Spare: spare}
	})
}

// grant takes a spare producer id only if one may be needed: a frontend has 2³² of
// them, and ends more transactions than that.
func (c *Client) grant(ctx context.Context, refused error, needsSpare bool, command func(spare int64) index.Command[*index.Granted]) (_ Grant, err error) {
	if refused != nil {
		return Grant{index.NoProducer, refused}, nil
	}
	spare := index.NoProducer.ID
	if needsSpare {
		if spare, err = c.newProducerID(ctx); err != nil {
			return Grant{}, err
		}
	}
	granted, err := index.Propose(ctx, c.journal, command(spare))
	if err != nil {
		return Grant{}, err
	}
	return Grant{granted.Producer, granted.Refusal.Err()}, nil
}

// Enlisted answers a request to add to a transaction.
type Enlisted struct {
	Err error
	// Missing, if any partition does not exist or may not be written, says so for
	// each of them; nothing is added then.
	Missing []error
}

// EnlistPartitions adds partitions to a transaction, which it begins if need be.
func (c *Client) EnlistPartitions(ctx context.Context, who Transactor, refs []PartitionRef) (Enlisted, error) {
	transactor, refused, err := c.receive(ctx, who)
	if err != nil {
		return Enlisted{}, err
	}
	if errors.Is(refused, ErrForbidden) {
		return Enlisted{Err: refused}, nil
	}
	if slices.ContainsFunc(refs, func(ref PartitionRef) bool { return c.inDoubt(index.OpWrite, ref) }) {
		if err := c.journal.Barrier(ctx); err != nil {
			return Enlisted{}, err
		}
	}
	partitions, missing := make([]index.Partition, len(refs)), make([]error, len(refs))
	for i, ref := range refs {
		_, partitions[i], missing[i] = c.findPartition(index.OpWrite, ref)
	}
	if slices.ContainsFunc(missing, func(err error) bool { return err != nil }) {
		return Enlisted{Missing: missing}, nil
	}
	enlisted := Enlisted{Err: refused}
	for some := range slices.Chunk(partitions, index.MaxCuts) {
		if enlisted.Err != nil {
			break
		}
		outcome, err := index.Propose(ctx, c.journal, &index.Enlist{Transactor: transactor, Partitions: some})
		if err != nil {
			return Enlisted{}, err
		}
		enlisted.Err = outcome.Refusal.Err()
	}
	return enlisted, nil
}

// EnlistGroup lets a transaction, which it begins if need be, commit a group's offsets.
func (c *Client) EnlistGroup(ctx context.Context, who Transactor, group string) (Enlisted, error) {
	transactor, refused, err := c.receive(ctx, who)
	if err != nil {
		return Enlisted{}, err
	}
	if err := c.CatchUp(ctx, index.OpRead, OfGroup(group)); err != nil {
		return Enlisted{}, err
	}
	if refused = cmp.Or(refused, c.Authorize(index.OpRead, OfGroup(group))); refused == nil && len(group) > index.MaxNameSize {
		refused = ErrInvalidGroupName
	}
	if refused != nil {
		return Enlisted{Err: refused}, nil
	}
	outcome, err := index.Propose(ctx, c.journal, &index.Enlist{Transactor: transactor, Groups: []index.Name{index.Name(group)}})
	if err != nil {
		return Enlisted{}, err
	}
	return Enlisted{Err: outcome.Refusal.Err()}, nil
}

// DescribedTransaction is a transactional id, with a nil Transaction if it is unknown
// or refused.
type DescribedTransaction struct {
	ID  string
	Err error
	*index.Transaction
}

// Transactions describes the given ids or, if there are none, all that the client may. It
// describes each once, or a short request could ask for the same large transaction without end.
func (c *Client) Transactions(ctx context.Context, ids []string) ([]DescribedTransaction, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		for _, name := range c.index.TransactionalIDs() {
			if c.May(index.OpDescribe, OfTransaction(string(name))) {
				ids = append(ids, string(name))
			}
		}
	}
	var described []DescribedTransaction
	done := map[string]bool{}
	for _, id := range ids {
		if done[id] {
			continue
		}
		t := DescribedTransaction{ID: id, Err: c.Authorize(index.OpDescribe, OfTransaction(id))}
		if t.Err == nil {
			t.Transaction = c.index.Transaction(index.Name(id))
		}
		done[id], described = true, append(described, t)
	}
	return described, nil
}

// TopicName gives the name of a topic that the index refers to, if it still exists
// and the client may describe it.
func (c *Client) TopicName(id index.TopicID) (string, bool) {
	if t := c.index.TopicByID(id); t != nil && c.May(index.OpDescribe, OfTopic(t.Name)) {
		return t.Name, true
	}
	return "", false
}

func modeOf(enlists bool) index.BatchMode {
	if enlists {
		return index.Enlisting
	}
	return index.Enlisted
}
