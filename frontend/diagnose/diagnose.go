// Package diagnose works on a cluster's stores from outside the cluster: it checks
// their set-up, verifies and describes their objects, and copies them to and from
// a backup. All of it may run while frontends write, merge and collect.
package diagnose

import (
	"context"
	"errors"
	"fmt"
	"os"

	"go.uber.org/zap"

	"varve/index"
	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/objstore"
	"varve/storage/segment"
)

// Stores is where a cluster is kept. The two are one unless the journal has a store of its own.
type Stores struct{ Bucket, Journal *objstore.Store }

func (s Stores) each() []*objstore.Store {
	if s.Journal == s.Bucket {
		return []*objstore.Store{s.Bucket}
	}
	return []*objstore.Store{s.Bucket, s.Journal}
}

func (s Stores) holding(id segment.ID) *objstore.Store {
	if id.Kind == segment.Inline {
		return s.Journal
	}
	return s.Bucket
}

func (s Stores) checkAccess(ctx context.Context) error {
	for _, store := range s.each() {
		if err := store.CheckAccess(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s Stores) findCluster(ctx context.Context) (cluster.ID, error) {
	if err := s.checkAccess(ctx); err != nil {
		return cluster.ID{}, err
	}
	id, err := cluster.Find(ctx, s.Bucket, s.Journal)
	if errors.Is(err, objstore.ErrNotFound) {
		err = fmt.Errorf("there is no cluster in %s: give --bucket as the frontends have it, prefix included", s.Bucket)
	}
	return id, err
}

// eachSegment lists the objects that can be segments. etcd gives no sizes, and so zero.
func (s Stores) eachSegment(ctx context.Context, visit func(id segment.ID, size int64)) error {
	for _, kind := range []segment.Kind{segment.Inline, segment.Uploaded, segment.Archive} {
		folder := segment.Folders[kind]
		if kind == segment.Inline {
			folder = journal.EntryFolder
		}
		for object, err := range s.holding(segment.ID{Kind: kind}).List(ctx, folder) {
			if err != nil {
				return err
			}
			if p, ours := journal.ParseEntryKey(object.Key); ours {
				visit(segment.InlineAt(p), object.Size)
			} else if id, ours := segment.ParseKey(kind, object.Key); ours {
				visit(id, object.Size)
			}
		}
	}
	return nil
}

// Progress is told how much of a stage is done, by one goroutine at a time. It may be nil.
type Progress func(stage Stage, done, total int64)

// Stage is a part of the work. It counts bytes, but for Replaying, which counts entries.
type Stage string

// The stages.
const (
	Replaying Stage = "Replaying the journal"
	Reading   Stage = "Reading segments"
)

func (p Progress) tell(stage Stage, done, total int64) {
	if p != nil {
		p(stage, done, total)
	}
}

// scratch is an index in a temporary directory.
type scratch struct {
	*index.Index
	dir string
}

func newScratch() (*scratch, error) {
	dir, err := os.MkdirTemp("", "varve-index-")
	if err != nil {
		return nil, fmt.Errorf("make a directory for the index (TMPDIR says where): %w", err)
	}
	ix, _, err := index.Open(dir, zap.NewNop())
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &scratch{ix, dir}, nil
}

// discard reports nothing, since nothing in the directory is wanted.
func (s *scratch) discard() {
	_ = s.Close(nil)
	_ = os.RemoveAll(s.dir)
}

// replica is a private copy of a cluster's state, and what has been learnt of its objects.
type replica struct {
	Stores
	cluster  cluster.ID
	index    *scratch
	audit    *journal.Audit
	progress Progress
	isBackup bool // so its journal ends at each checkpoint, and nothing is collected

	stranded map[index.Partition]journal.Position // the last commit that could not be applied
	checked  map[segment.ID]*damage               // nil for a sound object
	read     tally
}

type tally struct{ objects, bytes int64 }

// newReplica starts empty. The caller discards its index.
func newReplica(stores Stores, id cluster.ID, progress Progress) (*replica, error) {
	ix, err := newScratch()
	if err != nil {
		return nil, err
	}
	r := &replica{
		Stores: stores, cluster: id, index: ix, progress: progress,
		stranded: map[index.Partition]journal.Position{}, checked: map[segment.ID]*damage{},
	}
	r.audit, err = journal.NewAudit(journal.Config{
		Cluster: id, Store: stores.Journal, Bucket: stores.Bucket, Machine: ix.Index, SpoolDir: ix.dir, Log: zap.NewNop(),
	})
	if err != nil {
		ix.discard()
		return nil, err
	}
	var first, last journal.Position
	r.audit.Progress = func(p, end journal.Position) {
		if end != last || p < first {
			first, last = p, end
		}
		progress.tell(Replaying, int64(p-first+1), int64(end-first+1))
	}
	r.audit.Stranded = func(p journal.Position, payload []byte) {
		_, command := index.Decode(payload)
		if commit, ok := command.(*index.Commit); ok {
			for _, b := range commit.Batches {
				r.stranded[b.Partition] = p
			}
		}
	}
	return r, nil
}

// openBackup gives a replica of a backup, and its restore points, ascending.
func openBackup(ctx context.Context, backup *objstore.Store, progress Progress) (*replica, []journal.Position, error) {
	if err := backup.CheckAccess(ctx); err != nil {
		return nil, nil, err
	}
	id, err := cluster.FindBackup(ctx, backup)
	if err != nil {
		return nil, nil, err
	}
	points, err := journal.Checkpoints(ctx, backup)
	if err != nil {
		return nil, nil, err
	} else if len(points) == 0 {
		return nil, nil, fmt.Errorf("no backup to %s has finished: run `varve backup` again", backup)
	}
	r, err := newReplica(Stores{backup, backup}, id, progress)
	if err == nil {
		r.isBackup = true
	}
	return r, points, err
}
