package index

import (
	"cmp"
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

// sequence notes an idempotent batch that is to be appended to a log, or else
// answers it: with its first offset if it is a repeat, or with a refusal.
func (a *applier) sequence(b Batch, log *partitionLog) (answer Placement, isNew bool) {
	key := producerKey{b.Partition, b.ProducerID}
	p := a.producers.get(key)
	if p != nil && b.ProducerEpoch == p.Epoch {
		for _, sent := range p.Recent {
			if sent.BaseSequence == b.BaseSequence && sent.Span == b.Span {
				return Placement{Offset: sent.Offset}, false
			}
		}
	}
	if refusal := cmp.Or(a.checkTransaction(b, log), p.checkSequence(b), a.roomForProducer(p)); refusal != 0 {
		return Placement{Refusal: refusal}, false
	}
	if b.Mode != Plain {
		a.enterTransaction(b, log)
	}
	if p == nil || p.Epoch != b.ProducerEpoch {
		p = &producer{Epoch: b.ProducerEpoch}
	}
	if len(p.Recent) >= rememberedBatches {
		p.Recent = slices.Delete(p.Recent, 0, 1)
	}
	p.Time, p.Recent = a.Time, append(p.Recent, sentBatch{b.BaseSequence, b.Span, log.Next, b.MaxTimestamp})
	a.producers.put(key, p)
	return Placement{}, true
}

// checkSequence says why a new batch is not the next of its producer, which is
// nil if it has no row.
func (p *producer) checkSequence(b Batch) Refusal {
	var next int32
	switch {
	case p == nil && b.Mode == Plain:
		// Any sequence is taken, as in Kafka: the row may have expired. That of a
		// transactional producer lasts as long as its id.
		return 0
	case p != nil && b.ProducerEpoch < p.Epoch:
		return ErrStaleProducerEpoch
	case p != nil && b.ProducerEpoch == p.Epoch:
		next = p.nextSequence()
	}
	if b.BaseSequence != next {
		return ErrOutOfOrderSequence
	}
	return 0
}

func (s *state) hasExpired(key producerKey, p *producer, before int64) bool {
	_, transactional := s.transactional[key.ID]
	return p.Time < before && !transactional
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
		if a.hasExpired(key, p, e.Before) {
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
	for key, p := range ix.state.producers.rows {
		if ix.state.hasExpired(key, p, before) {
			return true
		}
	}
	return false
}
