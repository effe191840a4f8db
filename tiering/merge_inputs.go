package tiering

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"varve/index"
	"varve/protocol/buffer"
	"varve/storage/segment"
)

// parallelSpools bounds a merge's downloads, and so their memory.
const parallelSpools = 8

// inputs gives a merge random access to the segments that it reads. Those with
// no local copy are downloaded, each in a few large requests, to a spool file.
type inputs struct {
	*Tiers
	local   map[segment.ID]source
	spooled map[segment.ID]int64 // what to add to a position in the segment, for one in spool
	spool   *os.File
}

func (t *Tiers) openInputs(ctx context.Context, pieces []piece) (*inputs, error) {
	in := &inputs{Tiers: t, local: map[segment.ID]source{}, spooled: map[segment.ID]int64{}}
	var missing []index.Extent
	for _, cover := range covers(pieces) {
		if from, found, _ := t.openLocal(cover); found {
			in.local[cover.Segment] = from
		} else {
			missing = append(missing, cover)
		}
	}
	if len(missing) > 0 {
		if err := in.download(ctx, missing); err != nil {
			in.close()
			return nil, err
		}
	}
	return in, nil
}

// coverage gives, for each segment that is read, the one range that holds all
// that is wanted of it.
type coverage map[segment.ID]index.Extent

func covers(pieces []piece) coverage {
	c := coverage{}
	for _, p := range pieces {
		for _, e := range p.inputs {
			c.add(e)
		}
	}
	return c
}

// widened gives the range of an extent's segment, were the extent wanted too.
func (c coverage) widened(e index.Extent) index.Extent {
	start, end := e.Start, e.End()
	if cover, seen := c[e.Segment]; seen {
		start, end = min(start, cover.Start), max(end, cover.End())
	}
	return index.Extent{Segment: e.Segment, Start: start, Size: end - start}
}

// growth is how many more bytes an extent would cause to be read.
func (c coverage) growth(e index.Extent) int64 { return c.widened(e).Size - c[e.Segment].Size }

func (c coverage) add(e index.Extent) {
	if e.Segment.Kind != segment.Marker {
		c[e.Segment] = c.widened(e)
	}
}

func (in *inputs) download(ctx context.Context, covers []index.Extent) (err error) {
	if in.spool, err = os.CreateTemp(in.cfg.Dir, "merge-"); err != nil {
		return diskError(err)
	}
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(parallelSpools)
	var size int64
	for _, cover := range covers {
		id, first := cover.Segment, withHeader(cover.Start)
		shift := size - first
		in.spooled[id], size = shift, cover.End()+shift
		for start := first; start < cover.End(); start += in.sizes.request {
			downloads.Go(func() error {
				data := buffer.Get(int(min(in.sizes.request, cover.End()-start)))
				defer buffer.Put(data)
				if err := in.readStored(ctx, id, data, start); err != nil {
					return err
				}
				_, err := in.spool.WriteAt(data, start+shift)
				return diskError(err)
			})
		}
	}
	return downloads.Wait()
}

func diskError(err error) error {
	if err != nil {
		return fmt.Errorf("merging needs room in the data directory, whose disk is full or failing: %w", err)
	}
	return nil
}

// move is an extent and where its bytes are wanted.
type move struct {
	index.Extent
	to []byte
}

// gather is read for many extents. Those that are neighbours in a segment, as the
// partitions of one archive are, share a read.
func (in *inputs) gather(ctx context.Context, moves []move) error {
	slices.SortFunc(moves, func(a, b move) int { return cmp.Or(a.Segment.Compare(b.Segment), cmp.Compare(a.Start, b.Start)) })
	scratch := buffer.Get(index.MaxExtentSize)
	defer buffer.Put(scratch)
	for len(moves) > 0 {
		first, n := moves[0], 1
		for n < len(moves) && moves[n].Segment == first.Segment && moves[n].Start == moves[n-1].End() && moves[n].End()-first.Start <= int64(len(scratch)) {
			n++
		}
		shared := first.to
		if n > 1 {
			shared = scratch[:moves[n-1].End()-first.Start]
		}
		if err := in.readFrom(first.Extent, shared); err != nil {
			return err
		}
		for _, m := range moves[:n] {
			copy(m.to, shared[m.Start-first.Start:])
			if err := in.check(ctx, m.to, m.Extent); err != nil {
				return err
			}
		}
		moves = moves[n:]
	}
	return nil
}

// read fills dst with an extent's batches, checked and placed at their offsets.
func (in *inputs) read(ctx context.Context, dst []byte, e index.Extent) error {
	if err := in.readFrom(e, dst); err != nil {
		return err
	}
	return in.check(ctx, dst, e)
}

// source gives the local copy of an extent, unless it is in the spool.
func (in *inputs) source(e index.Extent) (from source, isLocal bool) {
	if from, isLocal = in.local[e.Segment]; e.Segment.Kind == segment.Marker {
		from, isLocal, _ = in.openLocal(e) // made on the spot
	}
	from.extent = e
	return from, isLocal
}

// readFrom fills dst with a segment's bytes from the start of an extent on.
func (in *inputs) readFrom(e index.Extent, dst []byte) error {
	if from, isLocal := in.source(e); isLocal {
		return from.readAt(dst, e.Start)
	}
	_, err := in.spool.ReadAt(dst, e.Start+in.spooled[e.Segment])
	return diskError(err)
}

// check verifies and places the copy of an extent in dst.
func (in *inputs) check(ctx context.Context, dst []byte, e index.Extent) error {
	err := placeExtent(dst, e)
	if err == nil {
		return nil
	}
	if from, isLocal := in.source(e); isLocal {
		return from.blame(err)
	}
	// The fault may be the spool's: only a read that bypasses the disk can tell.
	if err := in.readStored(ctx, e.Segment, dst, e.Start); err != nil {
		return err
	}
	if err := placeExtent(dst, e); err != nil {
		return in.damage(e.Segment, err)
	}
	return nil
}

// dropFiles gives up every cached input after one was bad, so that the merge
// starts again once rather than once for each.
func (in *inputs) dropFiles() {
	for id := range in.local {
		in.disk.drop(id)
	}
}

func (in *inputs) ids() []segment.ID {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(in.local)), maps.Keys(in.spooled))
	slices.SortFunc(ids, segment.ID.Compare)
	return ids
}

func (in *inputs) close() {
	for _, from := range in.local {
		from.close(0)
	}
	if in.spool != nil {
		_, _ = in.spool.Close(), os.Remove(in.spool.Name()) // the next start removes what is left
	}
}
