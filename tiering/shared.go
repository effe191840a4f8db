package tiering

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"varve/storage/objstore"
	"varve/storage/segment"
)

func (t *Tiers) storeOf(id segment.ID) *objstore.Store {
	if id.Kind == segment.Inline {
		return t.cfg.JournalStore
	}
	return t.cfg.Bucket
}

// store writes a new segment to the bucket and, meanwhile, to local disk, where
// it stays until the caller calls disk.committed. A merge that is behind leaves
// the disk to the fresh segments that wait for it.
func (t *Tiers) store(ctx context.Context, id segment.ID, header []byte, batches ...[]byte) error {
	body := objstore.SummedBody(segment.Seal(id, header, batches...), append([][]byte{header}, batches...)...)
	if bucket := t.cfg.Bucket; bucket.KeepsFiles() {
		err := bucket.Put(ctx, id.Key(), body)
		if err != nil {
			return err
		}
		t.disk.borrow(id, uncommitted, body.Size(), bucket)
		if id.Kind == segment.Uploaded && t.index.Watched() { // the file is in no page cache
			t.memory.keepCopy(id, body)
		}
		return nil
	}
	var caching sync.WaitGroup
	defer caching.Wait()
	if id.Kind == segment.Uploaded || t.index.Usage().UnmergedBytes < 2*t.sizes.window {
		caching.Go(func() { t.disk.add(id, uncommitted, body) })
	}
	return t.cfg.Bucket.Put(ctx, id.Key(), body)
}

// readStored fills dst from a segment in shared storage. A segment that is absent was
// most likely deleted while this frontend lagged, which a barrier shows.
func (t *Tiers) readStored(ctx context.Context, id segment.ID, dst []byte, start int64) error {
	err := t.storeOf(id).ReadAt(ctx, id.Key(), dst, start)
	if err == nil && start == 0 && id.Kind != segment.Inline {
		if err := segment.CheckHeader(dst, t.cfg.Cluster, id); err != nil {
			return t.damage(id, err)
		}
	}
	if !errors.Is(err, objstore.ErrNotFound) && !errors.Is(err, objstore.ErrShort) {
		return err
	}
	if err := t.cfg.Journal.Refresh(ctx); err != nil || t.isDead(id) {
		return cmp.Or(err, errLookAgain)
	}
	return t.damage(id, err)
}

// withHeader moves the start of a read back over the header, if that lies just
// before it, so that readStored checks it.
func withHeader(start int64) int64 {
	if start <= segment.MaxHeaderSize {
		return 0
	}
	return start
}

// DamageError means that an object in shared storage is missing, or is not what
// was written. Its records are neither served nor skipped.
type DamageError struct {
	Segment segment.ID
	Store   string
	Err     error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("object %s in %s is damaged: %v", e.Segment.Key(), e.Store, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

func (t *Tiers) damage(id segment.ID, err error) error {
	t.metrics.damaged.Inc()
	err = &DamageError{id, t.storeOf(id).String(), err}
	t.log.Error("records cannot be read; restore the object from a backup, or delete the records", zap.Error(err))
	return err
}
