package tiering

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/buffer"
	"varve/storage/codec"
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

// reading is one Read in progress.
type reading struct {
	*Consumer
	at   *cursor
	out  []byte
	room int64
	end  index.Offset // no batch from here on is taken
	owed bool         // a batch is due whatever its size
}

func (r *reading) extents(located []index.Located) error {
	var ahead int64
	for _, e := range located {
		ahead += e.Size
	}
	for i := 0; i < len(located); {
		e := located[i].Extent
		from, found, err := r.tiers.openLocal(e)
		if !found {
			if err == nil {
				r.at.missing = &e
				r.setRemote(r.at, true)
			}
			return err
		}
		r.reserve(min(r.room, ahead))
		taken, err := r.extent(from, e)
		from.close(taken)
		switch {
		case errors.Is(err, errLookAgain):
		case err != nil || r.at.next < e.Next:
			return err
		default:
			ahead -= e.Size
			i++
		}
	}
	return nil
}

// extent takes as many whole batches of an extent as fit, from the cursor on,
// and says how many of its bytes are now behind the cursor and were not before.
func (r *reading) extent(from source, e index.Extent) (taken int64, err error) {
	base, position := r.at.next, r.at.position
	if base <= e.Base {
		base, position = e.Base, e.Start
	} else if r.at.segment != e.Segment || position <= e.Start || position >= e.End() {
		if base, position, err = seek(from, e, base); err != nil {
			return 0, err
		}
		if base < r.at.next && len(r.out) > 0 {
			return 0, nil // compaction has since joined this batch to records in r.out
		}
		taken = position - e.Start
	}

	batches, err := r.wholeBatches(from, position, e.End()-position)
	if err != nil || len(batches) == 0 {
		return 0, err
	}
	next, err := segment.Place(e.Segment, batches, int64(base))
	position += int64(len(batches))
	if err == nil && (index.Offset(next) > e.Next || (index.Offset(next) == e.Next) != (position == e.End())) {
		err = fmt.Errorf("%w: its batches do not end at offset %d", codec.ErrCorrupt, e.Next)
	}
	if err != nil {
		return 0, from.blame(err)
	}
	if index.Offset(next) > r.end {
		kept := bytesBefore(batches, r.end)
		position -= int64(len(batches) - kept)
		next, batches = batch.Batch(batches[kept:]).BaseOffset(), batches[:kept]
	}
	r.out, r.room, r.owed = r.out[:len(r.out)+len(batches)], r.room-int64(len(batches)), false
	r.at.next, r.at.segment, r.at.position = index.Offset(next), e.Segment, position
	r.tiers.metrics.countRead(from.tier(), len(batches))
	return taken + int64(len(batches)), nil
}

// wholeBatches copies those that fit, of the next bytes of an extent, to just
// past the end of r.out.
func (r *reading) wholeBatches(from source, position, left int64) ([]byte, error) {
	size := min(r.room, left)
	if r.owed {
		size = max(size, min(batch.HeaderSize, left))
	}
	for size >= batch.HeaderSize {
		r.reserve(size)
		read := r.out[len(r.out):][:size]
		if err := from.readAt(read, position); err != nil {
			return nil, err
		}
		var whole, next int64
		for whole < size {
			n, known := batch.Size(read[whole:])
			if next = int64(n); known && (next < batch.HeaderSize || next > left-whole) || !known && size == left {
				return nil, from.blame(fmt.Errorf("%w: impossible batch size at byte %d", codec.ErrCorrupt, position+whole))
			}
			if !known || whole+next > size {
				break
			}
			whole += next
		}
		if whole > 0 || !r.owed {
			return read[:whole], nil
		}
		size = next
	}
	if left < batch.HeaderSize {
		return nil, from.blame(fmt.Errorf("%w: no batch at byte %d", codec.ErrCorrupt, position))
	}
	return nil, nil
}

// reserve makes room for size more bytes in r.out.
func (r *reading) reserve(size int64) {
	if need := len(r.out) + int(max(size, 0)); need > cap(r.out) {
		grown := buffer.Get(max(need, 2*len(r.out)))[:len(r.out)]
		copy(grown, r.out)
		buffer.Put(r.out)
		r.out = grown
	}
}

// seek finds the batch that holds an offset inside an extent.
func seek(from source, e index.Extent, offset index.Offset) (base index.Offset, position int64, err error) {
	all := buffer.Get(int(e.Size))
	defer buffer.Put(all)
	if err := from.readAt(all, e.Start); err != nil {
		return 0, 0, err
	}
	if err := placeExtent(all, e); err != nil {
		return 0, 0, from.blame(err)
	}
	skipped := bytesBefore(all, offset)
	return index.Offset(batch.Batch(all[skipped:]).BaseOffset()), e.Start + int64(skipped), nil
}

// bytesBefore is the size of the checked and placed batches that end at or before an offset.
func bytesBefore(batches []byte, offset index.Offset) int {
	for rest := batches; ; {
		first, after, err := batch.Next(rest)
		if err != nil || index.Offset(first.BaseOffset())+index.Offset(first.Span()) > offset {
			return len(batches) - len(rest)
		}
		rest = after
	}
}

// placeExtent checks all of an extent's bytes, and gives its batches their offsets.
func placeExtent(all []byte, e index.Extent) error {
	next, err := segment.Place(e.Segment, all, int64(e.Base))
	if err == nil && index.Offset(next) != e.Next {
		err = fmt.Errorf("%w: its batches end at offset %d, not %d", codec.ErrCorrupt, next, e.Next)
	}
	return err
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
