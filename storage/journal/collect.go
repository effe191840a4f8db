package journal

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"varve/protocol/sleep"
	"varve/storage/codec"
	"varve/storage/journal/peer"
	"varve/storage/objstore"
)

const (
	// slackEntries is how many collectable entries are not worth a checkpoint.
	slackEntries = 8
	// keptFloors outlive the highest, so that a listing that races a collection
	// cannot miss them all.
	keptFloors = 2
	// strayKeyAge is when the key of a node that is not a member is removed.
	strayKeyAge = 10 * time.Minute
)

// historian takes checkpoints and collects what they make unnecessary.
type historian struct {
	*Office
	restUntil time.Time
	// settled is where the journal stood one collection ago. The floor stays
	// behind it, so that a follower that hiccups need not reload.
	settled  Position
	tidyAt   Position // nothing is left to collect while the journal stands here
	verified []numbered
}

func (o *Office) tendHistory() {
	h, j := &historian{Office: o}, o.j
	nextCollection := time.Now().Add(j.cfg.CollectInterval)
	for sleep.For(o.ctx, min(time.Second, j.cfg.CollectInterval)) {
		var err error
		if j.checkpointDue() {
			err = h.checkpoint()
		}
		if time.Now().After(nextCollection) {
			err = errors.Join(err, h.collect(o.ctx))
			nextCollection = time.Now().Add(j.cfg.CollectInterval)
		}
		if err != nil && o.ctx.Err() == nil {
			j.log.Error("could not checkpoint or collect the journal; will try again", zap.Error(err))
			h.restUntil = time.Now().Add(10 * time.Second)
		}
	}
}

func (h *historian) checkpoint() error {
	start := time.Now()
	if start.Before(h.restUntil) {
		return nil
	}
	err := h.j.takeCheckpoint(h.ctx)
	h.restUntil = time.Now().Add(min(checkpointRest*time.Since(start), 5*h.j.cfg.CollectInterval))
	return err
}

// collect raises the floor as far as two checkpoints and the inline segments
// allow, deletes what is below, and sees to it that it can go further next time.
func (h *historian) collect(ctx context.Context) error {
	j := h.j
	// The position is read first: entries after it may hold inline bytes that
	// the machine does not know of yet.
	position := j.Position()
	if position == h.tidyAt {
		return nil
	}
	keepFrom, releasedBelow := j.cfg.Machine.InlineUse()
	keepFrom = min(keepFrom, position)
	settled := h.settled
	h.settled = position

	checkpoints, err := listNumbered(ctx, j.cfg.Bucket, checkpointFolder)
	if err != nil {
		return err
	}
	floor, err := h.raiseFloor(ctx, checkpoints, settled, keepFrom)
	if err != nil {
		return err
	}
	strays, err := h.collectKeys(ctx)
	if err != nil {
		return err
	}
	switch {
	case keepFrom <= floor+slackEntries && min(releasedBelow, keepFrom) <= floor:
		if strays == 0 {
			h.tidyAt = position
		}
	case highest(checkpoints) < position:
		return h.checkpoint()
	case len(checkpoints) < 2 || checkpoints[len(checkpoints)-2].position+slackEntries < keepFrom ||
		checkpoints[len(checkpoints)-2].position < min(releasedBelow, keepFrom):
		// The floor follows the last checkpoint but one, and a new checkpoint
		// needs a new position.
		h.propose(&parcel{command: command{Kind: idleCommand}})
	}
	return nil
}

// raiseFloor moves the floor up to the newest settled checkpoint that has a
// later one, deletes what lies below, and gives the floor.
func (h *historian) raiseFloor(ctx context.Context, checkpoints []numbered, settled, keepFrom Position) (Position, error) {
	store := h.j.cfg.Store
	floors, err := listNumbered(ctx, store, floorFolder)
	if err != nil {
		return 0, err
	}
	base := len(checkpoints) - 2
	for base >= 0 && checkpoints[base].position > settled {
		base--
	}
	if base < 0 {
		return highest(floors), nil
	}
	if err := h.verify(ctx, checkpoints[base], checkpoints[len(checkpoints)-1]); err != nil {
		return 0, err
	}
	// The checkpoint's own entry stays, as proof that the journal reaches it.
	if floor := min(checkpoints[base].position, keepFrom); floor > highest(floors) {
		body := objstore.NewBody(floorFormat.Seal(nil, &checkpointHeader{h.j.cfg.Cluster, floor}))
		if err := store.Create(ctx, numberedKey(floorFolder, floor), body); err != nil && !errors.Is(err, objstore.ErrExists) {
			return 0, err
		}
		floors = append(floors, numbered{position: floor})
	}
	return highest(floors), errors.Join(
		h.deleteEntries(ctx, highest(floors)),
		deleteNumbered(ctx, h.j.cfg.Bucket, checkpointFolder, checkpoints[:base]),
		deleteNumbered(ctx, store, floorFolder, floors[:max(0, len(floors)-keptFloors)]),
	)
}

var floorFormat = codec.Format{Magic: "VRVF", Version: 1}

// verify reads checkpoints back. It deletes one that is damaged, so that the
// next collection relies on others.
func (h *historian) verify(ctx context.Context, checkpoints ...numbered) error {
	for _, c := range checkpoints {
		if slices.Contains(h.verified, c) {
			continue
		}
		err := h.j.readCheckpoint(ctx, c, h.j.cfg.Machine.Verify)
		if errors.Is(err, codec.ErrCorrupt) {
			return errors.Join(err, deleteNumbered(ctx, h.j.cfg.Bucket, checkpointFolder, []numbered{c}))
		} else if err != nil {
			return err
		}
	}
	h.verified = checkpoints
	return nil
}

// deleteEntries deletes the entries below the floor, but for claims: a claim is
// what stops a deposed sequencer, however long it has slept.
func (h *historian) deleteEntries(ctx context.Context, floor Position) error {
	j := h.j
	j.mu.Lock()
	// A floor raised by a later sequencer may be above claims that we never saw.
	claims, floor := j.head.Claims, min(floor, j.head.Position)
	j.mu.Unlock()
	entries, err := listNumbered(ctx, j.cfg.Store, entryFolder)
	if err != nil {
		return err
	}
	return deleteNumbered(ctx, j.cfg.Store, entryFolder, slices.DeleteFunc(entries, func(e numbered) bool {
		_, isClaim := slices.BinarySearch(claims, e.position)
		return isClaim || e.position >= floor
	}))
}

// collectKeys deletes the keys of frontends that are long gone, and counts those
// that are not old enough yet.
func (h *historian) collectKeys(ctx context.Context) (strays int, err error) {
	var gone []string
	for object, err := range h.j.cfg.Bucket.List(ctx, peer.Folder) {
		if err != nil {
			return 0, err
		}
		node, ours := peer.ParseKey(object.Key)
		h.j.mu.Lock()
		stray := ours && h.j.head.memberOf(node) == nil
		h.j.mu.Unlock()
		if stray && time.Since(object.Modified) > strayKeyAge {
			gone = append(gone, object.Key)
		} else if stray {
			strays++
		}
	}
	return strays, h.j.cfg.Bucket.Delete(ctx, gone...)
}

func deleteNumbered(ctx context.Context, store *objstore.Store, folder string, objects []numbered) error {
	keys := make([]string, len(objects))
	for i, object := range objects {
		keys[i] = numberedKey(folder, object.position)
	}
	return store.Delete(ctx, keys...)
}
