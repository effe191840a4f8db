package journal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"varve/storage/codec"
	"varve/storage/objstore"
)

const (
	// Entries are read in windows that grow while they come back full.
	firstWindow    = 4
	maxWindow      = 64
	maxWindowBytes = 32 << 20
	// endMargin empty slots in a row are the end, so one lost entry never is.
	endMargin = 2

	// maxRebuilds is how often one catch-up rebuilds a diverged state before it
	// concludes that the fault is in the stores.
	maxRebuilds = 2
)

// errBelowFloor means that the entries that this frontend needs next have been
// collected. What the store says about their keys is meaningless.
var errBelowFloor = errors.New("behind the journal's floor")

// resume picks the starting state, local or from a checkpoint, and catches up.
func (j *Journal) resume(ctx context.Context) error {
	var local head
	if j.cfg.Head == nil || codec.Decode(j.cfg.Head, &local) != nil || local.Cluster != j.cfg.Cluster {
		return j.catchUp(ctx, errBelowFloor)
	}
	j.mu.Lock()
	j.head = local
	j.mu.Unlock()
	err := j.checkAnchor(ctx, "the local index (delete the data directory if the bucket was restored on purpose)")
	if err != nil && !errors.Is(err, errBelowFloor) {
		return err
	}
	return j.catchUp(ctx, err)
}

// catchUp applies entries from the store until it finds the end, which proves
// every barrier asked before the call. If cause is errBelowFloor or errDiverged
// it starts from a checkpoint. Any error is final.
func (j *Journal) catchUp(ctx context.Context, cause error) error {
	j.mu.Lock()
	asked := j.asked
	j.mu.Unlock()
	for rebuilds := 0; ; {
		var err error
		switch {
		case errors.Is(cause, errDiverged):
			j.setDamaged(true)
			if rebuilds++; rebuilds > maxRebuilds {
				return fmt.Errorf("rebuilding from a checkpoint did not help: %w", cause)
			}
			j.log.Error("rebuilding the index from a checkpoint", zap.Error(cause))
			err = j.reload(ctx, rebuilds > 1)
		case errors.Is(cause, errBelowFloor):
			err = j.reload(ctx, false)
		}
		if err == nil {
			err = j.readToEnd(ctx)
		}
		if err == nil {
			err = j.checkRules()
		}
		if !needsReload(err) {
			if err == nil {
				j.setDamaged(false)
				j.prove(asked)
			}
			return err
		}
		cause = err
	}
}

func needsReload(err error) bool {
	return errors.Is(err, errBelowFloor) || errors.Is(err, errDiverged)
}

func (j *Journal) setDamaged(damaged bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.damaged = damaged
	j.updateServing()
}

func (j *Journal) readToEnd(ctx context.Context) error {
	var gap Position
	for window := firstWindow; ; {
		next := j.head.Position + 1
		objects, err := j.readEntries(ctx, next, window)
		if err != nil {
			return err
		}
		found, bytes := 0, 1
		for ; found < window && objects[found] != nil; found++ {
			if err := j.applyObject(next+Position(found), objects[found]); err != nil {
				return err
			}
			bytes += len(objects[found])
		}
		switch {
		case found == window:
			window = max(firstWindow, min(8*window, maxWindow, maxWindowBytes*found/bytes))
		case !slices.ContainsFunc(objects[found:], func(o []byte) bool { return o != nil }):
			if window-found >= endMargin {
				return nil
			}
			window = firstWindow
		case gap == j.head.Position+1:
			// Claiming the hole would fork history.
			return j.holeAt(gap)
		default:
			gap = j.head.Position + 1 // it may have been written between two of our reads
		}
	}
}

func (j *Journal) applyObject(p Position, object []byte) error {
	e, err := openEntry(object)
	if errors.Is(err, codec.ErrCorrupt) {
		// A later checkpoint may lead past it, and a second read may be good.
		return fmt.Errorf("%w: %s in %s: %w", errDiverged, EntryKey(p), j.cfg.Store, err)
	} else if err != nil {
		return fmt.Errorf("%s in %s: %w", EntryKey(p), j.cfg.Store, err)
	}
	return j.apply(e)
}

// readEntries reads n entries at once, giving nil for those that are absent.
// It reads the floor afterwards, because below the floor a 404 may be a
// collected entry, and an entry may be a latecomer's that took a freed key.
func (j *Journal) readEntries(ctx context.Context, first Position, n int) ([][]byte, error) {
	objects := make([][]byte, n)
	reads, readCtx := errgroup.WithContext(ctx)
	for i := range objects {
		reads.Go(func() error {
			object, err := j.cfg.Store.Read(readCtx, EntryKey(first+Position(i)))
			if errors.Is(err, objstore.ErrNotFound) {
				return nil
			}
			if objects[i] = object; object == nil {
				objects[i] = []byte{}
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return objects, j.checkFloor(ctx, first)
}

// checkFloor gives errBelowFloor if the entry at p may have been collected.
func (j *Journal) checkFloor(ctx context.Context, p Position) error {
	floors, err := listNumbered(ctx, j.cfg.Store, floorFolder)
	if err == nil && p < highest(floors) {
		return errBelowFloor
	}
	return err
}

// checkAnchor makes sure that the journal holds the entry that a saved state
// ends on. If it did not, new entries would reuse acknowledged offsets.
func (j *Journal) checkAnchor(ctx context.Context, saved string) error {
	p := j.head.Position
	if p == 0 {
		return nil
	}
	objects, err := j.readEntries(ctx, p, 1)
	if err != nil {
		return err
	}
	if objects[0] == nil {
		return j.endsBefore(p, saved)
	}
	if sum := sha256.Sum256(objects[0]); hash(sum[:]) != j.head.Hash {
		return fmt.Errorf("%s in %s is not the entry that is in %s", EntryKey(p), j.cfg.Store, saved)
	}
	return nil
}

// checkReaches makes sure that the journal goes as far as a checkpoint that was
// not loaded, because it is damaged or the local index was used instead.
func (j *Journal) checkReaches(ctx context.Context, checkpoint Position) error {
	if j.head.Position >= checkpoint {
		return nil
	}
	// It may have been taken since we found the end.
	if err := j.catchUp(ctx, nil); err != nil || j.head.Position >= checkpoint {
		return err
	}
	return j.endsBefore(checkpoint, "a checkpoint in "+j.cfg.Bucket.String())
}

// checkNoHole makes sure that the journal was read up to an entry that a listing
// showed. Reading alone takes a hole of endMargin entries for the end.
func (j *Journal) checkNoHole(ctx context.Context, listed Position) error {
	if j.head.Position >= listed {
		return nil
	}
	// It may have been written since we found the end.
	if err := j.catchUp(ctx, nil); err != nil || j.head.Position >= listed {
		return err
	}
	return j.holeAt(j.head.Position + 1)
}

func (j *Journal) holeAt(p Position) error {
	return fmt.Errorf("%s is missing from %s although later entries exist: put a copy back, or see what `varve verify` says", EntryKey(p), j.cfg.Store)
}

func (j *Journal) endsBefore(p Position, saved string) error {
	return fmt.Errorf("the journal in %s ends before entry %d, which is in %s: it has lost data or is the wrong one", j.cfg.Store, p, saved)
}

// numbered is an object whose name is a position.
type numbered struct {
	position Position
	size     int64
}

// listNumbered lists our objects in a folder, ascending.
func listNumbered(ctx context.Context, store *objstore.Store, folder string) ([]numbered, error) {
	return listNumberedAfter(ctx, store, folder, "")
}

func listNumberedAfter(ctx context.Context, store *objstore.Store, folder, key string) ([]numbered, error) {
	var all []numbered
	for object, err := range store.ListAfter(ctx, folder, key) {
		if err != nil {
			return nil, err
		}
		if p, ok := parseNumberedKey(folder, object.Key); ok {
			all = append(all, numbered{p, object.Size})
		}
	}
	slices.SortFunc(all, func(a, b numbered) int { return cmp.Compare(a.position, b.position) })
	return all, nil
}

func highest(all []numbered) Position {
	if len(all) == 0 {
		return 0
	}
	return all[len(all)-1].position
}
