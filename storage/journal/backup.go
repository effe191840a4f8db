package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"varve/storage/objstore"
)

// Checkpoints lists the positions of a bucket's checkpoints, ascending.
func Checkpoints(ctx context.Context, bucket *objstore.Store) ([]Position, error) {
	all, err := listNumbered(ctx, bucket, checkpointFolder)
	positions := make([]Position, len(all))
	for i, c := range all {
		positions[i] = c.position
	}
	return positions, err
}

// CheckpointKey is the key of a checkpoint in the bucket.
func CheckpointKey(p Position) string { return numberedKey(checkpointFolder, p) }

func findCheckpoint(ctx context.Context, bucket *objstore.Store, key string) (numbered, error) {
	all, err := listNumbered(ctx, bucket, checkpointFolder)
	if err != nil {
		return numbered{}, err
	}
	if i := slices.IndexFunc(all, func(c numbered) bool { return CheckpointKey(c.position) == key }); i >= 0 {
		return all[i], nil
	}
	return numbered{}, fmt.Errorf("%q in %s: %w", key, bucket, objstore.ErrNotFound)
}

// Load replaces the state with one checkpoint, for stores that hold no journal
// after it. It reports false, and notes a fault, if it or its entry is damaged.
func (a *Audit) Load(ctx context.Context, p Position) (bool, error) {
	c, err := findCheckpoint(ctx, a.j.cfg.Bucket, CheckpointKey(p))
	if err != nil {
		return false, err
	}
	if loaded, err := a.load(ctx, c); !loaded || err != nil {
		return false, err
	}
	a.end = p
	object, err := a.j.cfg.Store.Read(ctx, EntryKey(p))
	if errors.Is(err, objstore.ErrNotFound) {
		a.passHole(p, nil)
		return false, nil
	} else if err == nil {
		err = a.take(p, object)
	}
	return a.anchor != nil, err
}

// Save writes the state to other stores: the entry that it ends on, and then a
// checkpoint. It needs Config.SpoolDir.
func (a *Audit) Save(ctx context.Context, bucket, store *objstore.Store) error {
	if a.anchor == nil {
		return fmt.Errorf("%s in %s is missing or damaged", EntryKey(a.Position()), a.j.cfg.Store)
	}
	if err := store.Put(ctx, EntryKey(a.Position()), objstore.NewBody(a.anchor)); err != nil {
		return err
	}
	return a.j.checkpointTo(ctx, bucket)
}

// SaveFloor tells a frontend that starts from what Save wrote not to look for
// earlier entries, and to collect none that is still a segment.
func (a *Audit) SaveFloor(ctx context.Context, store *objstore.Store) error {
	keepFrom, _ := a.j.cfg.Machine.InlineUse()
	floor := checkpointHeader{a.j.cfg.Cluster, min(keepFrom, a.Position())}
	return store.Put(ctx, numberedKey(floorFolder, floor.Position), objstore.NewBody(floorFormat.Seal(nil, &floor)))
}
