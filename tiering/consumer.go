package tiering

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/buffer"
	"varve/storage/segment"
)

// Consumer reads batches for one connection. It never blocks on the bucket: what
// is not local starts loading, and the watcher is woken when it has.
// It is not safe for concurrent use.
type Consumer struct {
	tiers   *Tiers
	watcher *index.Watcher
	cursors map[index.Partition]*cursor
	due     []*cursor // to be looked at by Load
	remote  int       // cursors that read from the bucket
	located []index.Located
	horizon index.Offset // nothing from here on is read ahead
}

// cursor is where a consumer stands in one partition.
type cursor struct {
	partition index.Partition
	next      index.Offset // where a sequential reader will go on
	// The batch at next begins at this place, if next is inside an extent there.
	segment  segment.ID
	position int64

	limit     int64 // of its last read
	streak    int64 // bytes read in sequence
	sinceLoad int64 // bytes read since Load last looked ahead
	window    int64 // how far it looked
	remote    bool
	missing   *index.Extent // what it waits for
	isDue     bool
}

// Limit bounds a read.
type Limit struct {
	Bytes      int
	AtLeastOne bool // take the first batch even if it is larger
	Committed  bool // stop at the stable offset, and report aborts
}

// Chunk is the outcome of a read.
type Chunk struct {
	Batches []byte       // pooled; the caller's to release, also beside an error
	Next    index.Offset // where to read on
	Bounds  index.Bounds
	Aborts  []index.Abort // that reach into the batches just read
	Loading bool          // the batch at Next is on its way from the bucket
}

// NewConsumer makes a consumer that reports to a watcher.
func (t *Tiers) NewConsumer(watcher *index.Watcher) *Consumer {
	return &Consumer{tiers: t, watcher: watcher, cursors: map[index.Partition]*cursor{}, horizon: math.MaxInt64}
}

// Forget stops watching a partition.
func (c *Consumer) Forget(p index.Partition) {
	if at := c.cursors[p]; at != nil {
		c.setRemote(at, false)
		delete(c.cursors, p)
		c.watcher.Unwatch(p)
	}
}

// Read appends to dst, a pooled buffer or nil, the batches from the one that
// holds an offset, and watches the partition from now on. Call Load after a
// round of reads.
func (c *Consumer) Read(dst []byte, p index.Partition, offset index.Offset, limit Limit) (chunk Chunk, err error) {
	at := c.cursors[p]
	if at == nil {
		at = &cursor{partition: p}
		c.cursors[p] = at
		c.watcher.Watch(p)
	}
	if at.next != offset {
		at.next, at.position, at.streak = offset, 0, 0
	}
	r := reading{Consumer: c, at: at, out: dst, room: int64(limit.Bytes), owed: limit.AtLeastOne}
	at.missing = nil
	found, err := c.tiers.index.Locate(c.located[:0], p, offset, r.room, limit.Committed)
	c.located, chunk.Bounds, r.end = found.Extents, found.Bounds, found.Next
	if limit.Committed {
		r.end = found.Stable
	}
	if err == nil && len(c.located) > 0 && (r.room > 0 || r.owed) {
		at.limit = max(r.room, 1)
		err = r.extents(c.located)
	}
	if len(r.out) == 0 {
		buffer.Put(r.out)
		r.out = nil
	}
	chunk.Batches, chunk.Next, chunk.Loading = r.out, at.next, at.missing != nil
	if len(r.out) > len(dst) && errors.As(err, new(*DamageError)) {
		err = nil // what lies before the damage is served; the next read meets it
	}
	chunk.Aborts = slices.DeleteFunc(found.Aborts, func(a index.Abort) bool { return at.next <= max(a.First, offset) })
	taken := int64(len(r.out) - len(dst))
	at.streak, at.sinceLoad = at.streak+taken, at.sinceLoad+taken
	if !at.isDue && (at.missing != nil || at.remote && at.sinceLoad > at.window/8) {
		at.isDue, c.due = true, append(c.due, at)
	}
	return chunk, err
}

func (c *Consumer) setRemote(at *cursor, remote bool) {
	if remote && !at.remote {
		c.remote++
	} else if !remote && at.remote {
		c.remote--
	}
	at.remote = remote
}

// Batches yields the batches that hold the offsets [from, next), waiting for the
// bucket if need be. Each is valid until the next step.
func (t *Tiers) Batches(ctx context.Context, p index.Partition, from, next index.Offset) iter.Seq2[batch.Batch, error] {
	return func(yield func(batch.Batch, error) bool) {
		watcher := t.index.NewWatcher()
		defer watcher.Close()
		c := t.NewConsumer(watcher)
		c.horizon = next
		var chunk Chunk
		defer func() { buffer.Put(chunk.Batches) }()
		for at := from; at < next; at = chunk.Next {
			var err error
			watcher.Changed(nil)
			chunk, err = c.Read(chunk.Batches[:0], p, at, Limit{Bytes: 256 << 10, AtLeastOne: true})
			for rest := chunk.Batches; err == nil && len(rest) > 0; {
				var first batch.Batch
				if first, rest, _ = batch.Next(rest); first.BaseOffset() >= int64(next) || !yield(first, nil) {
					return
				}
			}
			if err == nil && len(chunk.Batches) == 0 {
				err = c.await(ctx)
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func (c *Consumer) await(ctx context.Context) error {
	c.Load()
	select {
	case <-c.watcher.Wake():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
