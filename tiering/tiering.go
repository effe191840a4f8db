// Package tiering moves record batches between memory, the local disk and the
// bucket: it seals and uploads what is produced, finds what is fetched, merges
// fresh segments into archives, and expires and collects what is no longer wanted.
package tiering

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"varve/index"
	"varve/protocol/sleep"
	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/objstore"
	"varve/storage/segment"
)

// Config is what Tiers is made of.
type Config struct {
	Cluster      cluster.ID
	Bucket       *objstore.Store
	JournalStore *objstore.Store // where inline segments are
	Journal      *journal.Journal
	Index        *index.Index

	Dir       string // for cached segments and spool files; empty at the start
	CacheSize int64  // with none, a reader takes no more of a fresh segment than it wants
	// SegmentSize is the size of a full uploaded segment. Every other size and
	// budget is a multiple of it; see sizes.
	SegmentSize   int64
	MergeInterval time.Duration
	DeleteGrace   time.Duration

	Log     *zap.Logger
	Metrics prometheus.Registerer
}

// Tiers is one frontend's access to stored batches.
type Tiers struct {
	cfg     Config
	sizes   sizes
	index   *index.Index
	log     *zap.Logger
	metrics *metrics
	disk    *disk
	memory  *memory
	merger  *merger
	// Requests that a reader waits for have slots apart from reading ahead.
	urgentSlots, aheadSlots chan struct{}

	ctx    context.Context // ends with Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu     sync.Mutex // guards writer
	writer *Writer
}

// New starts the tiers. Call it before the journal is started, and Close after
// the journal has stopped.
func New(cfg Config) *Tiers {
	t := &Tiers{
		cfg: cfg, sizes: sizesFor(cfg.SegmentSize), index: cfg.Index, log: cfg.Log,
		urgentSlots: make(chan struct{}, parallelReads), aheadSlots: make(chan struct{}, parallelReads),
	}
	if cfg.Bucket.KeepsFiles() {
		t.sizes = t.sizes.nearby()
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.disk = newDisk(cfg.Dir, cfg.CacheSize, cfg.Log)
	t.memory = newMemory(t.sizes.hot, t.sizes.cold)
	t.merger = newMerger(t)
	t.metrics = newMetrics(cfg.Metrics, t)
	cfg.Journal.Handle(mergeService, t.merger.serve)
	cfg.Journal.WhileLeading(t.planMerges)
	cfg.Journal.WhileLeading(t.keepHouse)
	cfg.Journal.WhileLeading(t.finishDeletions)
	cfg.Journal.WhileLeading(t.expireTransactions)
	t.tasks.Go(t.tidyCaches)
	return t
}

// Close gives up what is in flight and waits for every goroutine.
func (t *Tiers) Close() {
	t.mu.Lock() // nothing starts a task once it sees the context ended
	t.cancel()
	t.mu.Unlock()
	t.tasks.Wait()
	t.disk.close()
}

// CachedBytes is the size of the segments on the local disk.
func (t *Tiers) CachedBytes() int64 { return t.disk.size() }

// spawn runs a task that Close waits for, and reports whether it does.
func (t *Tiers) spawn(task func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.tasks.Go(task)
	return true
}

// tidyCaches lets go of copies that nobody will read.
func (t *Tiers) tidyCaches() {
	var seen journal.Position
	for sleep.For(t.ctx, time.Second) {
		t.memory.expire()
		t.disk.expire()
		if position := t.cfg.Journal.Position(); position != seen {
			seen = position
			t.memory.dropHot(t.isDead)
			t.disk.review(t.index)
		}
	}
}

func (t *Tiers) isDead(id segment.ID) bool {
	row, err := t.index.Segment(id)
	if row == nil {
		// An inline segment is in memory a moment before it is in the index.
		return err == nil && (id.Kind != segment.Inline || journal.Position(id.Number) <= t.cfg.Journal.Position())
	}
	return row.Dead()
}
