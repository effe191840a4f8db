package index

import (
	"maps"
	"slices"

	"varve/storage/codec"
)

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
	case m.Producer != NoProducer && m.Producer != t.Producer && m.Producer != t.Former:
		return refuse(ErrFenced)
	case t.Initialised > m.Seen:
		return refuse(ErrConcurrent)
	case m.Producer != NoProducer && m.Producer == t.Former && t.Producer.Epoch < lastEpoch:
		// It missed the answer to this request, or its transaction timed out.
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
	groups := slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Groups, m.Groups))))
	if len(groups) > maxEnlistedGroups {
		return &Outcome{ErrTooManyEnlisted}
	}
	a.begin(t)
	t.Partitions = slices.Compact(slices.SortedFunc(slices.Values(append(t.Partitions, m.Partitions...)), Partition.Compare))
	t.Groups = groups
	a.putTransaction(m.Name, t)
	return &Outcome{}
}

// EndTransaction commits or aborts: the markers in every partition and the
// offsets take effect together.
type EndTransaction struct {
	Transactor
	Commit bool
	// NewEpoch, for a client that speaks KIP-890, ends the producer's epoch with the
	// transaction, so that nothing delayed can enter the next.
	NewEpoch bool
	Spare    int64 // needed only with NewEpoch, if the producer IsLast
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
	case m.NewEpoch && m.Producer.IsLast() && !a.isSpare(m.Spare):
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
		t.Ended = a.Position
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
		t.Former, t.Producer.Epoch = t.Producer, t.Producer.Epoch+1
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
