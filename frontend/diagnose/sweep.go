package diagnose

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"varve/index"
	"varve/storage/journal"
	"varve/storage/objstore"
	"varve/storage/segment"
)

const (
	// maxRounds bounds how often a sweep follows a cluster that deletes what it is about to read.
	maxRounds = 20
	// maxReads objects are read at once, within maxReadBytes unless one is larger.
	maxReads     = 16
	maxReadBytes = 128 << 20
	// maxHeldExtents are in memory at once. A larger index is walked several times.
	maxHeldExtents = 1 << 19
)

// need is an object in which the index places records.
type need struct {
	id      segment.ID
	end     int64 // of its last extent
	extents int
}

// damage is what is wrong with an object.
type damage struct {
	problem string
	ranges  []objstore.Range // the bytes that cannot be read
}

func damagedFrom(start int64, problem string) *damage {
	return &damage{problem, []objstore.Range{{Start: start, Size: math.MaxInt64 - start}}}
}

func (d *damage) touches(e index.Extent) bool {
	return slices.ContainsFunc(d.ranges, func(r objstore.Range) bool { return r.Start < e.End() && e.Start < r.Start+r.Size })
}

// eachExtent walks the index by topic, partition and offset. Offsets that no extent
// holds, or that two do, are shown as an extent of no size.
func (r *replica) eachExtent(ctx context.Context, visit func(*index.Topic, int32, index.Extent)) error {
	var located []index.Located
	for _, topic := range r.index.Topics() {
		for number := range topic.Partitions {
			bounds, err := r.index.Bounds(topic.Partition(number))
			for next := bounds.Start; err == nil && next < bounds.Next; {
				var found index.Location
				found, err = r.index.Locate(located[:0], topic.Partition(number), next, math.MaxInt64, false)
				if located = found.Extents; len(located) == 0 {
					visit(topic, number, index.Extent{Base: next, Next: bounds.Next})
					break
				}
				for _, e := range located {
					if e.Base > next || e.Base < next && next > bounds.Start {
						visit(topic, number, index.Extent{Base: min(e.Base, next), Next: max(e.Base, next)})
					}
					visit(topic, number, e.Extent)
					next = max(next, e.Next)
				}
			}
			if err = errors.Join(err, ctx.Err()); err != nil {
				return err
			}
		}
	}
	return nil
}

func isStored(e index.Extent) bool { return e.Size > 0 && e.Segment.Kind != segment.Marker }

// needs gives the objects that the state's records are in, those that live shortest first.
func (r *replica) needs(ctx context.Context) ([]need, error) {
	var all []need
	place := map[segment.ID]int{}
	err := r.eachExtent(ctx, func(_ *index.Topic, _ int32, e index.Extent) {
		if !isStored(e) {
			return
		}
		i, known := place[e.Segment]
		if !known {
			i, place[e.Segment] = len(all), len(all)
			all = append(all, need{id: e.Segment})
		}
		all[i].end, all[i].extents = max(all[i].end, e.End()), all[i].extents+1
	})
	slices.SortFunc(all, func(a, b need) int { return a.id.Compare(b.id) })
	return all, err
}

// sweep has check enter in r.checked each object that the state needs.
//
// An object that seems damaged may only have been collected. Its death is then in
// the journal already, so the sweep catches up: damage counts only in objects that
// the later state still needs. That state has new objects, which take another
// round. It reports false if the last state's were not all checked.
func (r *replica) sweep(ctx context.Context, check func(context.Context, []need) error) (complete bool, err error) {
	for range maxRounds {
		needs, err := r.needs(ctx)
		if err != nil {
			return false, err
		}
		needs = slices.DeleteFunc(needs, func(n need) bool { _, done := r.checked[n.id]; return done })
		if err := check(ctx, needs); err != nil {
			return false, err
		}
		if r.isBackup || !slices.ContainsFunc(needs, func(n need) bool { return r.checked[n.id] != nil }) {
			return true, nil
		}
		if err := r.audit.Advance(ctx); err != nil {
			return false, err
		}
	}
	return false, nil
}

// sizesIn lists stores, and gives the size of each needed object that is there.
func sizesIn(ctx context.Context, stores Stores, needs []need) (map[segment.ID]int64, error) {
	sizes := make(map[segment.ID]int64, len(needs))
	return sizes, stores.eachSegment(ctx, func(id segment.ID, size int64) {
		if _, needed := slices.BinarySearchFunc(needs, id, func(n need, id segment.ID) int { return n.id.Compare(id) }); needed {
			sizes[id] = size
		}
	})
}

// checkListed makes sure that objects exist and are long enough, without reading any.
func (r *replica) checkListed(ctx context.Context, needs []need) error {
	sizes, err := sizesIn(ctx, r.Stores, needs)
	if err != nil {
		return err
	}
	for _, n := range needs {
		switch size, listed := sizes[n.id]; {
		case !listed:
			r.checked[n.id] = damagedFrom(0, "missing")
		case size == 0 && n.id.Kind == segment.Inline: // as etcd lists them
			r.checked[n.id] = nil
		default:
			r.checked[n.id] = n.checkSize(size)
		}
	}
	return nil
}

func (n need) checkSize(size int64) *damage {
	if size >= n.end {
		return nil
	}
	return damagedFrom(size, fmt.Sprintf("cut short: it has %d bytes of at least %d", size, n.end))
}

// keeper is given each object that was read. Several run at once.
type keeper func(ctx context.Context, id segment.ID, object []byte, sound bool) error

// checkContents reads objects, checks every batch that the index places in them,
// and hands them to keep, if that is set.
func (r *replica) checkContents(ctx context.Context, needs []need, keep keeper) error {
	var total, done int64
	for _, n := range needs {
		total += n.end
	}
	var mu sync.Mutex // guards done, r.checked and r.read
	room := semaphore.NewWeighted(maxReadBytes)
	for len(needs) > 0 {
		extents, err := r.extentsOfFirst(ctx, needs)
		if err != nil {
			return err
		}
		reads, ctx := errgroup.WithContext(ctx)
		reads.SetLimit(maxReads)
		for _, n := range needs[:len(extents)] {
			weight := min(n.end, maxReadBytes)
			if err = room.Acquire(ctx, weight); err != nil {
				break
			}
			reads.Go(func() error {
				defer room.Release(weight)
				found, size, err := r.checkObject(ctx, n, extents[n.id], keep)
				mu.Lock()
				defer mu.Unlock()
				if r.checked[n.id], done = found, done+n.end; size > 0 {
					r.read = tally{r.read.objects + 1, r.read.bytes + size}
				}
				r.progress.tell(Reading, done, total)
				return err
			})
		}
		if failure := reads.Wait(); failure != nil {
			return failure
		} else if err != nil {
			return err
		}
		needs = needs[len(extents):]
	}
	return nil
}

// extentsOfFirst gives the extents of as many of the first objects as memory allows, and of one at least.
func (r *replica) extentsOfFirst(ctx context.Context, needs []need) (map[segment.ID][]index.Extent, error) {
	extents, held := map[segment.ID][]index.Extent{}, 0
	for i, n := range needs {
		if held += n.extents; i > 0 && held > maxHeldExtents {
			break
		}
		extents[n.id] = make([]index.Extent, 0, n.extents)
	}
	return extents, r.eachExtent(ctx, func(_ *index.Topic, _ int32, e index.Extent) {
		if list, wanted := extents[e.Segment]; wanted && isStored(e) {
			extents[e.Segment] = append(list, e)
		}
	})
}

func (r *replica) checkObject(ctx context.Context, n need, extents []index.Extent, keep keeper) (found *damage, size int64, err error) {
	object, err := r.holding(n.id).Read(ctx, n.id.Key())
	if errors.Is(err, objstore.ErrNotFound) {
		return damagedFrom(0, "missing"), 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	size = int64(len(object))
	found = n.checkSize(size)
	note := func(err error, where objstore.Range) {
		if err == nil {
			return
		} else if found == nil {
			found = &damage{problem: err.Error()}
		}
		found.ranges = append(found.ranges, where)
	}
	if n.id.Kind == segment.Inline {
		note(journal.CheckEntry(object, r.cluster, journal.Position(n.id.Number)), objstore.Range{})
	} else {
		note(segment.CheckHeader(object, r.cluster, n.id), objstore.Range{Size: segment.MaxHeaderSize})
	}
	var batches []byte // a copy, since placing them changes them
	for _, e := range extents {
		if e.End() > size {
			continue
		}
		batches = append(batches[:0], object[e.Start:e.End()]...)
		next, err := segment.Place(n.id, batches, int64(e.Base))
		if err == nil && next != int64(e.Next) {
			err = fmt.Errorf("the batches at byte %d hold %d offsets, not %d", e.Start, next-int64(e.Base), e.Next-e.Base)
		}
		note(err, objstore.Range{Start: e.Start, Size: e.Size})
	}
	if keep != nil {
		err = keep(ctx, n.id, object, found == nil)
	}
	return found, size, err
}
