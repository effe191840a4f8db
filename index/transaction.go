package index

import (
	"maps"
	"math"
	"slices"

	"varve/storage/codec"
	"varve/storage/journal"
)

const (
	// MaxTransactionalIDs bounds the ids in use in the last transactionLife.
	MaxTransactionalIDs = 100_000
	// maxEnlistedGroups bounds the groups whose offsets one transaction commits.
	maxEnlistedGroups = 1000
	// transactionLife is how long an unused id is remembered, in milliseconds, as in Kafka.
	transactionLife = 7 * 24 * 3600 * 1000
	// lastEpoch is given to no producer, so that there is always one to fence with.
	lastEpoch = math.MaxInt16
)

// ProducerRef is one epoch of a producer. NoProducer stands for none.
type ProducerRef struct {
	ID    int64
	Epoch int16
}

// NoProducer is the zero of ProducerRef, as Kafka spells it.
var NoProducer = ProducerRef{-1, -1}

// Code implements codec.Value.
func (p *ProducerRef) Code(c *codec.Codec) {
	codec.Int(c, &p.ID)
	codec.Int(c, &p.Epoch)
}

// IsLast reports whether the producer needs a new id to go on to another epoch.
func (p ProducerRef) IsLast() bool { return p.Epoch >= lastEpoch-1 }

// TransactionState is where a transactional id stands. Ending is one command, so
// there is no state in between.
type TransactionState uint8

// The states.
const (
	NoTransaction TransactionState = iota
	Ongoing
	Completed
	Aborted
)

// Transaction is a transactional id and its latest transaction.
type Transaction struct {
	Producer ProducerRef
	// Former is what the producer was before it was given a new epoch that it may
	// not have heard of. It is NoProducer once that epoch is in use, or another's.
	Former        ProducerRef
	TimeoutMillis int32
	State         TransactionState
	// Of an ongoing transaction, in order.
	Partitions []Partition
	Groups     []Name

	BeganAt, ChangedAt int64 // the journal's time
	// A request that was held up in a frontend since before one of these positions
	// was meant for an earlier producer or transaction. Began and Ended are zero
	// until a transaction ends without ending its epoch, which under KIP-890 is never.
	Initialised, Began, Ended journal.Position
}

// Code implements codec.Value.
func (t *Transaction) Code(c *codec.Codec) {
	t.Producer.Code(c)
	t.Former.Code(c)
	codec.Int(c, &t.TimeoutMillis)
	codec.Uint(c, &t.State)
	codec.List(c, &t.Partitions)
	codec.List(c, &t.Groups)
	codec.Int(c, &t.BeganAt)
	codec.Int(c, &t.ChangedAt)
	codec.Uint(c, &t.Initialised)
	codec.Uint(c, &t.Began)
	codec.Uint(c, &t.Ended)
}

// Granted is the result of a command that may give a producer a new epoch.
type Granted struct {
	Refusal  Refusal
	Producer ProducerRef
}

// Code implements codec.Value.
func (g *Granted) Code(c *codec.Codec) {
	codec.Uint(c, &g.Refusal)
	g.Producer.Code(c)
}

func refuse(r Refusal) *Granted { return &Granted{r, NoProducer} }

// Transactor is who makes a request about a transaction.
type Transactor struct {
	Name     Name
	Producer ProducerRef
	// Seen is the position that the frontend had applied when the request came.
	Seen journal.Position
}

// Code implements codec.Value.
func (t *Transactor) Code(c *codec.Codec) {
	t.Name.Code(c)
	t.Producer.Code(c)
	codec.Uint(c, &t.Seen)
}

// transactionOf gives the transaction of a producer that is still the current one.
func (s *state) transactionOf(who Transactor) (*Transaction, Refusal) {
	t := s.transactions.get(who.Name)
	switch {
	case t == nil || who.Producer.ID != t.Producer.ID && who.Producer.ID != t.Former.ID || who.Producer.ID < 0:
		return nil, ErrUnknownProducer
	case !t.isHeldBy(who.Producer):
		return nil, ErrFenced
	}
	return t, 0
}

func (t *Transaction) isHeldBy(p ProducerRef) bool { return p == t.Producer && p.Epoch < lastEpoch }

func (a *applier) putTransaction(name Name, t *Transaction) {
	t.ChangedAt = a.Time
	a.transactions.put(name, t)
	a.transactional[t.Producer.ID] = name
}

// nextEpoch moves a producer on, to the spare id if its epochs have run out.
func (a *applier) nextEpoch(t *Transaction, spare int64) {
	if t.Began, t.Ended = 0, 0; !t.Producer.IsLast() {
		t.Producer.Epoch++
		return
	}
	delete(a.transactional, t.Producer.ID)
	t.Producer = ProducerRef{ID: spare}
}

func (s *state) isSpare(id int64) bool {
	_, taken := s.transactional[id]
	return id >= 0 && !taken
}

// begin starts a transaction unless one is ongoing. The producer has evidently
// heard of its epoch, so whatever still comes in the one before is stale.
func (a *applier) begin(t *Transaction) {
	if t.State == Ongoing {
		return
	}
	if t.State, t.BeganAt, t.Former = Ongoing, a.Time, NoProducer; t.Ended != 0 {
		t.Began = a.Position
	}
}

// admits says whether a write that came at a position belongs to the ongoing
// transaction, given whether its target is enlisted or enlists itself.
func (t *Transaction) admits(seen journal.Position, enlisted, enlists bool) Refusal {
	switch {
	case t.State == Ongoing && t.Began > seen:
		return ErrConcurrent
	case !enlisted && !enlists:
		return ErrTransactionState
	case t.Ended > seen:
		return ErrConcurrent
	}
	return 0
}

// conclude writes a transaction's markers, in an epoch, and settles its offsets.
func (a *applier) conclude(t *Transaction, commit bool, epoch int16) {
	for _, p := range t.Partitions {
		if log := a.partitions.get(p); log != nil {
			a.mark(p, log, ProducerRef{t.Producer.ID, epoch}, commit)
		}
	}
	a.settleOffsets(t.Producer.ID, commit)
	t.State, t.Began, t.Ended, t.Partitions, t.Groups = Aborted, 0, 0, nil, nil
	if commit {
		t.State = Completed
	}
}

// TransactionalIDs lists the ids, in order.
func (ix *Index) TransactionalIDs() []Name {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return slices.Sorted(maps.Keys(ix.state.transactions.rows))
}

// Transaction gives a copy of an id's row, or nil.
func (ix *Index) Transaction(name Name) *Transaction {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	row := ix.state.transactions.get(name)
	if row == nil {
		return nil
	}
	t := *row
	t.Partitions, t.Groups = slices.Clone(t.Partitions), slices.Clone(t.Groups)
	return &t
}
