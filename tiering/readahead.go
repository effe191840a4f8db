package tiering

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"varve/index"
	"varve/protocol/buffer"
	"varve/storage/objstore"
	"varve/storage/segment"
)

const (
	// parallelReads bounds the requests in flight, once for what readers wait
	// for and once for what is read ahead.
	parallelReads = 48
	// rampFactor is how many bytes are read ahead for each read in sequence. A
	// seek therefore costs only what it asks for.
	rampFactor = 8
	// consumerShare is the part of the cold pool that one consumer looks ahead by.
	consumerShare = 0.5
	// aheadShare is the part that may be in use when a request is added, unless
	// it is a round's first. The rest is for newcomers.
	aheadShare = 0.85
	// starvedPoll is how soon a reader that found no room tries again.
	starvedPoll = 20 * time.Millisecond
)

// request is a byte range of a segment that readers will want.
type request struct {
	id         segment.ID
	start, end int64
	wanted     int64 // bytes of it
	whole      bool  // the range is all of a fresh segment
	// distance is how many extents lie between a reader and the nearest part.
	distance int
}

// Load starts the reads from the bucket that the last round of reads needed, and
// those that sequential readers soon will. They outlive the caller. Extents of
// different partitions that are neighbours in a segment share a request.
func (c *Consumer) Load() {
	if len(c.due) == 0 {
		return
	}
	t := c.tiers
	share := int64(consumerShare*float64(t.sizes.cold)) / int64(max(c.remote, 1))
	var requests []request
	for _, at := range c.due {
		at.sinceLoad, at.window = 0, min(share, max(at.limit, rampFactor*at.streak))
		requests = c.lookAhead(requests, at)
	}
	crowded := false
	for i, r := range coalesce(requests, t.sizes) {
		// Reading ahead would keep taking the room that a large first request waits for.
		if crowded && r.distance > 0 {
			break
		}
		if !t.load(r, i == 0) {
			if crowded = true; i > 0 {
				break
			}
		}
	}

	var starved []index.Partition
	for _, at := range c.due {
		if at.isDue = false; at.missing != nil && !t.memory.notify(*at.missing, waiter{c.watcher, at.partition}) {
			starved = append(starved, at.partition)
		}
	}
	c.due = c.due[:0]
	if len(starved) > 0 {
		time.AfterFunc(starvedPoll, func() {
			for _, p := range starved {
				c.watcher.Touch(p)
			}
		})
	}
}

// lookAhead adds a request for each extent in a cursor's window that is not local.
func (c *Consumer) lookAhead(requests []request, at *cursor) []request {
	t := c.tiers
	// The next read reports what is wrong with the partition, if anything.
	found, _ := t.index.Locate(c.located[:0], at.partition, at.next, at.window, false)
	c.located = found.Extents
	local := true
	for distance, e := range c.located {
		if e.Base >= c.horizon || e.Segment.Kind == segment.Marker || t.disk.has(e.Segment) {
			continue
		}
		local = local && e.Segment.Kind == segment.Inline
		if t.memory.has(e.Extent) {
			continue
		}
		r := request{id: e.Segment, start: withHeader(e.Start), end: e.End(), wanted: e.Size, distance: distance}
		if e.FreshSize > 0 && t.cfg.CacheSize > 0 {
			// Its other partitions' consumers are about to want it too.
			r.start, r.end, r.whole = 0, e.FreshSize, true
		}
		requests, local = append(requests, r), false
	}
	if local {
		c.setRemote(at, false)
	}
	return requests
}

// coalesce joins requests that are close, and orders them nearest first.
func coalesce(requests []request, sizes sizes) []request {
	slices.SortFunc(requests, func(a, b request) int { return cmp.Or(a.id.Compare(b.id), cmp.Compare(a.start, b.start)) })
	joined := requests[:0]
	for _, r := range requests {
		if n := len(joined); n > 0 {
			last := &joined[n-1]
			if last.id == r.id && (r.end <= last.end || r.start-last.end <= sizes.gap && r.end-last.start <= sizes.request) {
				last.end, last.wanted, last.distance = max(last.end, r.end), last.wanted+r.wanted, min(last.distance, r.distance)
				continue
			}
		}
		joined = append(joined, r)
	}
	slices.SortStableFunc(joined, func(a, b request) int { return cmp.Compare(a.distance, b.distance) })
	return joined
}

// load starts a request, and reports whether there was room for it.
func (t *Tiers) load(r request, first bool) bool {
	pool, share, slots := &t.memory.cold, aheadShare, t.aheadSlots
	if r.whole {
		pool = &t.memory.hot
	}
	if r.distance == 0 {
		if slots = t.urgentSlots; first {
			share = 1
		}
	}
	s, admitted := t.memory.admit(pool, share, r.id, r.start, r.end, r.wanted)
	if s == nil {
		return admitted
	}
	started := t.spawn(func() {
		slots <- struct{}{}
		data := buffer.Get(int(r.end - r.start))
		err := t.readStored(t.ctx, r.id, data, r.start)
		<-slots
		if errors.Is(err, errLookAgain) {
			buffer.Put(data)
			data, err = nil, nil
		} else if err != nil || r.whole && r.id.Kind != segment.Inline && t.disk.add(r.id, unmerged, objstore.NewBody(data)) {
			buffer.Put(data)
			data = nil
		}
		t.memory.settle(s, data, err)
	})
	if !started {
		t.memory.settle(s, nil, t.ctx.Err())
	}
	return true
}
