package journal

import (
	"errors"
	"strings"
	"testing"
	"time"

	"varve/storage/journal/peer"
	"varve/storage/objstore"
	"varve/test/faulty"
)

func TestAClaimStopsADeposedSequencerHoweverLongItSlept(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		asleep := a.hold(everything)
		w.partition(a, b)
		late := a.submit("late")
		b.collectPast(a.Position())
		w.heal()
		asleep.release()
		w.expectOutcome(late, nil)
	})
}

func TestTheFloorIsRaisedBeforeEntriesAreDeleted(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a := w.start("a")
		a.driver.SetHook(func(c faulty.Call) {
			if p, isEntry := parseNumberedKey(entryFolder, c.Key); isEntry && c.Op == faulty.Delete && p >= w.floor() {
				w.Errorf("deleting entry %d with the floor at %d", p, w.floor())
			}
		})
		a.collectPast(0)
		if w.has(2) {
			w.Error("nothing was deleted")
		}
	})
}

func TestAnEntryThatServesAsASegmentHoldsTheFloor(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a := w.start("a")
		a.commitSome(20)
		pinned := a.Position()
		a.ledger.locked(func() { a.ledger.keepFrom = pinned })
		for range 20 {
			a.commitSome(2)
			w.must(a.takeCheckpoint(w.ctx))
			time.Sleep(time.Second)
		}
		if w.floor() != pinned || !w.has(pinned) {
			w.Fatalf("the floor is at %d, want it held at %d", w.floor(), pinned)
		}
		a.ledger.locked(func() { a.ledger.keepFrom = 0 })
		a.collectPast(pinned)
	})
}

func TestTheFloorWaitsForCheckpointsThatReadBack(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a := w.start("a")
		a.driver.SetHook(func(c faulty.Call) {
			if c.Op == faulty.Put && c.After && strings.HasPrefix(c.Key, checkpointFolder) {
				w.damage(c.Key)
			}
		})
		for range 30 {
			a.commitSome(2)
			time.Sleep(time.Second)
		}
		if floor := w.floor(); floor > 0 {
			w.Fatalf("the floor rose to %d on damaged checkpoints", floor)
		}
		a.driver.SetHook(nil)
		a.collectPast(a.Position())
		w.start("b")
	})
}

func TestTheCheckpointBeforeADamagedOneStillLeadsToTheEnd(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		a := w.start("a")
		a.collectPast(0)
		time.Sleep(10 * time.Second)
		a.kill()
		checkpoints := w.list(checkpointFolder)
		w.damage(numberedKey(checkpointFolder, highest(checkpoints)))
		b := w.start("b")
		w.expectLines(a.ledger.read()...)

		b.kill()
		w.damage(numberedKey(checkpointFolder, checkpoints[0].position))
		w.expectError(w.prepare("c").Start(w.ctx), "no intact checkpoint")
	})
}

func TestAFailedReadIsNotADamagedCheckpoint(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		w.start("a").collectPast(0)
		b := w.prepare("b")
		b.driver.SetFaults(faulty.Faults{Fail: 0.3, LoseReply: 0.3})
		b.launch()
	})
}

func TestEnoughEntriesMakeACheckpoint(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.prepare("a")
		a.cfg.CheckpointEntries = 10
		a.launch().commitSome(10)
		w.eventually("a checkpoint", func() bool { return highest(w.list(checkpointFolder)) == a.Position() })
	})
}

func TestCollectionLeavesFewObjectsAndOnlyTouchesItsOwn(t *testing.T) {
	simulateCollecting(t, func(w *world) {
		foreign := []string{entryFolder + "2", entryFolder + "notes", checkpointFolder + "1", peer.Folder + "list"}
		for _, key := range foreign {
			w.write(key, []byte("not ours"))
		}
		a, b := w.start("a"), w.start("b")
		b.kill()
		for range 5 {
			a.collectPast(a.Position())
		}
		time.Sleep(strayKeyAge + time.Minute)
		for folder, most := range map[string]int{entryFolder: slackEntries + 2, checkpointFolder: 2, floorFolder: keptFloors} {
			if objects := w.list(folder); len(objects) > most {
				w.Errorf("%s holds %v", folder, objects)
			}
		}
		if _, err := w.store.Read(w.ctx, peer.Folder+b.endpoint.ID.String()); !errors.Is(err, objstore.ErrNotFound) {
			w.Errorf("reading the dead frontend's key gave %v", err)
		}
		for _, key := range append(foreign, peer.Folder+a.endpoint.ID.String()) {
			w.read(key)
		}
	})
}
