package tiering

import (
	"context"
	"errors"
	"sort"

	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/buffer"
)

// errOverlapped means that a partition changed under its compaction.
var errOverlapped = errors.New("a compacted run was refused")

// compactor carries out one job of compaction. For each partition it first maps
// the keys of the dirty part, as many as fit, and then rewrites everything from
// the start to there. Any error abandons the job; what was swapped in by then is
// a compacted prefix, which is as good a log as any.
type compactor struct {
	*merger
	ctx context.Context
	out *archiveStream
	// stages are the job's extents in the groups that are held open at once.
	stages [][]piece
	open   int // the stage that in holds
	in     *inputs
}

// cleaning is one partition's compaction.
type cleaning struct {
	index.Compaction
	policy  index.Policy
	stageOf []int                   // of each extent
	aborts  map[int64][]index.Abort // by producer, ascending
}

func (m *merger) compact(ctx context.Context, j job) error {
	session, err := m.cfg.Journal.Session(ctx)
	if err != nil {
		return err
	}
	c := &compactor{merger: m, ctx: ctx, out: &archiveStream{merger: m, session: session, planned: j.Planned}}
	defer c.out.close()
	defer func() { c.hold(-1) }()
	cleanings, err := c.plan(j.Compact)
	for i := 0; i < len(cleanings) && err == nil; i++ {
		err = c.clean(&cleanings[i])
	}
	if err == nil {
		err = c.out.swap(ctx)
	}
	if errors.Is(err, errOverlapped) {
		return nil // it is planned again if it is still due
	}
	return err
}

// plan looks up what to compact, and divides it into stages. A partition that
// fits in one stage has one, so that both its passes share the downloads.
func (c *compactor) plan(partitions []index.Partition) (cleanings []cleaning, err error) {
	now, err := c.cfg.Journal.Clock().Now(c.ctx)
	if err != nil {
		return nil, err
	}
	policies := c.policies()
	var used int64
	for _, p := range partitions {
		k := cleaning{policy: policies[p.Topic], aborts: map[int64][]index.Abort{}}
		if k.Compaction, err = c.index.PlanCompaction(p, k.policy, now.UnixMilli()); err != nil && !errors.Is(err, index.ErrUnknownTopic) {
			return nil, err
		}
		if !k.policy.Compacts || len(k.Extents) == 0 {
			continue
		}
		for _, abort := range k.Aborts {
			k.aborts[abort.ProducerID] = append(k.aborts[abort.ProducerID], abort)
		}
		ahead := index.Run{Extents: k.Extents}.Size()
		for i, e := range k.Extents {
			if last := len(c.stages) - 1; last < 0 || used > 0 && used+ahead > 2*c.sizes.window || len(c.stages[last]) == maxStagePieces {
				c.stages, used = append(c.stages, nil), 0
			}
			last := len(c.stages) - 1
			c.stages[last] = append(c.stages[last], piece{inputs: k.Extents[i : i+1]})
			k.stageOf, used, ahead = append(k.stageOf, last), used+e.Size, e.Size
		}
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
func (c *compactor) eachRecord(k *cleaning, i int, visit func(batch.Batch, batch.Record) bool) (err error) {
	if c.hold(k.stageOf[i]); c.in == nil {
		if c.in, err = c.openInputs(c.ctx, c.stages[c.open]); err != nil {
			return err
		}
	}
	data := buffer.Get(int(k.Extents[i].Size))
	defer buffer.Put(data)
	if err := errors.Join(c.ctx.Err(), c.in.read(c.ctx, data, k.Extents[i])); err != nil {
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

// mapKeys gives the latest offsets of the keys in [k.Clean, through).
func (c *compactor) mapKeys(k *cleaning) (keys *keyMap, through index.Offset, err error) {
	from, end := max(k.Clean, k.Start), k.Extents[len(k.Extents)-1].Next
	keys, through = newKeyMap(from, int64(max(end-from, 0)), c.sizes.keys), end
	for i := 0; i < len(k.Extents) && through == end && err == nil; i++ {
		if k.Extents[i].Next <= from {
			continue
		}
		err = c.eachRecord(k, i, func(_ batch.Batch, r batch.Record) bool {
			if offset := index.Offset(r.Offset); offset >= from && r.Key != nil && !keys.put(r.Key, offset) {
				through = offset
			}
			return through == end
		})
	}
	return keys, through, err
}

// clean rewrites a partition without its superseded and aborted records, its
// markers, and the tombstones that have had their time. A record with no key,
// from before the topic was compacted, stays.
func (c *compactor) clean(k *cleaning) error {
	keys, through, err := c.mapKeys(k)
	if err != nil {
		return err
	}
	extents := k.Extents[:sort.Search(len(k.Extents), func(i int) bool { return k.Extents[i].Base >= through })]
	out := rebatcher{stream: c.out, partition: k.Partition, step: k.policy.RetentionMillis / retentionSteps, base: k.Extents[0].Base}
	progress := index.Cleaning{Through: through, Purged: k.Purge}
	for i, e := range extents {
		out.enter(c.ctx, e)
		err := c.eachRecord(k, i, func(b batch.Batch, r batch.Record) bool {
			offset, tombstone := index.Offset(r.Offset), r.Key != nil && r.Value == nil
			if r.Key != nil && keys.supersedes(r.Key, offset) || tombstone && offset < k.Purge {
				return true
			}
			progress.Tombstones = progress.Tombstones || tombstone && offset >= k.Clean
			out.add(c.ctx, b, r)
			return true
		})
		if err = errors.Join(err, c.out.err); err != nil {
			return err
		}
		if i+1 == len(extents) || k.stageOf[i+1] != k.stageOf[i] {
			out.flush(c.ctx, e.Next)
			c.out.endRun(progress)
			progress.Tombstones = false
		}
		if c.out.isRunEnded() && (i+1 < len(extents) || c.out.isLarge()) {
			if err := c.out.swap(c.ctx); err != nil {
				return err
			}
		}
	}
	return nil
}
