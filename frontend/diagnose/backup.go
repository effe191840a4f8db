package diagnose

import (
	"context"
	"fmt"
	"slices"

	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/objstore"
	"varve/storage/segment"
)

// MaxRestorePoints bounds those that a backup keeps. Pruning loads each.
const MaxRestorePoints = 1000

// Backup adds a restore point that holds all that was acknowledged before the
// call, and keeps the newest points, as many as keep says.
//
// A restore point is a checkpoint, the entry that it ends on, and the objects
// that hold its records, under their own keys. Those are copied first, unless
// they are there already, and the checkpoint last. So a run that is cut off
// spoils nothing, and the next one goes on from where it was.
//
// A damaged object is left out, to be tried again next time, and nothing is pruned.
func Backup(ctx context.Context, from Stores, to *objstore.Store, keep int, progress Progress) (*Report, error) {
	id, err := from.findCluster(ctx)
	if err != nil {
		return nil, err
	}
	if err := to.CheckAccess(ctx); err != nil {
		return nil, err
	}
	if err := to.CheckLifecycle(ctx); err != nil {
		return nil, err
	}
	if err := cluster.MarkBackup(ctx, to, from.Bucket, id); err != nil {
		return nil, err
	}
	r, err := newReplica(from, id, progress)
	if err != nil {
		return nil, err
	}
	defer r.index.discard()
	if err := r.audit.Advance(ctx); err != nil {
		return nil, err
	}
	complete, err := r.copyTo(ctx, Stores{to, to}, false)
	if err == nil {
		err = r.checkFitToSave(ctx, to, complete)
	}
	if err == nil {
		err = r.audit.Save(ctx, to, to)
	}
	if err != nil {
		return nil, err
	}
	report, err := r.report(ctx)
	if err != nil {
		return nil, err
	}
	if len(report.Findings) == 0 {
		if report.ObjectsPruned, err = prune(ctx, to, keep); err != nil {
			return nil, fmt.Errorf("restore point %d is complete, but old ones were not removed: %w", report.Position, err)
		}
	}
	report.Points, err = journal.Checkpoints(ctx, to)
	return report, err
}

func (r *replica) checkFitToSave(ctx context.Context, to *objstore.Store, complete bool) error {
	points, err := journal.Checkpoints(ctx, to)
	switch at := r.audit.Position(); {
	case err != nil:
		return err
	case r.audit.Stuck():
		return fmt.Errorf("the journal cannot be read past entry %d, so no restore point was made: run `varve verify`", at)
	case at == 0:
		return fmt.Errorf("nothing has been written to the cluster in %s yet", r.Bucket)
	case !complete:
		return fmt.Errorf("the cluster deleted objects before they were copied, %d times over: "+
			"run the backup again, nearer to the bucket, or raise --delete-grace on the frontends", maxRounds)
	case len(points) > 0 && slices.Max(points) > at:
		return fmt.Errorf("%s has a restore point at entry %d, but the cluster's journal ends at %d, so it has lost data: "+
			"restore the backup, or back up to a new prefix", to, slices.Max(points), at)
	}
	return nil
}

// copyTo copies the objects that the state needs and the stores lack.
func (r *replica) copyTo(ctx context.Context, to Stores, evenIfDamaged bool) (complete bool, err error) {
	return r.sweep(ctx, func(ctx context.Context, needs []need) error {
		sizes, err := sizesIn(ctx, to, needs)
		if err != nil {
			return err
		}
		var absent []need
		for _, n := range needs {
			if sizes[n.id] >= n.end {
				r.checked[n.id] = nil
			} else {
				absent = append(absent, n)
			}
		}
		return r.checkContents(ctx, absent, func(ctx context.Context, id segment.ID, object []byte, sound bool) error {
			if !sound && !evenIfDamaged {
				return nil
			}
			return to.holding(id).Put(ctx, id.Key(), objstore.NewBody(object))
		})
	})
}

// prune deletes all but the newest restore points, and then the objects that none of those needs.
func prune(ctx context.Context, backup *objstore.Store, keep int) (deleted int, err error) {
	r, points, err := openBackup(ctx, backup, nil)
	if err != nil {
		return 0, err
	}
	defer r.index.discard()
	old := max(0, len(points)-keep)
	needed := map[segment.ID]bool{}
	for _, p := range points[old:] {
		if intact, err := r.audit.Load(ctx, p); err != nil {
			return 0, err
		} else if !intact {
			return 0, fmt.Errorf("restore point %d is damaged: delete %s from %s", p, journal.CheckpointKey(p), backup)
		}
		needs, err := r.needs(ctx)
		if err != nil {
			return 0, err
		}
		needed[segment.InlineAt(p)] = true
		for _, n := range needs {
			needed[n.id] = true
		}
	}
	var checkpoints, objects []string
	for _, p := range points[:old] {
		checkpoints = append(checkpoints, journal.CheckpointKey(p))
	}
	if err := backup.Delete(ctx, checkpoints...); err != nil {
		return 0, err
	}
	err = r.eachSegment(ctx, func(id segment.ID, _ int64) {
		if !needed[id] {
			objects = append(objects, id.Key())
		}
	})
	if err != nil {
		return 0, err
	}
	return len(objects), backup.Delete(ctx, objects...)
}
