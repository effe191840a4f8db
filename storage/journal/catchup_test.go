package journal

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"varve/storage/cluster"
	"varve/storage/journal/peer"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/faulty"
)

func (w *world) truncate(from, through Position) {
	for p := from; p <= through; p++ {
		w.must(w.store.Delete(w.ctx, EntryKey(p)))
	}
}

func TestAnEmptySlotBelowTheFloorIsNotTheEnd(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		asleep := b.hold(entryReads)
		w.partition(a, b)
		asleep.await()
		a.commit("news")
		a.collectPast(b.Position())
		asleep.release()
		if lines := b.current(); !slices.Contains(lines, "news") {
			w.Errorf("b has %q", lines)
		}
	})
}

func TestALatecomerBelowTheFloorIsNotApplied(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		asleep := b.hold(entryReads)
		w.partition(a, b)
		asleep.await()
		late := b.nextEntry()
		late.Term, late.Claimant = late.Term+1, contact{peer.NodeID{9}, "nowhere"}
		a.collectPast(late.Position)
		w.write(EntryKey(late.Position), late.seal().object)
		asleep.release()
		b.current()
		b.ledger.locked(func() {
			if slices.ContainsFunc(b.ledger.decisions, func(d Decision) bool { return d.Position == late.Position }) {
				w.Error("b applied it")
			}
		})
	})
}

func TestAMissingEntryStopsTheStartWhereverItIs(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start("a")
		a.commitSome(40)
		a.kill()
		for p := Position(1); p < a.Position(); p++ {
			object := w.read(EntryKey(p))
			w.truncate(p, p)
			w.expectError(w.prepare("b").Start(w.ctx), EntryKey(p)+" is missing")
			w.write(EntryKey(p), object)
		}
	})
}

func TestAHoleOfAnyLengthStopsTheStart(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start("a")
		a.commitSome(40)
		a.kill()
		for first := a.Position() - 1; first > 0; first-- {
			w.truncate(first, first)
			w.expectError(w.prepare("b").Start(w.ctx), EntryKey(first)+" is missing")
		}
	})
}

// listCounter counts the entries that a store was asked to list.
type listCounter struct {
	*memory.Driver
	entries atomic.Int64
}

func (c *listCounter) List(ctx context.Context, folder, token string) ([]objstore.Object, string, error) {
	page, next, err := c.Driver.List(ctx, folder, token)
	if folder == entryFolder {
		c.entries.Add(int64(len(page)))
	}
	return page, next, err
}

func TestAStartLooksForHolesOnlyAfterTheNewestCheckpoint(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start("a")
		a.commitSome(40)
		w.must(a.takeCheckpoint(w.ctx))
		a.commitSome(10)
		a.kill()
		first := a.Position() - 9
		w.truncate(first, first+7)
		b, counter := w.prepare("b"), &listCounter{Driver: w.driver}
		b.cfg.Store = objstore.New(counter, objstore.Options{})
		w.expectError(b.Start(w.ctx), EntryKey(first)+" is missing")
		if n := counter.entries.Load(); n != 2 {
			w.Errorf("%d entries were listed, want the two after the hole", n)
		}
	})
}

func TestAStartBesideAWriterAndItsCollectionFindsNoHole(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a, b := w.start("a"), w.prepare("b")
		asleep := b.hold(func(c faulty.Call) bool { return c.Op == faulty.List && !c.After && c.Key == entryFolder })
		started := make(chan error)
		go func() { started <- b.Start(w.ctx) }()
		asleep.await()
		a.collectPast(b.Position())
		a.commitSome(3)
		asleep.release()
		w.must(<-started)
	})
}

func TestADamagedEntryStopsTheStartUnlessACheckpointLeadsPastIt(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start("a")
		a.commitSome(3)
		w.damage(EntryKey(3))
		w.expectError(w.prepare("b").Start(w.ctx), EntryKey(3))
		w.must(a.takeCheckpoint(w.ctx))
		w.start("b")
	})
}

func TestAnEntryOfAnotherHistoryStopsTheStart(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start("a")
		a.kill()
		e := a.nextEntry()
		e.Previous[0]++
		w.write(EntryKey(e.Position), e.seal().object)
		w.expectError(w.prepare("b").Start(w.ctx), "does not follow")
	})
}

func TestAJournalThatEndsBeforeTheCheckpointStopsTheStart(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		withOlderIndex := b.stop()
		a.commitSome(5)
		w.must(a.takeCheckpoint(w.ctx))
		a.kill()
		w.truncate(a.Position()-1, a.Position())
		w.expectError(w.prepare("c").Start(w.ctx), "ends before entry")
		w.expectError(withOlderIndex().Start(w.ctx), "ends before entry")
	})
}

func TestAJournalThatLacksTheEndOfTheLocalIndexStopsTheStart(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start("a")
		a.commitSome(3)
		restarted := a.stop()
		w.truncate(a.Position(), a.Position())
		w.expectError(restarted().Start(w.ctx), "ends before entry")
		w.start("b").kill()
		w.expectError(restarted().Start(w.ctx), "is not the entry")
	})
}

func TestEntriesAndCheckpointsOfAnotherClusterStopTheStart(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start("a")
		w.cluster = cluster.ID{2}
		w.expectError(w.prepare("b").Start(w.ctx), "belongs to cluster")
		w.must(a.takeCheckpoint(w.ctx))
		w.expectError(w.prepare("b").Start(w.ctx), "that of cluster")
	})
}

func TestALocalIndexOfAnotherClusterIsNotUsed(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start("a")
		w.expectOutcome(a.join().Submit([]byte("foreign"), nil), nil)
		restarted := a.stop()
		w.truncate(1, a.Position())
		w.cluster = cluster.ID{2}
		restarted().launch().commit("own")
		w.expectLines("own")
	})
}

func TestALocalIndexBehindTheFloorIsReplaced(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		restarted := b.stop()
		a.collectPast(b.Position())
		restarted().launch().commit("back")
	})
}
