package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"varve/storage/codec"
	"varve/storage/objstore"
)

const (
	// checkpointBytes of entries make a checkpoint due, however few they are.
	checkpointBytes = 32 << 20
	// checkpointRest keeps checkpoints to this fraction of the time, so a large
	// index is copied seldom.
	checkpointRest = 50
)

// backlog is what a new frontend would have to replay.
type backlog struct{ entries, bytes int }

func (b *backlog) add(size int) { b.entries, b.bytes = b.entries+1, b.bytes+size }

func (j *Journal) checkpointDue() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.sinceCheckpoint.entries >= j.cfg.CheckpointEntries || j.sinceCheckpoint.bytes >= checkpointBytes
}

// takeCheckpoint copies the state to the bucket. Equal positions give equal
// contents, so it does not matter who else writes the same key.
func (j *Journal) takeCheckpoint(ctx context.Context) error { return j.checkpointTo(ctx, j.cfg.Bucket) }

func (j *Journal) checkpointTo(ctx context.Context, bucket *objstore.Store) error {
	spool, err := os.CreateTemp(j.cfg.SpoolDir, "checkpoint-")
	if err != nil {
		return err
	}
	defer func() { _ = spool.Close() }()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}

	j.applying.Lock()
	j.mu.Lock()
	at, saved, covered, damaged := j.head.Position, codec.Append(nil, &j.head), j.sinceCheckpoint, j.damaged
	j.mu.Unlock()
	if damaged {
		j.applying.Unlock()
		return errDiverged
	}
	write := j.cfg.Machine.Snapshot(saved)
	j.applying.Unlock()

	size, err := writeCheckpoint(spool, checkpointHeader{j.cfg.Cluster, at}, func(w io.Writer) error { return write(ctx, w) })
	if err != nil {
		return err
	}
	body, err := objstore.FileBody(spool, size)
	if err != nil {
		return err
	}
	if err := bucket.Put(ctx, CheckpointKey(at), body); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.sinceCheckpoint.entries -= covered.entries
	j.sinceCheckpoint.bytes -= covered.bytes
	j.metrics.checkpointBytes.Set(float64(size))
	return nil
}

// reload replaces the state with the newest checkpoint that is intact, or with
// the oldest if the newest is under suspicion, or with nothing if there is none.
func (j *Journal) reload(ctx context.Context, oldestFirst bool) error {
	start := time.Now()
	checkpoints, err := listNumbered(ctx, j.cfg.Bucket, checkpointFolder)
	if err != nil {
		return err
	}
	candidates := slices.Clone(checkpoints)
	if !oldestFirst {
		slices.Reverse(candidates)
	}
	for _, c := range append(candidates, numbered{}) {
		err := j.restore(ctx, c)
		switch {
		case err == nil:
			j.log.Debug("loaded a checkpoint", zap.Uint64("position", uint64(c.position)), zap.Duration("took", time.Since(start)))
			return nil
		case errors.Is(err, codec.ErrCorrupt):
			j.log.Error("passing over a damaged checkpoint", zap.Error(err))
		case !errors.Is(err, errBelowFloor) && !errors.Is(err, objstore.ErrNotFound):
			return err
		}
	}
	// A collection overtook us if and only if there are new checkpoints.
	now, err := listNumbered(ctx, j.cfg.Bucket, checkpointFolder)
	if err != nil {
		return err
	}
	if slices.Equal(now, checkpoints) {
		return fmt.Errorf("%s has no intact checkpoint that reaches the floor of the journal in %s: restore one from a backup", j.cfg.Bucket, j.cfg.Store)
	}
	return errBelowFloor
}

// restore loads one checkpoint; that at position zero is the empty state.
func (j *Journal) restore(ctx context.Context, c numbered) error {
	loaded := head{Cluster: j.cfg.Cluster}
	var err error
	if c.position > 0 {
		err = j.readCheckpoint(ctx, c, func(r io.Reader) error {
			saved, err := j.cfg.Machine.Restore(r)
			if err != nil {
				return err
			}
			j.setDamaged(true) // until the head matches, and has caught up
			return codec.Decode(saved, &loaded)
		})
	} else if err = j.checkFloor(ctx, 1); err == nil {
		_, err = j.cfg.Machine.Restore(nil)
	}
	if err != nil {
		return err
	}

	j.mu.Lock()
	j.sinceCheckpoint = backlog{}
	// Going back, we shall pass our own answered commands and our join again,
	// which a live session cannot make sense of.
	if loaded.Position < j.head.Position {
		j.endSession()
	}
	j.head = loaded
	j.reconcileSession()
	j.mu.Unlock()
	return j.checkAnchor(ctx, "the checkpoint in "+j.cfg.Bucket.String())
}

// readCheckpoint streams a checkpoint's snapshot to use, which sees its end only
// if every checksum held.
func (j *Journal) readCheckpoint(ctx context.Context, c numbered, use func(io.Reader) error) error {
	key := numberedKey(checkpointFolder, c.position)
	object := newRangeReader(ctx, j.cfg.Bucket, key, c.size)
	defer object.close()
	if err := openCheckpoint(object, checkpointHeader{j.cfg.Cluster, c.position}, use); err != nil {
		return fmt.Errorf("%s in %s: %w", key, j.cfg.Bucket, err)
	}
	return nil
}
