package tiering

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"

	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/buffer"
)

// compactor carries out one job of compaction. For each partition it first maps
// the keys of the dirty part, as many as fit, and then rewrites everything from
// the start to there. Any error abandons the attempt; what was swapped in by then
// is a compacted prefix, which is as good a log as any.
type compactor struct {
	*merger
	staging
	open int // the stage that in holds
	in   *inputs
	out  rebatcher
	keys keyMap
}

// cleaning is one partition's compaction.
type cleaning struct {
	index.Compaction
	policy  index.Policy
	stageOf []int                   // of each extent
	aborts  map[int64][]index.Abort // by producer, ascending
}

// staging divides a job's extents into the groups that are held open at once.
type staging struct {
	stages [][]piece
	// Of the last stage.
	covered coverage
	bytes   int64
}

// add gives the stage of each of a partition's extents. A partition that fits in
// one stage has one, so that both its passes share the downloads.
func (s *staging) add(extents []index.Extent, limit int64) (stageOf []int) {
	for i, e := range extents {
		together := extents[i : i+1]
		if i == 0 {
			together = extents
		}
		if !s.fits(together, limit) {
			s.stages, s.covered, s.bytes = append(s.stages, nil), coverage{}, 0
		}
		last := len(s.stages) - 1
		s.stages[last], stageOf = append(s.stages[last], piece{inputs: extents[i : i+1]}), append(stageOf, last)
		s.bytes += s.covered.growth(e)
		s.covered.add(e)
	}
	return stageOf
}

// fits counts the bytes between extents too, since they are downloaded with them.
func (s *staging) fits(extents []index.Extent, limit int64) bool {
	bytes := s.bytes
	for _, e := range extents {
		bytes += s.covered.growth(e)
	}
	return len(s.stages) > 0 && bytes <= limit && len(s.stages[len(s.stages)-1])+len(extents) <= maxStagePieces
}

func (m *merger) compact(ctx context.Context, j *job) error {
	session, err := m.cfg.Journal.Session(ctx)
	if err != nil {
		return err
	}
	stream := &archiveStream{merger: m, session: session, planned: j.Planned}
	defer stream.close()
	c := &compactor{merger: m, out: rebatcher{stream: stream}}
	defer c.hold(-1)
	cleanings, err := c.plan(ctx, j)
	for i := 0; i < len(cleanings) && err == nil; i++ {
		err = c.clean(ctx, &cleanings[i])
		// Archives that waited for a later stage could be taken for orphans.
		if err == nil && (i+1 == len(cleanings) || cleanings[i+1].stageOf[0] != c.open || stream.isLarge()) {
			_, err = stream.swap(ctx)
		}
	}
	if errors.Is(err, errLookAgain) && c.in != nil {
		c.in.dropFiles()
	}
	return err
}

// plan looks up what to compact. It leaves out the partitions that have records
// in a damaged segment.
func (c *compactor) plan(ctx context.Context, j *job) (cleanings []cleaning, err error) {
	now, err := c.cfg.Journal.Clock().Now(ctx)
	if err != nil {
		return nil, err
	}
	policies := c.policies()
	for _, p := range j.Compact {
		k := cleaning{policy: policies[p.Topic], aborts: map[int64][]index.Abort{}}
		if k.Compaction, err = c.index.PlanCompaction(p, k.policy, now.UnixMilli()); err != nil && !errors.Is(err, index.ErrUnknownTopic) {
			return nil, err
		}
		if len(k.Extents) == 0 || slices.ContainsFunc(k.Extents, func(e index.Extent) bool { return j.isDamaged(e.Segment) }) {
			continue
		}
		for _, abort := range k.Aborts {
			k.aborts[abort.ProducerID] = append(k.aborts[abort.ProducerID], abort)
		}
		k.stageOf = c.add(k.Extents, 2*c.sizes.window)
		cleanings = append(cleanings, k)
	}
	return cleanings, nil
}

// hold makes sure that no stage but the given one is open.
func (c *compactor) hold(stage int) {
	if c.in != nil && c.open != stage {
		c.in.close()
		c.in = nil
	}
	c.open = stage
}

// eachRecord shows visit the records of a cleaning's i-th extent that a consumer
// of committed records would get, until it returns false.
func (c *compactor) eachRecord(ctx context.Context, k *cleaning, i int, visit func(batch.Batch, batch.Record) bool) (err error) {
	if c.hold(k.stageOf[i]); c.in == nil {
		if c.in, err = c.openInputs(ctx, c.stages[c.open]); err != nil {
			return err
		}
	}
	data := buffer.Get(int(k.Extents[i].Size))
	defer buffer.Put(data)
	if err := cmp.Or(ctx.Err(), c.in.read(ctx, data, k.Extents[i])); err != nil {
		return err
	}
	for rest := data; len(rest) > 0; {
		var b batch.Batch
		if b, rest, _ = batch.Next(rest); b.Control() || k.isAborted(b) { // read has checked the framing
			continue
		}
		for r, err := range b.Records() {
			if err != nil {
				return c.damage(k.Extents[i].Segment, err)
			}
			if index.Offset(r.Offset) >= k.Start && !visit(b, r) {
				return nil
			}
		}
	}
	return nil
}

func (k *cleaning) isAborted(b batch.Batch) bool {
	aborts, offset := k.aborts[b.ProducerID()], index.Offset(b.BaseOffset())
	i := sort.Search(len(aborts), func(i int) bool { return aborts[i].Marker >= offset })
	return b.Transactional() && i < len(aborts) && aborts[i].First <= offset
}

// mapKeys notes in c.keys the latest offsets of the keys in [k.Clean, through).
func (c *compactor) mapKeys(ctx context.Context, k *cleaning) (through index.Offset, err error) {
	from, end := max(k.Clean, k.Start), k.Extents[len(k.Extents)-1].Next
	c.keys.reset(from, int64(max(end-from, 0)), c.sizes.keys)
	through = end
	for i := 0; i < len(k.Extents) && through == end && err == nil; i++ {
		if k.Extents[i].Next <= from {
			continue
		}
		err = c.eachRecord(ctx, k, i, func(_ batch.Batch, r batch.Record) bool {
			if offset := index.Offset(r.Offset); offset >= from && r.Key != nil && !c.keys.put(r.Key, offset) {
				through = offset
			}
			return through == end
		})
	}
	return through, err
}

// clean rewrites a partition as one run for each stage, and swaps in all but the
// last. It gives the partition up if one is refused. A stage with no survivor
// joins the next, if one swap can take both, rather than leave an empty batch.
func (c *compactor) clean(ctx context.Context, k *cleaning) error {
	through, err := c.mapKeys(ctx, k)
	if err != nil {
		return err
	}
	extents := k.Extents[:sort.Search(len(k.Extents), func(i int) bool { return k.Extents[i].Base >= through })]
	progress := index.Cleaning{Rewrites: k.Rewrites, Through: through, Purged: k.Purge}
	c.out.begin(k)
	first := 0 // extent of the run
	for i, e := range extents {
		tombstones, err := c.sift(ctx, k, i)
		if err != nil {
			return err
		}
		progress.Tombstones = progress.Tombstones || tombstones
		isLast := i+1 == len(extents)
		if !isLast && (k.stageOf[i+1] == k.stageOf[i] || c.out.isEmpty() && i-first < maxStagePieces) {
			continue
		}
		c.out.endAt(ctx, e.Next)
		c.out.stream.endRun(progress)
		if isLast {
			break
		}
		if taken, err := c.out.stream.swap(ctx); !taken {
			return err
		}
		first, progress.Rewrites, progress.Tombstones = i+1, progress.Rewrites+1, false
	}
	return c.out.stream.err
}

// sift copies a cleaning's i-th extent without its superseded and aborted records,
// its markers, and the tombstones that have had their time. A record with no key,
// from before the topic was compacted, stays. It reports whether it kept a
// tombstone that was not clean before.
func (c *compactor) sift(ctx context.Context, k *cleaning, i int) (tombstones bool, err error) {
	c.out.enter(k.Extents[i])
	err = c.eachRecord(ctx, k, i, func(b batch.Batch, r batch.Record) bool {
		offset, tombstone := index.Offset(r.Offset), r.Key != nil && r.Value == nil
		if r.Key != nil && c.keys.supersedes(r.Key, offset) || tombstone && offset < k.Purge {
			return true
		}
		tombstones = tombstones || tombstone && offset >= k.Clean
		c.out.add(ctx, b, r)
		return true
	})
	return tombstones, cmp.Or(err, c.out.stream.err)
}
