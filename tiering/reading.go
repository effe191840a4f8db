package tiering

import (
	"errors"
	"fmt"

	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/buffer"
	"varve/storage/codec"
	"varve/storage/segment"
)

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
