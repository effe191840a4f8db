package tiering

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"varve/index"
	"varve/protocol/batch"
	"varve/storage/journal"
)

// maxSegmentBatches keeps a manifest, with the largest inline bytes, within one command.
const maxSegmentBatches = (journal.MaxCommandSize - 513<<10) / index.MaxBatchEncoding

// ErrGivenUp means that a batch may or may not be committed: its frontend lost
// its session or stopped before it knew.
var ErrGivenUp = errors.New("the batch was given up; its outcome is unknown")

// Writer takes a frontend's batches into its one active segment, for as long as
// one journal session lasts. Segments commit in the order sealed; when the session
// ends, all that are unanswered are given up together.
type Writer struct {
	tiers   *Tiers
	session *journal.Session
	room    *semaphore.Weighted // bytes not yet answered
	wake    chan struct{}

	mu     sync.Mutex // guards the rest
	active *draft     // nil while nothing waits
	full   []*draft   // sealed by size, and waiting for an upload slot
	closed bool
}

// draft is a segment from its first batch until its commit is answered. It
// refers to the batches where they were received rather than copy them: the
// producer waits for the answer anyway, and a failing disk cannot hold it up.
type draft struct {
	appends []*Append
	batches [][]byte     // set by arrange
	commit  index.Commit // likewise
	size    int64
	room    int64 // held in Writer.room

	uploaded chan struct{} // closed once stored; nil for an inline segment
	pending  index.Pending[*index.Placements]

	done   chan struct{} // closed once result is set, or left nil for ever
	result *index.Placements
}

// arrange lays a sealed segment out by partition, each in its order of arrival.
// That moves no bytes, and makes one extent of a partition's batches: a busy
// topic's segments are then often not worth merging.
func (d *draft) arrange() {
	slices.SortStableFunc(d.appends, func(a, b *Append) int { return a.Partition.Compare(b.Partition) })
	d.batches, d.commit.Batches = make([][]byte, len(d.appends)), make([]index.Batch, len(d.appends))
	for i, a := range d.appends {
		a.slot, d.batches[i], d.commit.Batches[i] = i, a.Batch, index.Describe(a.Partition, a.Batch, a.Mode, a.Seen)
	}
}

// Append is one batch to be stored.
type Append struct {
	Partition index.Partition
	Batch     batch.Batch // valid; not copied, and in use until Wait returns
	Mode      index.BatchMode
	Seen      journal.Position // see index.Batch

	draft *draft
	slot  int
}

// Wait gives what apply made of a batch that was appended.
func (a *Append) Wait() (index.Placement, error) {
	<-a.draft.done
	if a.draft.result == nil {
		return index.Placement{}, ErrGivenUp
	}
	return a.draft.result.Each[a.slot], nil
}

// Writer gives the writer of the current session, waiting for one if need be.
func (t *Tiers) Writer(ctx context.Context) (*Writer, error) {
	session, err := t.cfg.Journal.Session(ctx)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return nil, journal.ErrClosed
	}
	// A session's segments are numbered once, so a late caller must not bring
	// back an earlier one.
	if t.writer == nil || t.writer.session.Incarnation < session.Incarnation {
		t.writer = &Writer{tiers: t, session: session, room: semaphore.NewWeighted(t.sizes.uncommitted), wake: make(chan struct{}, 1)}
		t.tasks.Go(newSealer(t.writer).run)
	}
	return t.writer, nil
}

// Append adds batches to the active segment, in order, all or none. It blocks
// while too many bytes await their answer.
func (w *Writer) Append(ctx context.Context, appends []Append) error {
	if len(appends) == 0 {
		return nil
	}
	var room int64
	for i := range appends {
		room += int64(len(appends[i].Batch))
	}
	room = min(room, w.tiers.sizes.uncommitted)
	if err := w.room.Acquire(ctx, room); err != nil {
		return err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		w.room.Release(room)
		return ErrGivenUp
	}
	var d *draft
	for i := range appends {
		if w.active == nil {
			w.active = &draft{done: make(chan struct{})}
		}
		a := &appends[i]
		d = w.active
		a.draft, d.appends = d, append(d.appends, a)
		d.size += int64(len(a.Batch))
		if d.size >= w.tiers.cfg.SegmentSize || len(d.appends) == maxSegmentBatches {
			w.full, w.active = append(w.full, d), nil
		}
	}
	d.room += room
	w.rouse()
	return nil
}

func (w *Writer) rouse() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// seal takes the oldest full segment or else, if early is set, the active one.
// It also reports whether it left anything behind.
func (w *Writer) seal(early bool) (d *draft, more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.full) > 0 {
		d, w.full[0], w.full = w.full[0], nil, w.full[1:]
	} else if early {
		d, w.active = w.active, nil
	}
	return d, len(w.full) > 0 || w.active != nil
}

// finish answers a segment's producers; a nil result gives it up.
func (w *Writer) finish(d *draft, result *index.Placements) {
	d.result, d.appends, d.batches, d.commit = result, nil, nil, index.Commit{}
	close(d.done)
	w.room.Release(d.room)
}
