package index

import (
	"fmt"
	"maps"
	"slices"

	"varve/storage/journal"
	"varve/storage/segment"
)

const modelTimeout = 25_000 // milliseconds, and so 25 entries

// modelWriter is a transactional id of the model. Its producer uses both
// protocols, and is sometimes a zombie, but no request of its is delayed.
type modelWriter struct {
	name      Name
	producer  ProducerRef
	state     TransactionState
	beganAt   int64
	enlisted  map[Partition]bool
	sequences map[Partition]int32
	staged    map[offsetKey]StoredOffset
}

func (m *model) someID() Name { return Name(fmt.Sprint("id-", m.rng.IntN(3))) }

func (m *model) drawAboutTransaction() (journal.Decided, any) {
	name := m.someID()
	w, roll := m.writers[name], m.rng.IntN(20)
	if w == nil || roll == 0 {
		return m.drawInit(name)
	}
	who := Transactor{name, w.producer, m.position}
	switch {
	case roll < 2:
		who.Producer.Epoch -= 2
		return by(self, &EndTransaction{Transactor: who, Commit: true}), refuse(ErrFenced)
	case roll < 4:
		return m.drawTimeouts()
	case roll < 9:
		p, _, _ := m.somePartition()
		m.begin(w)
		w.enlisted[p] = true
		return by(self, &Enlist{Transactor: who, Partitions: []Partition{p}}), &Outcome{}
	case roll < 13:
		return m.drawStaging(w, who)
	}
	return m.drawEnd(w, who)
}

func (m *model) drawInit(name Name) (journal.Decided, any) {
	m.lastProducer++
	w := m.writers[name]
	if w == nil {
		w = &modelWriter{name: name, producer: ProducerRef{m.lastProducer, -1}}
		m.writers[name] = w
	}
	m.conclude(w, false, true)
	w.state = NoTransaction
	return by(self, &InitProducer{Transactor{name, NoProducer, m.position}, modelTimeout, m.lastProducer}), &Granted{Producer: w.producer}
}

func (m *model) drawTimeouts() (journal.Decided, any) {
	var want Count
	for _, name := range slices.Sorted(maps.Keys(m.writers)) {
		if w := m.writers[name]; w.state == Ongoing && m.entry.Time-w.beganAt > modelTimeout {
			m.conclude(w, false, true)
			want.N++
		}
	}
	return by(self, new(ExpireTransactions)), &want
}

func (m *model) drawStaging(w *modelWriter, who Transactor) (journal.Decided, any) {
	p, _, refusal := m.somePartition()
	command := stageCommand(who, Enlisting, p, Offset(m.rng.IntN(100)))
	command.Group, command.Serial = Name(fmt.Sprint(m.rng.IntN(2))), m.rng.Uint64N(3)
	if m.begin(w); refusal == 0 {
		m.openGroup(command.Group)
		w.staged[offsetKey{command.Group, p}] = StoredOffset{command.Offsets[0], m.entry.Time, m.position, self, command.Serial}
	}
	return by(self, command), &Placements{m.entry.Time, []Placement{{Refusal: refusal}}}
}

func (m *model) drawEnd(w *modelWriter, who Transactor) (journal.Decided, any) {
	end := &EndTransaction{Transactor: who, Commit: m.rng.IntN(2) == 0, NewEpoch: m.rng.IntN(2) == 0}
	isRepeat := !end.NewEpoch && (w.state == Completed && end.Commit || w.state == Aborted && !end.Commit)
	if w.state == Ongoing || end.NewEpoch && !end.Commit {
		m.conclude(w, end.Commit, end.NewEpoch)
	} else if !isRepeat {
		return by(self, end), refuse(ErrTransactionState)
	}
	return by(self, end), &Granted{Producer: w.producer}
}

func (m *model) begin(w *modelWriter) {
	if w.state != Ongoing {
		w.state, w.beganAt = Ongoing, m.entry.Time
	}
}

func (m *model) sendInTransaction(w *modelWriter, log *modelLog, b *Batch, place Extent) Placement {
	b.ProducerID, b.ProducerEpoch, b.BaseSequence = w.producer.ID, w.producer.Epoch, w.sequences[b.Partition]
	b.Mode, b.Seen = Enlisted+BatchMode(m.rng.IntN(2)), m.position
	switch roll := m.rng.IntN(10); {
	case b.Mode == Enlisted && !w.enlisted[b.Partition]:
		return Placement{Refusal: ErrTransactionState}
	case roll == 0:
		b.ProducerEpoch++
		return Placement{Refusal: ErrStaleProducerEpoch}
	case roll == 1:
		b.BaseSequence++
		return Placement{Refusal: ErrOutOfOrderSequence}
	}
	m.begin(w)
	w.enlisted[b.Partition], w.sequences[b.Partition] = true, b.BaseSequence+b.Span
	if _, isOpen := log.open[b.ProducerID]; !isOpen {
		log.open[b.ProducerID] = log.next
	}
	return log.append(*b, place)
}

func (m *model) conclude(w *modelWriter, commit, newEpoch bool) {
	if newEpoch {
		w.producer.Epoch, w.sequences = w.producer.Epoch+1, map[Partition]int32{}
	}
	for p := range w.enlisted {
		if log := m.logs[p]; log != nil {
			if first, isOpen := log.open[w.producer.ID]; isOpen && !commit {
				log.aborts = append(log.aborts, Abort{ProducerID: w.producer.ID, First: first, Marker: log.next})
			}
			delete(log.open, w.producer.ID)
			marker := segment.MarkerOf(w.producer.ID, w.producer.Epoch, commit)
			log.append(Batch{Size: segment.MarkerSize, Span: 1, MaxTimestamp: m.entry.Time}, Extent{Segment: marker})
		}
	}
	for key, row := range w.staged {
		if commit && m.logs[key.Partition] != nil && m.openGroup(key.Group).offsets[key.Partition].Position <= row.Position {
			m.groups[key.Group].offsets[key.Partition] = row
		}
	}
	w.state, w.enlisted, w.staged = Aborted, map[Partition]bool{}, map[offsetKey]StoredOffset{}
	if commit {
		w.state = Completed
	}
}

// compareTransactions reads some ranges of each log as a reader of committed records.
func (m *model) compareTransactions() {
	for name, w := range m.writers {
		t := m.Transaction(name)
		equal(m.t, "producer and state", fmt.Sprint(t.Producer, t.State), fmt.Sprint(w.producer, w.state))
		for key := range w.staged {
			equal(m.t, "is unstable", m.Unstable(string(key.Group), key.Partition), m.logs[key.Partition] != nil)
		}
	}
	for _, p := range slices.SortedFunc(maps.Keys(m.logs), Partition.Compare) {
		log := m.logs[p]
		stable := max(log.start, slices.Min(append(slices.Collect(maps.Values(log.open)), log.next)))
		for range 20 {
			from := log.start + Offset(m.rng.Int64N(int64(log.next-log.start+1)))
			found, err := m.Locate(nil, p, from, m.rng.Int64N(2<<20), true)
			must(m.t, err)
			equal(m.t, "stable offset", found.Stable, stable)
			if equal(m.t, "has extents", len(found.Extents) > 0, from < stable); from >= stable {
				continue
			}
			last := found.Extents[len(found.Extents)-1]
			equal(m.t, "the last extent begins before the stable offset", last.Base < stable, true)
			for i := range found.Aborts {
				found.Aborts[i].Stable = 0
			}
			want := slices.DeleteFunc(slices.Clone(log.aborts), func(a Abort) bool { return a.Marker < from || a.First >= last.Next })
			equal(m.t, "aborts", fmt.Sprint(found.Aborts), fmt.Sprint(want))
		}
	}
}

// checkTransactions verifies that nothing waits for a transaction that has ended,
// and that what is derived matches its tables.
func (f *fixture) checkTransactions() {
	t, s := f.t, f.state
	ongoing := func(id int64) *Transaction {
		row := s.transactions.get(s.transactional[id])
		if row == nil || row.Producer.ID != id || row.State != Ongoing {
			t.Fatalf("something waits for producer %d, whose transaction is %+v", id, row)
		}
		return row
	}
	equal(t, "producers with a transactional id", len(s.transactional), len(everyRow(t, &s.transactions)))
	aborts := everyRow(t, &s.aborts)
	for p, log := range s.partitions.rows {
		for _, open := range log.Open {
			equal(t, "an open partition is enlisted", slices.Contains(ongoing(open.ProducerID).Partitions, p), true)
		}
		for _, abort := range log.aborts {
			equal(t, "stored abort", *aborts[pageKey{p, abort.Marker}], abort)
			equal(t, "an abort's marker is in the log", abort.Marker >= log.Start, true)
			delete(aborts, pageKey{p, abort.Marker})
		}
	}
	equal(t, "aborts in no log", len(aborts), 0)
	listed := 0
	for id, keys := range s.stagedBy {
		for key := range keys {
			equal(t, "a staged offset's group is enlisted", slices.Contains(ongoing(id).Groups, key.Group), true)
			listed++
		}
	}
	equal(t, "staged offsets", listed, len(everyRow(t, &s.staged)))
}
