package diagnose

import (
	"context"
	"fmt"
	"slices"

	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/objstore"
)

// Restore makes a cluster in empty stores from a restore point, or from the newest
// if that is zero. No frontend can start there until it has finished, and a run
// that is cut off can be repeated. Damaged objects are copied as they are.
func Restore(ctx context.Context, backup *objstore.Store, point journal.Position, to Stores, progress Progress) (*Report, error) {
	r, points, err := openBackup(ctx, backup, progress)
	if err != nil {
		return nil, err
	}
	defer r.index.discard()
	if point == 0 {
		point = slices.Max(points)
	} else if !slices.Contains(points, point) {
		return nil, fmt.Errorf("%s has no restore point %d, only %v", backup, point, points)
	}
	if intact, err := r.audit.Load(ctx, point); err != nil {
		return nil, err
	} else if !intact {
		return nil, fmt.Errorf("restore point %d is damaged: choose another of %v with --point", point, points)
	}
	if err := to.checkAccess(ctx); err != nil {
		return nil, err
	}
	if err := cluster.BeginRestore(ctx, to.Bucket, to.Journal, r.cluster, fmt.Sprintf("point %d of %s", point, backup)); err != nil {
		return nil, err
	}
	// A checkpoint with no marker keeps frontends from founding a cluster over the segments.
	if err := r.audit.Save(ctx, to.Bucket, to.Journal); err != nil {
		return nil, err
	}
	if _, err := r.copyTo(ctx, to, true); err != nil {
		return nil, err
	}
	if err := r.audit.SaveFloor(ctx, to.Journal); err != nil {
		return nil, err
	}
	if err := cluster.FinishRestore(ctx, to.Bucket, to.Journal, r.cluster); err != nil {
		return nil, err
	}
	return r.report(ctx)
}
