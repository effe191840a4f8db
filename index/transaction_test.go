package index

import (
	"fmt"
	"testing"

	"varve/storage/journal"
	"varve/storage/segment"
)

// writer is a transactional producer whose frontend is up to date.
type writer struct {
	*fixture
	name     Name
	producer ProducerRef
	kip890   bool
}

// inBothProtocols gives a test a producer and a partition.
func inBothProtocols(t *testing.T, test func(*testing.T, *writer, Partition)) {
	for name, kip890 := range map[string]bool{"original": false, "KIP-890": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			test(t, f.newWriter(kip890), f.createTopic("t", 2).Partition(0))
			f.checkConsistent()
		})
	}
}

func (f *fixture) newWriter(kip890 bool) *writer {
	w := &writer{f, "id", NoProducer, kip890}
	must(f.t, w.init().Err())
	return w
}

func (f *fixture) spare() int64 { return 1000 + int64(f.position) }

func (w *writer) who() Transactor { return Transactor{w.name, w.producer, w.position} }

func (w *writer) mode() BatchMode {
	if w.kip890 {
		return Enlisting
	}
	return Enlisted
}

func (w *writer) heed(g *Granted) Refusal {
	if g.Refusal == 0 {
		w.producer = g.Producer
	}
	return g.Refusal
}

func (w *writer) initCommand() *InitProducer { return &InitProducer{w.who(), 60_000, w.spare()} }
func (w *writer) init() Refusal              { return w.heed(do(w.fixture, w.initCommand())) }

func (w *writer) endCommand(commit bool) *EndTransaction {
	return &EndTransaction{w.who(), commit, w.kip890, w.spare()}
}
func (w *writer) end(commit bool) Refusal { return w.heed(do(w.fixture, w.endCommand(commit))) }

func (w *writer) enlist(p Partition) Refusal {
	return do(w.fixture, &Enlist{w.who(), []Partition{p}, []Name{"g"}}).Refusal
}

func inTransaction(who Transactor, p Partition, mode BatchMode, sequence int32) Batch {
	b := plain(p)
	b.ProducerID, b.ProducerEpoch, b.BaseSequence, b.Mode, b.Seen = who.Producer.ID, who.Producer.Epoch, sequence, mode, who.Seen
	return b
}

// nextBatch gives the batch that the producer would send now.
func (w *writer) nextBatch(p Partition) Batch {
	var sequence int32
	if row := w.state.producers.get(producerKey{p, w.producer.ID}); row != nil && row.Epoch == w.producer.Epoch {
		sequence = row.nextSequence()
	}
	return inTransaction(w.who(), p, w.mode(), sequence)
}

func (f *fixture) place(b Batch) Placement {
	_, placed := f.commit(b)
	return placed[0]
}

// write adds ten records to the transaction.
func (w *writer) write(p Partition) {
	w.t.Helper()
	if !w.kip890 {
		must(w.t, w.enlist(p).Err())
	}
	must(w.t, w.place(w.nextBatch(p)).Refusal.Err())
}

func stageCommand(who Transactor, mode BatchMode, p Partition, offset Offset) *CommitOffsets {
	return &CommitOffsets{
		Committer: Committer{Group: "g", Epoch: -1}, Seen: who.Seen, Offsets: []Committed{{Partition: p, Offset: offset}},
		Mode: mode, Transaction: who.Name, Producer: who.Producer,
	}
}

func (w *writer) stage(p Partition, offset Offset) Refusal {
	return do(w.fixture, stageCommand(w.who(), w.mode(), p, offset)).Each[0].Refusal
}

// standing shows how far a partition is decided, its aborts, and group g's offset.
func (f *fixture) standing(p Partition) string {
	bounds, err := f.Bounds(p)
	must(f.t, err)
	found, err := f.Locate(nil, p, bounds.Start, 1<<30, true)
	must(f.t, err)
	shown := fmt.Sprintf("%d of %d", bounds.Stable, bounds.Next)
	for _, a := range found.Aborts {
		shown += fmt.Sprintf(", aborted %d-%d", a.First, a.Marker)
	}
	if o := f.Offset("g", p); o != nil {
		shown += fmt.Sprint(", offset ", o.Offset)
	}
	if f.Unstable("g", p) {
		shown += ", unstable"
	}
	return shown
}

func (f *fixture) waitAndExpire(seconds journal.Position) int {
	f.position += seconds
	due, expired := f.HasOverdueTransactions(timeOf(f.position+1)), do(f, new(ExpireTransactions)).N
	equal(f.t, "expiry was due", due, expired > 0)
	return expired
}

func TestOneCommandEndsATransactionEverywhere(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *writer, p Partition) {
		q := Partition{p.Topic, 1}
		w.write(p)
		w.write(q)
		w.commit(plain(p))
		must(t, w.stage(p, 7).Err())
		equal(t, "while open", w.standing(p)+"; "+w.standing(q), "0 of 20, unstable; 0 of 10")
		must(t, w.end(true).Err())
		equal(t, "once committed", w.standing(p)+"; "+w.standing(q), "21 of 21, offset 7; 11 of 11")
		w.write(p)
		must(t, w.stage(p, 8).Err())
		must(t, w.end(false).Err())
		equal(t, "once aborted", w.standing(p)+"; "+w.standing(q), "32 of 32, aborted 21-31, offset 7; 11 of 11")
	})
}

func TestANewProducerFencesTheOld(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, zombie *writer, p Partition) {
		zombie.write(p)
		must(t, zombie.stage(p, 7).Err())
		heir := zombie.newWriter(zombie.kip890)
		equal(t, "a repeated batch", zombie.place(inTransaction(zombie.who(), p, zombie.mode(), 0)).Refusal, ErrStaleProducerEpoch)
		heir.write(p)
		equal(t, "a new batch", zombie.place(inTransaction(zombie.who(), p, zombie.mode(), 10)).Refusal, ErrStaleProducerEpoch)
		for i, refusal := range []Refusal{zombie.enlist(p), zombie.stage(p, 8), zombie.end(true), zombie.end(false), zombie.init()} {
			equal(t, fmt.Sprint("request ", i), refusal, ErrFenced)
		}
		must(t, heir.end(true).Err())
		equal(t, "log", heir.standing(p), "22 of 22, aborted 0-10")
	})
}

func TestWritesThatAreInNoTransactionAreRefused(t *testing.T) {
	f := newFixture(t)
	w, topic := f.newWriter(false), f.createTopic("t", 2)
	p, q := topic.Partition(0), topic.Partition(1)
	equal(t, "an offset", w.stage(p, 1), ErrTransactionState)
	equal(t, "an end", w.end(false), ErrTransactionState)
	w.write(p)
	equal(t, "another partition", f.place(w.nextBatch(q)).Refusal, ErrTransactionState)
	equal(t, "a plain batch inside", f.place(inTransaction(w.who(), p, Plain, 10)).Refusal, ErrTransactionState)
	must(t, w.end(true).Err())
	equal(t, "a batch after the end", f.place(w.nextBatch(p)).Refusal, ErrTransactionState)
	w.producer.ID++
	equal(t, "a stranger's batch", f.place(w.nextBatch(p)).Refusal, ErrUnknownProducer)
	equal(t, "a stranger's end", w.end(true), ErrUnknownProducer)
}

func TestEveryRequestMayBeRepeated(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *writer, p Partition) {
		twice := func(request func(*writer) Refusal) {
			t.Helper()
			unheard := *w
			must(t, request(&unheard).Err())
			must(t, request(w).Err())
			equal(t, "the producer that the repeat gives", w.producer, unheard.producer)
		}
		twice((*writer).init)
		for _, commit := range []bool{true, false} {
			twice(func(w *writer) Refusal { return w.enlist(p) })
			b := w.nextBatch(p)
			equal(t, "the repeat's placement", w.place(b), w.place(b))
			twice(func(w *writer) Refusal { return w.stage(p, 7) })
			contrary := *w
			twice(func(w *writer) Refusal { return w.end(commit) })
			equal(t, "the contrary end", contrary.end(!commit), ErrTransactionState)
		}
		equal(t, "log", w.standing(p), "22 of 22, aborted 11-21, offset 7")
	})
}

func TestAProducerOutOfEpochsGetsANewID(t *testing.T) {
	for name, step := range map[string]func(*writer) Refusal{
		"init":    (*writer).init,
		"end":     func(w *writer) Refusal { return w.end(false) },
		"timeout": func(w *writer) Refusal { w.waitAndExpire(60); return w.init() },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			w, p := f.newWriter(true), f.createTopic("t", 1).Partition(0)
			for !w.producer.IsLast() {
				must(t, w.end(false).Err())
			}
			w.write(p)
			old, unheard := *w, *w
			must(t, step(&unheard).Err())
			must(t, step(w).Err())
			equal(t, "the repeat's producer", w.producer, unheard.producer)
			equal(t, "is a new id in epoch 0", w.producer.ID != old.producer.ID && w.producer.Epoch == 0, true)
			equal(t, "marker", f.extents(p)[1].Segment, segment.MarkerOf(old.producer.ID, lastEpoch, false))
			equal(t, "a batch under the old id", f.place(old.nextBatch(p)).Refusal, ErrUnknownProducer)
			w.write(p)
			must(t, w.end(true).Err())
			equal(t, "log", w.standing(p), "22 of 22, aborted 0-10")
			f.checkConsistent()
		})
	}
}

func TestNobodyHoldsTheLastEpoch(t *testing.T) {
	f := newFixture(t)
	w, p := f.newWriter(true), f.createTopic("t", 1).Partition(0)
	f.state.transactions.get("id").Producer.Epoch, w.producer.Epoch = lastEpoch-1, lastEpoch-1
	w.write(p)
	f.waitAndExpire(60)
	w.producer.Epoch++
	equal(t, "a batch", f.place(w.nextBatch(p)).Refusal, ErrStaleProducerEpoch)
	equal(t, "a partition", w.enlist(p), ErrFenced)
}

func TestATransactionTimesOut(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *writer, p Partition) {
		w.write(p)
		equal(t, "expired early", w.waitAndExpire(50), 0)
		must(t, w.stage(p, 7).Err()) // which does not put the timeout off
		equal(t, "expired", w.waitAndExpire(10), 1)
		equal(t, "log", w.standing(p), "11 of 11, aborted 0-10")
		equal(t, "a late batch", w.place(inTransaction(w.who(), p, w.mode(), 10)).Refusal, ErrStaleProducerEpoch)
		equal(t, "a late commit", w.end(true), map[bool]Refusal{false: ErrFenced, true: ErrTransactionState}[w.kip890])
		must(t, w.init().Err())
		w.write(p)
		must(t, w.end(true).Err())
	})
}

func TestUnusedIDsLeaveNothingBehind(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *writer, p Partition) {
		w.write(p)
		must(t, w.stage(p, 7).Err())
		w.waitAndExpire(60)
		equal(t, "sequences forgotten while the id lasts", do(w.fixture, &ExpireProducers{timeOf(w.position)}).N, 0)
		equal(t, "expired early", w.waitAndExpire(transactionLife/1000-10), 0)
		equal(t, "expired", w.waitAndExpire(10), 1)
		do(w.fixture, &ExpireProducers{timeOf(w.position)})
		do(w.fixture, &Trim{[]Cut{{p, ToEnd}}})
		s := w.state
		rows := [...]int{len(everyRow(t, &s.transactions)), len(everyRow(t, &s.producers)), len(everyRow(t, &s.aborts)), len(s.stagersOf), len(w.extents(p))}
		equal(t, "rows", rows, [5]int{})
		equal(t, "a request of the old producer", w.enlist(p), ErrUnknownProducer)
	})
}

func TestTransactionalIDsAndTheirGroupsAreBounded(t *testing.T) {
	f := newFixture(t)
	w, p := f.newWriter(true), f.createTopic("t", 1).Partition(0)
	var commands []journal.Decided
	var groups []Name
	for i := range int64(MaxTransactionalIDs) {
		groups = append(groups, Name(fmt.Sprint(i)))
		commands = append(commands, by(self, &InitProducer{Transactor{Name: groups[i], Producer: NoProducer}, 1, 5000 + i}))
	}
	results := f.enter(commands...)
	equal(t, "the last id", results[MaxTransactionalIDs-2].(*Granted).Refusal, 0)
	equal(t, "one more", results[MaxTransactionalIDs-1].(*Granted).Refusal, ErrTooManyTransactions)
	must(t, w.init().Err())
	must(t, do(f, &Enlist{Transactor: w.who(), Groups: groups[:maxEnlistedGroups]}).Refusal.Err())
	equal(t, "one more group", [2]Refusal{w.enlist(p), w.stage(p, 1)}, [2]Refusal{ErrTooManyEnlisted, ErrTooManyEnlisted})
}

func TestATransactionOutlivesOneOfItsTopics(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *writer, p Partition) {
		doomed := w.createTopic("doomed", 1).Partition(0)
		w.write(p)
		w.write(doomed)
		must(t, w.stage(doomed, 7).Err())
		do(w.fixture, &DeleteTopic{doomed.Topic})
		remade := w.createTopic("doomed", 1).Partition(0)
		must(t, w.end(true).Err())
		equal(t, "logs", w.standing(p)+"; "+w.standing(remade), "11 of 11; 0 of 0")
		equal(t, "offsets", len(w.Offsets("g")), 0)
	})
}

// Each request is held up in its frontend while the client gives up on it, ends
// the transaction through another and goes on.
func TestADelayedRequestStaysOutOfLaterTransactions(t *testing.T) {
	for name, hold := range map[string]func(*writer, Partition) journal.Decided{
		"commit":         func(w *writer, _ Partition) journal.Decided { return by(self, w.endCommand(true)) },
		"abort":          func(w *writer, _ Partition) journal.Decided { return by(self, w.endCommand(false)) },
		"offset":         func(w *writer, p Partition) journal.Decided { return by(self, stageCommand(w.who(), w.mode(), p, 7)) },
		"joining offset": func(w *writer, p Partition) journal.Decided { return by(self, stageCommand(w.who(), Enlisting, p, 7)) },
		"batch": func(w *writer, p Partition) journal.Decided {
			return by(self, &Commit{Number: 99, Batches: []Batch{w.nextBatch(p)}})
		},
		"joining batch": func(w *writer, p Partition) journal.Decided {
			return by(self, &Commit{Number: 99, Batches: []Batch{inTransaction(w.who(), p, Enlisting, 0)}})
		},
		"partition": func(w *writer, p Partition) journal.Decided {
			return by(self, &Enlist{Transactor: w.who(), Partitions: []Partition{{p.Topic, 2}}})
		},
	} {
		for _, goesOn := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, next begun %v", name, goesOn), func(t *testing.T) {
				inBothProtocols(t, func(t *testing.T, w *writer, p Partition) {
					q := Partition{p.Topic, 1}
					w.write(p)
					held := hold(w, q)
					if must(t, w.end(false).Err()); goesOn {
						w.write(p)
						must(t, w.enlist(q).Err())
					}
					show := func() string { return fmt.Sprint(w.standing(p), w.standing(q), w.Transaction("id")) }
					before := show()
					w.enter(held)
					equal(t, "state", show(), before)
				})
			})
		}
	}
}

func TestADelayedWriteThatCameBetweenTransactionsStaysOut(t *testing.T) {
	f := newFixture(t)
	w, p := f.newWriter(false), f.createTopic("t", 1).Partition(0)
	w.write(p)
	must(t, w.end(false).Err())
	batch, offset := w.nextBatch(p), stageCommand(w.who(), Enlisted, p, 7)
	must(t, w.enlist(p).Err())
	equal(t, "refusals", [2]Refusal{f.place(batch).Refusal, do(f, offset).Each[0].Refusal}, [2]Refusal{ErrConcurrent, ErrConcurrent})
}

func TestADelayedInitUndoesNothing(t *testing.T) {
	for name, resumes := range map[string]bool{"of a new producer": false, "for a new epoch": true} {
		t.Run(name, func(t *testing.T) {
			inBothProtocols(t, func(t *testing.T, w *writer, p Partition) {
				if !resumes {
					w.producer = NoProducer
				}
				held := w.initCommand()
				must(t, w.init().Err())
				w.write(p)
				do(w.fixture, held)
				unheard := *w
				must(t, unheard.end(true).Err())
				do(w.fixture, held)
				must(t, w.end(true).Err())
				equal(t, "log", w.standing(p), "11 of 11")
			})
		})
	}
}

func TestADelayedPlainCommitUndoesNoStagedOffset(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *writer, p Partition) {
		commit := func(seen journal.Position) Refusal {
			return w.enter(by(self+1, stageCommand(Transactor{Seen: seen}, Plain, p, 3)))[0].(*Placements).Each[0].Refusal
		}
		w.write(p)
		seen := w.position
		must(t, w.stage(p, 7).Err())
		equal(t, "a commit from before", commit(seen), ErrOvertaken)
		must(t, commit(w.position).Err())
		must(t, w.end(true).Err())
		equal(t, "after one that came later", w.Offset("g", p).Offset, 3)
	})
}

func TestALaggingFrontendIsRefusedOnlyWhereEpochsCannotTell(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *writer, p Partition) {
		w.write(p)
		must(t, w.end(true).Err())
		w.write(p)
		b := w.nextBatch(p)
		b.Seen = 0
		equal(t, "refusal", w.place(b).Refusal, map[bool]Refusal{false: ErrConcurrent, true: 0}[w.kip890])
		b.Seen = w.position
		equal(t, "the retry", w.place(b), Placement{Offset: 21})
	})
}

func TestAMergeTakesInEveryMarkerBeforeIt(t *testing.T) {
	f := newFixture(t)
	w, p := f.newWriter(false), f.createTopic("t", 1).Partition(0)
	for range 3 * pageCapacity {
		must(t, w.enlist(p).Err())
		must(t, w.end(true).Err())
	}
	in, _ := f.commit(plain(p))
	must(t, do(f, f.planSwap(1, 1000, in)).Each[0].Refusal.Err())
	equal(t, "extents", len(f.extents(p)), 1)
	f.checkConsistent()
}

func TestMergesOnBothSidesOfAMarkerBothHold(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *writer, p Partition) {
		for range 2 {
			w.write(p)
			must(t, w.end(true).Err())
		}
		for _, swap := range []*Swap{w.planSwap(1, 9, uploaded(self, 1)), w.planSwap(2, 9, uploaded(self, 2))} {
			must(t, do(w.fixture, swap).Each[0].Refusal.Err())
		}
		equal(t, "extents", len(w.extents(p)), 2)
	})
}
