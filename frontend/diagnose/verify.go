package diagnose

import (
	"context"
	"errors"
	"slices"

	"varve/storage/cluster"
	"varve/storage/objstore"
)

// Verify checks the journal's chain, the checkpoints, that offsets are continuous
// and that the objects which hold them exist. If deep, it reads those too. In a
// backup it checks every restore point. It writes nothing to the stores.
func Verify(ctx context.Context, stores Stores, deep bool, progress Progress) (*Report, error) {
	id, err := stores.findCluster(ctx)
	if errors.Is(err, cluster.ErrBackup) {
		return verifyBackup(ctx, stores.Bucket, deep, progress)
	} else if err != nil {
		return nil, err
	}
	r, err := newReplica(stores, id, progress)
	if err != nil {
		return nil, err
	}
	defer r.index.discard()
	r.audit.Thorough = true
	if err := r.audit.Advance(ctx); err != nil {
		return nil, err
	}
	return r.verify(ctx, deep)
}

func (r *replica) verify(ctx context.Context, deep bool) (*Report, error) {
	check := r.checkListed
	if deep {
		check = func(ctx context.Context, needs []need) error { return r.checkContents(ctx, needs, nil) }
	}
	complete, err := r.sweep(ctx, check)
	if err != nil {
		return nil, err
	}
	report, err := r.report(ctx)
	if err == nil {
		report.Unsettled = !complete
	}
	return report, err
}

// verifyBackup reports on the newest restore point, and on damage in any.
func verifyBackup(ctx context.Context, backup *objstore.Store, deep bool, progress Progress) (*Report, error) {
	r, points, err := openBackup(ctx, backup, progress)
	if err != nil {
		return nil, err
	}
	defer r.index.discard()
	var report *Report
	var earlier []*Finding
	for _, p := range points {
		if _, err := r.audit.Load(ctx, p); err != nil {
			return nil, err
		}
		if report, err = r.verify(ctx, deep); err != nil {
			return nil, err
		}
		found := map[string]bool{}
		for _, f := range report.Findings {
			found[f.Object], f.Fix = true, "Mend the cluster's own copy if need be, delete this one, and run `varve backup` again."
		}
		earlier = append(slices.DeleteFunc(earlier, func(f *Finding) bool { return found[f.Object] }), report.Findings...)
	}
	report.Points, report.Findings = points, earlier
	return report, nil
}
