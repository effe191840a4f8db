package etcd

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"varve/protocol/sleep"
)

const (
	compactInterval = time.Minute
	// keptIntervals of history are left alone. Compaction applies to the whole
	// cluster, whose other users may be watching or reading recent revisions.
	keptIntervals = 3
)

// A compactor frees what was deleted, which etcd otherwise keeps as history
// until its quota is full. What one process had no time to compact goes with
// the next compaction by any.
type compactor struct {
	kv      clientv3.KV
	log     *zap.Logger
	deleted atomic.Int64 // the revision of a recent delete

	cancel  context.CancelFunc
	running sync.WaitGroup
}

func startCompactor(kv clientv3.KV, log *zap.Logger) *compactor {
	ctx, cancel := context.WithCancel(context.Background())
	c := &compactor{kv: kv, log: log, cancel: cancel}
	c.running.Go(func() { c.run(ctx) })
	return c
}

func (c *compactor) deletedAt(revision int64) { c.deleted.Store(revision) }

func (c *compactor) stop() {
	c.cancel()
	c.running.Wait()
}

func (c *compactor) run(ctx context.Context) {
	var ageing [keptIntervals]int64
	var compacted int64
	for i := 0; sleep.For(ctx, compactInterval); i = (i + 1) % keptIntervals {
		due := ageing[i]
		ageing[i] = c.deleted.Load()
		if due > compacted && c.compact(ctx, due) {
			compacted = due
		}
	}
}

func (c *compactor) compact(ctx context.Context, revision int64) bool {
	limited, cancel := context.WithTimeout(ctx, compactInterval)
	defer cancel()
	_, err := c.kv.Compact(limited, revision)
	if err == nil || errors.Is(err, rpctypes.ErrCompacted) {
		return true
	}
	if ctx.Err() == nil {
		c.log.Warn("cannot compact etcd's history, which will fill its quota; let this user compact, or run etcd with "+
			"--auto-compaction-retention=5m and add ?compact=false to --journal", zap.Error(err))
	}
	return false
}
