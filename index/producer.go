package index

import (
	"math"
	"slices"

	"varve/storage/codec"
)

// rememberedBatches matches the requests that an idempotent client may have in flight.
const rememberedBatches = 5

type producerKey struct {
	Partition Partition
	ID        int64
}

func (k *producerKey) Code(c *codec.Codec) {
	k.Partition.Code(c)
	codec.Int(c, &k.ID)
}

// producer is what one idempotent producer last wrote to one partition.
type producer struct {
	Epoch  int16
	Time   int64       // of its last batch's entry
	Recent []sentBatch // oldest first
}

func (p *producer) Code(c *codec.Codec) {
	codec.Int(c, &p.Epoch)
	codec.Int(c, &p.Time)
	codec.List(c, &p.Recent)
}

type sentBatch struct {
	BaseSequence, Span int32
	Offset             Offset
	MaxTimestamp       int64
}

func (b *sentBatch) Code(c *codec.Codec) {
	codec.Int(c, &b.BaseSequence)
	codec.Int(c, &b.Span)
	codec.Int(c, &b.Offset)
	codec.Int(c, &b.MaxTimestamp)
}

// nextSequence wraps to zero after the greatest int32, as Kafka's does.
func (p *producer) nextSequence() int32 {
	if len(p.Recent) == 0 {
		return 0
	}
	last := p.Recent[len(p.Recent)-1]
	return (last.BaseSequence + last.Span) & math.MaxInt32
}

// sequence notes an idempotent batch that is to get the given offset, or else
// answers it: with its first offset if it is a repeat, or with a refusal.
func (a *applier) sequence(b Batch, offset Offset) (answer Placement, isNew bool) {
	key := producerKey{b.Partition, b.ProducerID}
	p := a.producers.get(key)
	switch {
	case p == nil:
		// Any sequence is taken, as in Kafka: the state may have expired.
		p = &producer{Epoch: b.ProducerEpoch}
	case b.ProducerEpoch < p.Epoch:
		return Placement{Refusal: ErrStaleProducerEpoch}, false
	case b.ProducerEpoch > p.Epoch:
		if b.BaseSequence != 0 {
			return Placement{Refusal: ErrOutOfOrderSequence}, false
		}
		p = &producer{Epoch: b.ProducerEpoch}
	default:
		for _, sent := range p.Recent {
			if sent.BaseSequence == b.BaseSequence && sent.Span == b.Span {
				return Placement{Offset: sent.Offset}, false
			}
		}
		if b.BaseSequence != p.nextSequence() {
			return Placement{Refusal: ErrOutOfOrderSequence}, false
		}
	}
	if len(p.Recent) >= rememberedBatches {
		p.Recent = slices.Delete(p.Recent, 0, 1)
	}
	p.Time, p.Recent = a.Time, append(p.Recent, sentBatch{b.BaseSequence, b.Span, offset, b.MaxTimestamp})
	a.producers.put(key, p)
	return Placement{}, true
}

// ExpireProducers forgets the sequences of producers that have been silent
// since before a time.
type ExpireProducers struct{ Before int64 }

// Code implements codec.Value.
func (e *ExpireProducers) Code(c *codec.Codec) { codec.Int(c, &e.Before) }

func (*ExpireProducers) tag() tag { return expireProducersTag }

func (e *ExpireProducers) apply(a *applier) *Count {
	var expired Count
	for key, p := range a.producers.rows {
		if p.Time < e.Before {
			a.producers.put(key, nil)
			expired.N++
		}
	}
	return &expired
}

// HasProducersBefore reports whether ExpireProducers would do anything.
func (ix *Index) HasProducersBefore(before int64) bool {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	for _, p := range ix.state.producers.rows {
		if p.Time < before {
			return true
		}
	}
	return false
}
