package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"varve/protocol/sleep"
	"varve/storage/objstore"
)

// While it is watched, a read-only journal looks for entries every quickestPoll
// if the last look found some, and backs off to slowestPoll if not.
const (
	quickestPoll = 250 * time.Millisecond
	slowestPoll  = time.Second
)

// ErrReadOnly means that a change was asked of a frontend that cannot make any.
var ErrReadOnly = errors.New("this frontend is read-only; send changes to one that runs without --read-only")

// ReadOnly reports whether the journal's store is, so that the journal is only
// followed. The cluster then knows nothing of this frontend: it has no key, no
// session and no link, and never claims.
func (j *Journal) ReadOnly() bool { return j.cfg.Store.ReadOnly() }

// trail is run for a read-only journal: it applies what it finds in the store.
func (j *Journal) trail(ctx context.Context) error {
	j.report(nil)
	for rest := slowestPoll; sleep.Unless(ctx, rest, j.demand); {
		before := j.head.Position
		if err := j.poll(ctx); err != nil {
			return err
		}
		if rest = min(2*rest, slowestPoll); j.head.Position != before {
			rest = quickestPoll
		}
	}
	return ctx.Err()
}

// poll catches up if a barrier waits, or if a reader does and the next slot is
// taken. Finding it empty proves nothing without the floor, but nothing rests on
// that, and listing the floor costs as much as a dozen reads.
func (j *Journal) poll(ctx context.Context) error {
	if damage := j.cfg.Machine.Damage(); damage != nil {
		return j.catchUp(ctx, fmt.Errorf("%w: %w", errDiverged, damage))
	}
	j.mu.Lock()
	due := j.asked > j.proved
	j.mu.Unlock()
	if !due && j.cfg.Watched != nil && j.cfg.Watched() {
		err := j.cfg.Store.ReadAt(ctx, EntryKey(j.head.Position+1), make([]byte, 1), 0)
		due = !errors.Is(err, objstore.ErrNotFound)
	}
	if !due {
		return nil
	}
	return j.catchUp(ctx, nil)
}
