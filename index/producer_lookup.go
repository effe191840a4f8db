package index

import (
	"cmp"
	"math"
	"slices"
)

// ProducerState is the last batch that an idempotent producer wrote to a partition.
type ProducerState struct {
	ID           int64
	Epoch        int16
	LastSequence int32
	MaxTimestamp int64
	OpenSince    Offset // where its ongoing transaction begins, or -1
}

// Producers gives the producers that each of some partitions remembers, by id.
func (ix *Index) Producers(partitions []Partition) map[Partition][]ProducerState {
	found := make(map[Partition][]ProducerState, len(partitions))
	for _, p := range partitions {
		found[p] = nil
	}
	ix.mu.RLock()
	for key, p := range ix.state.producers.rows {
		if others, wanted := found[key.Partition]; wanted {
			state := ProducerState{ID: key.ID, Epoch: p.Epoch, LastSequence: -1, MaxTimestamp: -1, OpenSince: -1}
			if log := ix.state.partitions.get(key.Partition); log.openIndex(key.ID) >= 0 {
				state.OpenSince = log.Open[log.openIndex(key.ID)].First
			}
			if n := len(p.Recent); n > 0 {
				state.LastSequence, state.MaxTimestamp = (p.nextSequence()-1)&math.MaxInt32, p.Recent[n-1].MaxTimestamp
			}
			found[key.Partition] = append(others, state)
		}
	}
	ix.mu.RUnlock()
	for _, states := range found {
		slices.SortFunc(states, func(a, b ProducerState) int { return cmp.Compare(a.ID, b.ID) })
	}
	return found
}

// SentTimestamp gives the max timestamp of the batch that a producer wrote at an
// offset, if that is among its latest.
func (ix *Index) SentTimestamp(p Partition, producerID int64, offset Offset) (timestamp int64, known bool) {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	if row := ix.state.producers.get(producerKey{p, producerID}); row != nil {
		for _, sent := range row.Recent {
			if sent.Offset == offset {
				return sent.MaxTimestamp, true
			}
		}
	}
	return 0, false
}
