package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"go.uber.org/zap"

	"varve/index"
	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/objstore"
	"varve/storage/objstore/dir"
)

// ownGroups is where a read-only frontend keeps its groups and their offsets: a
// journal and an index like the cluster's, in its data directory, with itself as
// the only member. The coordinator cannot tell the difference.
type ownGroups struct {
	path    string
	index   *index.Index
	journal *journal.Journal
}

func (g *ownGroups) assemble(id cluster.ID, topics *index.Index, scratch string, log *zap.Logger) error {
	// Its elections and checkpoints are no news.
	log = log.WithOptions(zap.IncreaseLevel(max(log.Level(), zap.WarnLevel)))
	driver, err := dir.Open(filepath.Join(g.path, "store"))
	if err != nil {
		return err
	}
	store := objstore.New(driver, objstore.Options{Name: "groups", Location: g.path, Log: log})
	var head []byte
	if g.index, head, err = index.OpenGroups(g.path, topics, log); err != nil {
		return err
	}
	g.journal, err = journal.New(journal.Config{
		Cluster: id, Store: store, Bucket: store, Machine: g.index, Head: head, SpoolDir: scratch,
		CheckpointEntries: defaultCheckpointEntries, CollectInterval: DefaultMergeInterval, Log: log,
	})
	return err
}

// explain adds the remedy to a failure, if there is one.
func (g *ownGroups) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot keep this frontend's groups in %s (delete that folder to start them afresh): %w", g.path, err)
}

// startOwnGroups follows the start of the cluster's journal: groups that came
// back before their topics would lose their assignments.
func (n *Node) startOwnGroups(ctx context.Context) error {
	if err := n.groups.journal.Start(ctx); err != nil {
		_, closeErr := n.journal.Close(ctx)
		return errors.Join(n.groups.explain(err), closeErr)
	}
	done := make(chan struct{})
	n.done = done
	go func() { // Close stops both
		defer close(done)
		select {
		case <-n.journal.Done():
		case <-n.groups.journal.Done():
		}
	}()
	return nil
}
