package node

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"varve/storage/cluster"
	"varve/storage/objstore"
)

// checkStores makes sure that the stores answer. Refusing those that would lose
// data takes as many round trips as loading the index, so it goes on meanwhile,
// and vetted waits for the verdict. The caller must call it.
func checkStores(ctx context.Context, cfg Config) (vetted func() error, err error) {
	if cfg.Journal.ReadOnly() != cfg.Bucket.ReadOnly() {
		return nil, errors.New("one store is read-only and the other is not")
	}
	stores := []*objstore.Store{cfg.Bucket}
	if cfg.Journal != cfg.Bucket {
		stores = append(stores, cfg.Journal)
	}
	access, accessCtx := errgroup.WithContext(ctx)
	for _, store := range stores {
		access.Go(func() error { return store.CheckAccess(accessCtx) })
	}
	if err := access.Wait(); err != nil {
		return nil, err
	}
	if cfg.Bucket.ReadOnly() {
		return func() error { return nil }, nil // fitness is the writers' concern
	}
	fitness, fitnessCtx := errgroup.WithContext(ctx)
	for _, store := range stores {
		fitness.Go(func() error { return store.CheckLifecycle(fitnessCtx) })
	}
	fitness.Go(func() error { return cfg.Journal.CheckCreate(fitnessCtx) })
	return fitness.Wait, nil
}

// findCluster founds one in stores that have none, if it may and they are fit.
func findCluster(ctx context.Context, cfg Config, vetted func() error) (cluster.ID, error) {
	id, err := cluster.Find(ctx, cfg.Bucket, cfg.Journal)
	switch {
	case !errors.Is(err, objstore.ErrNotFound) || vetted() != nil:
		return id, err
	case cfg.Bucket.ReadOnly():
		return id, fmt.Errorf("there is no cluster in %s, which has no %q object: give --bucket as the cluster's frontends have it, prefix included", cfg.Bucket, cluster.Key)
	}
	return cluster.Establish(ctx, cfg.Bucket, cfg.Journal)
}
