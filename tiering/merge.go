package tiering

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"varve/index"
	"varve/protocol/buffer"
	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/segment"
)

// merger carries out jobs: one merge and one compaction at a time.
type merger struct {
	*Tiers
	// turn is held from naming an archive until its swap, so that a frontend's
	// archives are committed in the order of their numbers. A merge holds it
	// throughout; a compaction, which may take hours, for a stage at a time.
	turn       *semaphore.Weighted
	number     uint64              // of the last archive; guarded by turn
	compacting *semaphore.Weighted // held for the sake of the key map's memory
}

func newMerger(t *Tiers) *merger {
	return &merger{Tiers: t, turn: semaphore.NewWeighted(1), compacting: semaphore.NewWeighted(1)}
}

// serve gives a job back if this frontend is not ready, or ceases to be: it may
// have lost the bucket, and unmerged segments hold up the whole cluster's floor.
func (m *merger) serve(ctx context.Context, request []byte) ([]byte, error) {
	var j job
	if err := errors.Join(codec.Decode(request, &j), m.cfg.Journal.Ready()); err != nil {
		return nil, err
	}
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher.Go(func() {
		defer cancel()
		if unready, err := m.cfg.Journal.Serving(ctx); err == nil {
			select {
			case <-unready:
			case <-ctx.Done():
			}
		}
	})
	return nil, m.carryOut(ctx, j)
}

func (m *merger) carryOut(ctx context.Context, j job) error {
	lane, attempt := m.turn, m.merge
	if j.compacts() {
		lane, attempt = m.compacting, m.compact
	}
	if err := lane.Acquire(ctx, 1); err != nil {
		return err
	}
	defer lane.Release(1)
	if m.cfg.Journal.Position() < j.Planned {
		if err := m.cfg.Journal.Barrier(ctx); err != nil {
			return err
		}
	}
	// A damaged input is left where it is, and the rest are rewritten around it.
	var failures error
	for {
		err := attempt(ctx, &j)
		var damage *DamageError
		if errors.As(err, &damage) {
			failures = errors.Join(failures, err)
			j.damaged = append(j.damaged, damage.Segment)
		} else if !errors.Is(err, errLookAgain) {
			return errors.Join(failures, err)
		}
	}
}

func (m *merger) merge(ctx context.Context, j *job) error {
	j.Inputs = slices.DeleteFunc(j.Inputs, j.isDamaged)
	session, err := m.cfg.Journal.Session(ctx)
	if err != nil {
		return err
	}
	runs, err := m.index.RunsIn(j.Inputs)
	if err != nil {
		return err
	}
	if adopted := m.worthKeeping(runs); len(adopted) > 0 {
		m.log.Debug("keeping segments that are already in long extents", zap.Int("segments", len(adopted)))
		if _, err := index.Submit(session, &index.Adopt{Segments: adopted}, nil).Wait(ctx); err != nil {
			return err
		}
		j.Inputs = slices.DeleteFunc(j.Inputs, func(id segment.ID) bool { return slices.Contains(adopted, id) })
		if runs, err = m.index.RunsIn(j.Inputs); err != nil {
			return err
		}
	}
	for pieces := range stages(cutPieces(runs, m.policies(), j.Level, m.sizes), m.sizes) {
		if err := m.rewrite(ctx, session, j, pieces); err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) policies() map[index.TopicID]index.Policy {
	policies := map[index.TopicID]index.Policy{}
	for _, topic := range m.index.Topics() {
		policies[topic.ID] = topic.Policy
	}
	return policies
}

// nextArchive gives the name and the header of a new archive.
func (m *merger) nextArchive(session *journal.Session) (segment.ID, []byte) {
	m.number++
	id := segment.ID{Kind: segment.Archive, Owner: session.Incarnation, Number: m.number}
	return id, segment.Header(m.cfg.Cluster, id)
}

// worthKeeping picks the fresh uploaded segments that are large and already in
// long extents.
func (m *merger) worthKeeping(runs []index.Run) (ids []segment.ID) {
	extents := map[segment.ID]int64{}
	for _, run := range runs {
		for _, e := range run.Extents {
			if e.Segment.Kind == segment.Uploaded {
				extents[e.Segment]++
			}
		}
	}
	for id, n := range extents {
		// A failed look-up leaves the segment to be rewritten, which is as right.
		row, _ := m.index.Segment(id)
		if row != nil && row.Level == index.Fresh && row.Shrank == 0 && row.Live >= max(n, 4)*m.sizes.longExtent {
			ids = append(ids, id)
		}
	}
	return ids
}

// rewrite copies pieces into archives, and swaps them in with one command.
func (m *merger) rewrite(ctx context.Context, session *journal.Session, j *job, pieces []piece) error {
	in, err := m.openInputs(ctx, pieces)
	if err != nil {
		return err
	}
	defer in.close()

	archives := pack(pieces, m.sizes.archive, func() (segment.ID, []byte) { return m.nextArchive(session) })
	swap := index.Swap{Planned: j.Planned, Inputs: in.ids(), Runs: runsOf(pieces)}
	writes, writeCtx := errgroup.WithContext(ctx)
	writes.SetLimit(int(m.sizes.archiving / m.sizes.archive))
	for _, a := range archives {
		defer m.disk.committed(a.id)
		swap.Outputs = append(swap.Outputs, index.Output{Number: a.id.Number, Size: a.size, Level: a.level})
		writes.Go(func() error { return m.write(writeCtx, in, a) })
	}
	if err := writes.Wait(); err != nil {
		if errors.Is(err, errLookAgain) {
			in.dropFiles()
		}
		return err
	}
	// Runs that are refused were trimmed, deleted or merged by another meanwhile.
	if _, err := index.Submit(session, &swap, nil).Wait(ctx); err != nil {
		return fmt.Errorf("swap in the archives: %w", err)
	}
	return nil
}

func (m *merger) write(ctx context.Context, in *inputs, a archive) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	object := buffer.Get(int(a.size))
	defer buffer.Put(object)
	var moves []move
	for _, p := range a.pieces {
		at := p.merged.Start
		for _, e := range p.inputs {
			moves, at = append(moves, move{e, object[at : at+e.Size]}), at+e.Size
		}
	}
	if err := in.gather(ctx, moves); err != nil {
		return err
	}
	if err := m.store(ctx, a.id, a.header, object[len(a.header):]); err != nil {
		return err
	}
	m.metrics.mergedBytes.Add(float64(a.size))
	return nil
}
