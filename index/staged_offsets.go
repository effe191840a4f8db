package index

import (
	"slices"

	"varve/storage/codec"
)

// stagedKey names an offset that waits for its producer's transaction to end.
type stagedKey struct {
	ProducerID int64
	offsetKey
}

func (k *stagedKey) Code(c *codec.Codec) {
	codec.Int(c, &k.ProducerID)
	k.offsetKey.Code(c)
}

func (a *applier) putStaged(key stagedKey, row *StoredOffset) {
	a.room.offsets += a.staged.get(key).weight() - row.weight()
	a.staged.put(key, row)
	a.noteStaged(key, row != nil)
}

func (s *state) noteStaged(key stagedKey, present bool) {
	s.stagedBy.set(key.ProducerID, key.offsetKey, present)
	s.stagersOf.set(key.offsetKey, key.ProducerID, present)
}

// checkStaging says why a commit cannot be part of its producer's transaction.
// If it can, it enlists the group.
func (a *applier) checkStaging(m *CommitOffsets) Refusal {
	t, refusal := a.transactionOf(Transactor{Name: m.Transaction, Producer: m.Producer})
	if t == nil {
		return refusal
	}
	i, enlisted := slices.BinarySearch(t.Groups, m.Group)
	if refusal := t.admits(m.Seen, enlisted, m.Mode == Enlisting); refusal != 0 {
		return refusal
	}
	// A producer that does not say which member it works for is taken on trust.
	if m.Member != "" || m.Instance != "" || m.Epoch >= 0 {
		if refusal := a.judge(m.Committer); refusal != 0 {
			return refusal
		}
	}
	if !enlisted {
		if len(t.Groups) >= maxEnlistedGroups {
			return ErrTooManyEnlisted
		}
		a.begin(t)
		t.Groups = slices.Insert(t.Groups, i, m.Group)
		a.putTransaction(m.Transaction, t)
	}
	return 0
}

// settleOffsets commits or drops a producer's staged offsets. One that was
// committed plainly after it was staged stays.
func (a *applier) settleOffsets(producerID int64, commit bool) {
	for key := range a.stagedBy[producerID] {
		staged := stagedKey{producerID, key}
		row, plain := *a.staged.get(staged), a.offsets.get(key)
		a.putStaged(staged, nil)
		if commit && (plain == nil || plain.Position <= row.Position) {
			// Its group had room when it was staged, and the commit must be whole.
			if a.groups.get(key.Group) == nil {
				a.groups.put(key.Group, &Group{})
			}
			a.putOffset(key.Group, key.Partition, &row)
		}
	}
}

// Unstable reports whether an ongoing transaction may change a group's offset.
// Ask before reading the offset: the other way round, a commit could slip between.
func (ix *Index) Unstable(group string, p Partition) bool {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return len(ix.state.stagersOf[offsetKey{Name(group), p}]) > 0
}
