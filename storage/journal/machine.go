package journal

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"varve/storage/codec"
)

// Machine is the state that the journal replicates. The journal never calls
// Apply, Snapshot and Restore at once. A head is the journal's own state, which
// the machine keeps beside its own without looking inside.
type Machine interface {
	// KnownRules is the newest version of the rules that Apply implements.
	KnownRules() uint32

	// Apply carries out one entry as a pure function of it and the state. It
	// gives one result per command, and a digest of them. An error means that
	// the local copy of the state is damaged; a refusal is a result.
	Apply(d *Decision) (results []any, digest uint32, err error)

	// Damage is an error once the local copy is known to be damaged.
	Damage() error

	// Snapshot fixes the present state, quickly, and gives a function that
	// writes it out while applying goes on. The function must be called.
	Snapshot(head []byte) func(ctx context.Context, w io.Writer) error

	// Restore replaces the state with a snapshot, or with the empty state if r
	// is nil. The old state stays if it fails.
	Restore(r io.Reader) (head []byte, err error)

	// Verify reads a snapshot to its end and checks it, changing nothing.
	Verify(r io.Reader) error

	// InlineUse says which entries still serve as segments. None below keepFrom
	// does. History below releasedBelow is worth collecting however short it is:
	// it holds inline bytes, or its checkpoints hold a much larger state.
	InlineUse() (keepFrom, releasedBelow Position)
}

// Decision is an entry as the machine sees it.
type Decision struct {
	Position Position
	Time     int64 // Unix milliseconds; never goes back
	Rules    uint32
	Members  []Incarnation // registered after this entry, ascending
	Commands []Decided
}

// Decided is a command that is to take effect, exactly once.
type Decided struct {
	Proposer Incarnation
	Payload  []byte
	// The command's inline bytes are at this place in the entry's object.
	InlineStart, InlineSize int64

	counter uint64
}

// errDiverged means that the local state cannot be trusted and must be rebuilt.
var errDiverged = errors.New("local state disagrees with the journal")

// apply takes the next entry, which must be known to be the journal's own.
// Only the goroutine of run calls it.
func (j *Journal) apply(e *sealed) error {
	j.applying.Lock()
	defer j.applying.Unlock()
	if err := j.checkSuccessor(e); err != nil {
		return err
	}
	if len(e.Inline) > 0 && j.cfg.Inline != nil {
		j.cfg.Inline(e.Position, e.object)
	}

	j.mu.Lock()
	d := j.head.admit(e)
	j.mu.Unlock()
	results, digest, err := j.cfg.Machine.Apply(d)
	if err != nil {
		j.setDamaged(true)
		return fmt.Errorf("%w: apply entry %d: %w", errDiverged, e.Position, err)
	}
	sum := sha256.Sum256(e.object)

	j.mu.Lock()
	defer j.mu.Unlock()
	j.head.Position, j.head.Hash = e.Position, hash(sum[:])
	j.head.Results = codec.Checksum(j.head.Results^digest, e.Token[:])
	j.sinceCheckpoint.add(len(e.object))
	if j.session != nil {
		j.session.answer(d, results)
	}
	j.reconcileSession()
	return nil
}

func (j *Journal) checkRules() error {
	if j.head.Rules > j.cfg.Machine.KnownRules() {
		return fmt.Errorf("the journal follows version %d of the rules: %w", j.head.Rules, codec.ErrNewer)
	}
	return nil
}

func (j *Journal) checkSuccessor(e *sealed) error {
	if err := j.checkRules(); err != nil {
		return err
	}
	h := &j.head
	term := h.Term
	if e.isClaim() {
		term++
	}
	switch {
	case e.Cluster != h.Cluster:
		return fmt.Errorf("entry %d in %s belongs to cluster %s, not %s", e.Position, j.cfg.Store, e.Cluster, h.Cluster)
	case e.Position != h.Position+1 || e.Previous != h.Hash || e.Term != term:
		return fmt.Errorf("%w: entry %d does not follow the entry that was applied at %d", errDiverged, e.Position, h.Position)
	case e.Results != h.Results:
		return fmt.Errorf("%w: entry %d expects other results from the entries before it", errDiverged, e.Position)
	}
	return nil
}
