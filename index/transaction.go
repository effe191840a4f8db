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
	// not have heard of. It is NoProducer once another has taken its place.
	Former        ProducerRef
	TimeoutMillis int32
	State         TransactionState
	// Of an ongoing transaction, in order.
	Partitions []Partition
	Groups     []Name

	BeganAt, ChangedAt int64 // the journal's time
	// A request that was held up in a frontend since before one of these positions
	// was meant for an earlier producer or transaction. Began is zero under
	// KIP-890, where each transaction has an epoch of its own.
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
	case who.Producer != t.Producer:
		return nil, ErrFenced
	}
	return t, 0
}

func (a *applier) putTransaction(name Name, t *Transaction) {
	t.ChangedAt = a.Time
	a.transactions.put(name, t)
	a.transactional[t.Producer.ID] = name
}

// nextEpoch moves a producer on, to the spare id if its epochs have run out.
func (a *applier) nextEpoch(t *Transaction, spare int64) {
	if t.Producer.Epoch < lastEpoch-1 {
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

// InitProducer gives a transactional id to a producer, which fences the one that
// had it and aborts what that left open. A producer that names itself keeps the
// id, in a new epoch, unless it has been fenced.
type InitProducer struct {
	Transactor
	TimeoutMillis int32
	Spare         int64 // a producer id never used, in case one is needed
}

// Code implements codec.Value.
func (m *InitProducer) Code(c *codec.Codec) {
	m.Transactor.Code(c)
	codec.Int(c, &m.TimeoutMillis)
	codec.Int(c, &m.Spare)
}

func (*InitProducer) tag() tag { return initProducerTag }

func (m *InitProducer) apply(a *applier) *Granted {
	t := a.transactions.get(m.Name)
	switch {
	case !a.isSpare(m.Spare):
		return refuse(ErrMalformed)
	case t == nil && len(a.transactions.rows) >= MaxTransactionalIDs:
		return refuse(ErrTooManyTransactions)
	case t == nil:
		t = &Transaction{Producer: ProducerRef{ID: m.Spare}, Former: NoProducer}
	case m.Producer != NoProducer && m.Producer == t.Former && t.State != Ongoing && t.Producer.Epoch < lastEpoch:
		// It missed the answer to this request, or its transaction timed out.
	case m.Producer != NoProducer && m.Producer != t.Producer && m.Producer != t.Former:
		return refuse(ErrFenced)
	case t.Initialised > m.Seen:
		return refuse(ErrConcurrent)
	default:
		if t.State == Ongoing {
			a.conclude(t, false, t.Producer.Epoch+1)
		}
		t.Former = m.Producer
		a.nextEpoch(t, m.Spare)
	}
	t.State, t.TimeoutMillis, t.Initialised = NoTransaction, m.TimeoutMillis, a.Position
	a.putTransaction(m.Name, t)
	return &Granted{Producer: t.Producer}
}

// Enlist adds partitions and groups to a transaction, and begins it if need be.
// Clients that speak KIP-890 leave this to their first write.
type Enlist struct {
	Transactor
	Partitions []Partition
	Groups     []Name
}

// Code implements codec.Value.
func (m *Enlist) Code(c *codec.Codec) {
	m.Transactor.Code(c)
	codec.List(c, &m.Partitions)
	codec.List(c, &m.Groups)
}

func (*Enlist) tag() tag { return enlistTag }

func (m *Enlist) apply(a *applier) *Outcome {
	t, refusal := a.transactionOf(m.Transactor)
	if t == nil {
		return &Outcome{refusal}
	}
	if t.Ended > m.Seen {
		return &Outcome{ErrConcurrent}
	}
	if t.State != Ongoing {
		a.begin(t)
		t.Began = a.Position
	}
	t.Partitions = slices.Compact(slices.SortedFunc(slices.Values(append(t.Partitions, m.Partitions...)), Partition.Compare))
	t.Groups = slices.Compact(slices.Sorted(slices.Values(append(t.Groups, m.Groups...))))
	a.putTransaction(m.Name, t)
	return &Outcome{}
}

func (a *applier) begin(t *Transaction) { t.State, t.BeganAt, t.Began = Ongoing, a.Time, 0 }

// admits says whether a write that came at a position belongs to the ongoing
// transaction, given whether its target is enlisted or enlists itself.
func (t *Transaction) admits(seen journal.Position, enlisted, enlists bool) Refusal {
	switch {
	case t.State == Ongoing && t.Began > seen:
		return ErrConcurrent
	case !enlisted && !enlists:
		return ErrTransactionState
	}
	return 0
}

// EndTransaction commits or aborts: the markers in every partition and the
// offsets take effect together.
type EndTransaction struct {
	Transactor
	Commit bool
	// NewEpoch, for a client that speaks KIP-890, ends the producer's epoch with the
	// transaction, so that nothing delayed can enter the next.
	NewEpoch bool
	Spare    int64
}

// Code implements codec.Value.
func (m *EndTransaction) Code(c *codec.Codec) {
	m.Transactor.Code(c)
	codec.Bool(c, &m.Commit)
	codec.Bool(c, &m.NewEpoch)
	codec.Int(c, &m.Spare)
}

func (*EndTransaction) tag() tag { return endTransactionTag }

func (m *EndTransaction) apply(a *applier) *Granted {
	wanted := Aborted
	if m.Commit {
		wanted = Completed
	}
	t, refusal := a.transactionOf(m.Transactor)
	if ended := a.transactions.get(m.Name); refusal == ErrFenced && m.NewEpoch && m.Producer == ended.Former &&
		ended.State >= Completed && ended.Producer.Epoch < lastEpoch {
		return ended.repeat(wanted)
	}
	switch {
	case t == nil:
		return refuse(refusal)
	case m.NewEpoch && !a.isSpare(m.Spare):
		return refuse(ErrMalformed)
	case t.State == Ongoing && t.Began > m.Seen:
		return refuse(ErrConcurrent)
	case t.State != Ongoing && !m.NewEpoch:
		return t.repeat(wanted)
	case t.State != Ongoing && m.Commit:
		return refuse(ErrTransactionState)
	}
	// Under KIP-890 an abort needs no transaction: a write may still be on its way.
	if !m.NewEpoch {
		a.conclude(t, m.Commit, t.Producer.Epoch)
	} else {
		a.conclude(t, m.Commit, t.Producer.Epoch+1)
		t.Former = t.Producer
		a.nextEpoch(t, m.Spare)
	}
	a.putTransaction(m.Name, t)
	return &Granted{Producer: t.Producer}
}

// repeat answers an end that has already happened.
func (t *Transaction) repeat(wanted TransactionState) *Granted {
	if t.State != wanted {
		return refuse(ErrTransactionState)
	}
	return &Granted{Producer: t.Producer}
}

// conclude writes a transaction's markers, in an epoch, and settles its offsets.
func (a *applier) conclude(t *Transaction, commit bool, epoch int16) {
	for _, p := range t.Partitions {
		if log := a.partitions.get(p); log != nil {
			a.mark(p, log, ProducerRef{t.Producer.ID, epoch}, commit)
		}
	}
	a.settleOffsets(t.Producer.ID, commit)
	t.State, t.Ended, t.Partitions, t.Groups = Aborted, a.Position, nil, nil
	if commit {
		t.State = Completed
	}
}

// ExpireTransactions aborts the transactions that are past their timeout, and
// forgets the ids that have long been unused, by the entry's time.
type ExpireTransactions struct{ none }

func (*ExpireTransactions) tag() tag { return expireTransactionsTag }

func (t *Transaction) overdue(now int64) bool {
	if t.State == Ongoing {
		return now-t.BeganAt > int64(t.TimeoutMillis)
	}
	return now-t.ChangedAt > transactionLife
}

func (*ExpireTransactions) apply(a *applier) *Count {
	var expired Count
	for _, name := range slices.Sorted(maps.Keys(a.transactions.rows)) {
		t := a.transactions.get(name)
		if !t.overdue(a.Time) {
			continue
		}
		if expired.N++; t.State != Ongoing {
			delete(a.transactional, t.Producer.ID)
			a.transactions.put(name, nil)
			continue
		}
		t.Former, t.Producer.Epoch = t.Producer, min(t.Producer.Epoch, lastEpoch-1)+1
		a.conclude(t, false, t.Producer.Epoch)
		a.putTransaction(name, t)
	}
	return &expired
}

// HasOverdueTransactions reports whether ExpireTransactions would do anything at a time.
func (ix *Index) HasOverdueTransactions(now int64) bool {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	for _, t := range ix.state.transactions.rows {
		if t.overdue(now) {
			return true
		}
	}
	return false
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
