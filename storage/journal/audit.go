package journal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"varve/storage/codec"
	"varve/storage/objstore"
)

// auditWindow entries are read at once, so at most 32 MiB.
const auditWindow = maxWindowBytes / maxEntrySize

// Fault is an object of the journal's that is absent, or is not what was written.
type Fault struct {
	Key, Problem string
	// Position is that of the entry, or of the last in a hole. It is zero for any other object.
	Position Position
	// Anchor means that the newest checkpoint ends on it, so that no frontend starts without it.
	Anchor bool
}

// Audit replays a journal as a frontend does, but notes what would stop a
// frontend and reads on. It writes nothing to the stores, and takes nothing that
// collection does meanwhile for a fault. It is not safe for concurrent use.
type Audit struct {
	// Thorough makes the first Advance start as far back as it can, and compare
	// each checkpoint on the way with the state that the entries give.
	Thorough bool
	// Stranded, if set, is shown the commands that a fault keeps from being applied.
	Stranded func(p Position, payload []byte)
	// Progress, if set, is told of each entry that is read, and of the last to read.
	Progress func(p, end Position)

	Faults               []Fault
	Entries, Checkpoints int // that were read

	j       *Journal
	started bool
	end     Position
	newest  Position // checkpoint
	anchor  []byte   // the entry that the state ends on, if it has been read
}

// NewAudit needs the cluster, the stores, an empty machine and the log.
func NewAudit(cfg Config) (*Audit, error) {
	j, err := New(cfg)
	return &Audit{j: j}, err
}

// Position is the last entry applied.
func (a *Audit) Position() Position { return a.j.head.Position }

// Stuck reports whether a fault keeps the state from the journal's end.
func (a *Audit) Stuck() bool { return a.Position() < a.end }

func (a *Audit) note(key string, p Position, problem any) {
	if !slices.ContainsFunc(a.Faults, func(f Fault) bool { return f.Key == key }) {
		first, isEntry := ParseEntryKey(key)
		a.Faults = append(a.Faults, Fault{key, fmt.Sprint(problem), p, isEntry && first <= a.newest && a.newest <= p})
	}
}

// Advance applies all that was committed before the call, as far as faults allow.
func (a *Audit) Advance(ctx context.Context) error {
	for {
		err := a.advance(ctx)
		if a.Thorough = false; !errors.Is(err, errBelowFloor) {
			return err
		}
		a.started = false
	}
}

func (a *Audit) advance(ctx context.Context) error {
	// In this order, each listing proves that the journal reaches what it names.
	checkpoints, err := listNumbered(ctx, a.j.cfg.Bucket, checkpointFolder)
	if err != nil {
		return err
	}
	entries, err := listNumbered(ctx, a.j.cfg.Store, entryFolder)
	if err != nil {
		return err
	}
	floor, err := a.floor(ctx)
	if err != nil {
		return err
	}
	a.newest = highest(checkpoints)
	a.end = max(a.newest, highest(entries), floor)
	next := a.Position() + 1
	if !a.started {
		if next, err = a.start(ctx, checkpoints, floor); err != nil {
			return err
		}
	}
	a.started = true
	checkpoints = slices.DeleteFunc(checkpoints, func(c numbered) bool { return c.position <= a.Position() || c.position < next })

	for window := [][]byte(nil); next <= a.end && next > 0; {
		if len(window) == 0 {
			if window, err = a.j.readEntries(ctx, next, int(min(auditWindow-1, a.end-next))+1); err != nil {
				return err
			}
		}
		if window[0] == nil {
			next, window = a.passHole(next, entries), nil
		} else if err := a.take(next, window[0]); err != nil {
			return err
		} else {
			next, window = next+1, window[1:]
		}
		for ; len(checkpoints) > 0 && checkpoints[0].position < next; checkpoints = checkpoints[1:] {
			if err := a.meet(ctx, checkpoints[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Audit) floor(ctx context.Context) (Position, error) {
	floors, err := listNumbered(ctx, a.j.cfg.Store, floorFolder)
	if err != nil || len(floors) == 0 || !a.Thorough {
		return highest(floors), err
	}
	key := numberedKey(floorFolder, highest(floors))
	object, err := a.j.cfg.Store.Read(ctx, key)
	if err == nil {
		err = floorFormat.Open(object, new(checkpointHeader))
	}
	return highest(floors), a.judge(key, err)
}

// judge notes damage, forgives an object that has been collected, and gives any other error.
func (a *Audit) judge(key string, err error) error {
	switch {
	case errors.Is(err, codec.ErrCorrupt), errors.Is(err, errMisplaced):
		a.note(key, 0, err)
	case !errors.Is(err, objstore.ErrNotFound):
		return err
	}
	return nil
}

// start loads the first state, and gives the first entry to read.
func (a *Audit) start(ctx context.Context, checkpoints []numbered, floor Position) (Position, error) {
	candidates := slices.DeleteFunc(slices.Clone(checkpoints), func(c numbered) bool { return c.position < floor })
	if !a.Thorough {
		slices.Reverse(candidates)
	} else if floor <= 1 {
		candidates = nil
	}
	for _, c := range candidates {
		if loaded, err := a.load(ctx, c); loaded || err != nil {
			return c.position, err
		}
	}
	if floor > 1 {
		// A collection overtook us if and only if there are new checkpoints.
		if now, err := listNumbered(ctx, a.j.cfg.Bucket, checkpointFolder); err != nil {
			return 0, err
		} else if !slices.Equal(now, checkpoints) {
			return 0, errBelowFloor
		}
		a.note(checkpointFolder, 0, fmt.Sprintf("no intact checkpoint reaches the journal's floor, entry %d", floor))
	}
	a.j.head, a.anchor = head{Cluster: a.j.cfg.Cluster}, nil
	_, err := a.j.cfg.Machine.Restore(nil)
	return max(floor, 1), err
}

// readCheckpoint is the journal's, with errors that do not repeat the key.
func (a *Audit) readCheckpoint(ctx context.Context, c numbered, use func(io.Reader) error) (intact bool, err error) {
	if err := a.j.readCheckpoint(ctx, c, use); err != nil {
		return false, a.judge(numberedKey(checkpointFolder, c.position), errors.Unwrap(err))
	}
	a.Checkpoints++
	return true, nil
}

func (a *Audit) load(ctx context.Context, c numbered) (loaded bool, err error) {
	var saved []byte
	loaded, err = a.readCheckpoint(ctx, c, func(r io.Reader) (err error) {
		saved, err = a.j.cfg.Machine.Restore(r)
		return err
	})
	if !loaded {
		return false, err
	}
	a.j.head, a.anchor = head{}, nil
	return true, codec.Decode(saved, &a.j.head)
}

// meet compares a checkpoint with the state, or loads it if it leads past a fault.
func (a *Audit) meet(ctx context.Context, c numbered) error {
	if a.Position() < c.position {
		_, err := a.load(ctx, c)
		return err
	}
	if !a.Thorough {
		return nil
	}
	stored, replayed := sha256.New(), sha256.New()
	intact, err := a.readCheckpoint(ctx, c, func(r io.Reader) error { return a.j.cfg.Machine.Verify(io.TeeReader(r, stored)) })
	if !intact {
		return err
	}
	if err := a.j.cfg.Machine.Snapshot(codec.Append(nil, &a.j.head))(ctx, replayed); err != nil {
		return err
	}
	if !bytes.Equal(stored.Sum(nil), replayed.Sum(nil)) {
		a.note(numberedKey(checkpointFolder, c.position), 0, "it differs from the state that the journal gives")
	}
	return nil
}

// passHole notes the absent entries that begin at first, and gives the position after them.
func (a *Audit) passHole(first Position, listed []numbered) Position {
	last := a.end
	if i := sort.Search(len(listed), func(i int) bool { return listed[i].position > first }); i < len(listed) {
		last = listed[i].position - 1
	}
	problem := "missing"
	if last > first {
		problem = fmt.Sprintf("missing, as are all entries up to %d", last)
	}
	a.note(EntryKey(first), last, problem)
	return last + 1
}

// take applies an entry if it follows the state, and otherwise only checks it.
func (a *Audit) take(p Position, object []byte) error {
	if a.Entries++; a.Progress != nil {
		a.Progress(p, a.end)
	}
	e, err := openEntryAt(object, a.j.cfg.Cluster, p)
	switch sum := sha256.Sum256(object); {
	case err != nil:
	case p == a.Position() && hash(sum[:]) == a.j.head.Hash:
		a.anchor = object
	case p == a.Position():
		err = errors.New("it is not the entry that its checkpoint ends on")
	case p == a.Position()+1:
		if err = a.j.checkSuccessor(e); err == nil {
			a.anchor = object
			return a.j.apply(e)
		}
	case a.Stranded != nil:
		for _, c := range e.Commands {
			if c.Kind == forMachine {
				a.Stranded(p, c.Payload)
			}
		}
	}
	if errors.Is(err, codec.ErrNewer) {
		return fmt.Errorf("%s: %w", EntryKey(p), err)
	} else if err != nil {
		a.note(EntryKey(p), p, err)
	}
	return nil
}
