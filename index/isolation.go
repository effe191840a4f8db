package index

import (
	"slices"
	"sort"

	"varve/storage/codec"
	"varve/storage/segment"
)

// BatchMode is how a batch relates to transactions.
type BatchMode uint8

// The modes.
const (
	Plain     BatchMode = iota
	Enlisted            // in a transaction to which its partition was added before
	Enlisting           // in a transaction that it begins or joins by itself (KIP-890)
)

// openSpan is where a producer's ongoing transaction begins in a partition.
type openSpan struct {
	ProducerID int64
	First      Offset
}

func (o *openSpan) Code(c *codec.Codec) {
	codec.Int(c, &o.ProducerID)
	codec.Int(c, &o.First)
}

// Abort says that a producer's batches from First up to its Marker were aborted.
type Abort struct {
	ProducerID    int64
	First, Marker Offset
	// Stable is the partition's stable offset just after it. No later abort begins
	// below that, which is where a search for a range can stop.
	Stable Offset
}

// Code implements codec.Value.
func (b *Abort) Code(c *codec.Codec) {
	codec.Int(c, &b.ProducerID)
	codec.Int(c, &b.First)
	codec.Delta(c, &b.Marker, b.First)
	codec.Delta(c, &b.Stable, b.First)
}

func (l *partitionLog) openIndex(producerID int64) int {
	return slices.IndexFunc(l.Open, func(o openSpan) bool { return o.ProducerID == producerID })
}

// stable is the offset below which every transaction is decided.
func (l *partitionLog) stable() Offset {
	if len(l.Open) > 0 {
		return max(l.Start, l.Open[0].First)
	}
	return l.Next
}

// checkTransaction says why a new batch does not belong where its mode puts it.
func (s *state) checkTransaction(b Batch, log *partitionLog) Refusal {
	if b.Mode == Plain {
		if log.openIndex(b.ProducerID) >= 0 {
			return ErrTransactionState
		}
		return 0
	}
	name, known := s.transactional[b.ProducerID]
	if !known {
		return ErrUnknownProducer
	}
	t := s.transactions.get(name)
	if !t.isHeldBy(ProducerRef{b.ProducerID, b.ProducerEpoch}) {
		return ErrStaleProducerEpoch
	}
	_, enlisted := slices.BinarySearchFunc(t.Partitions, b.Partition, Partition.Compare)
	return t.admits(b.Seen, enlisted, b.Mode == Enlisting)
}

// enterTransaction notes a checked batch that is about to be appended.
func (a *applier) enterTransaction(b Batch, log *partitionLog) {
	if log.openIndex(b.ProducerID) >= 0 {
		return
	}
	log.Open = append(log.Open, openSpan{b.ProducerID, log.Next})
	name := a.transactional[b.ProducerID]
	t := a.transactions.get(name)
	a.begin(t)
	if i, enlisted := slices.BinarySearchFunc(t.Partitions, b.Partition, Partition.Compare); !enlisted {
		t.Partitions = slices.Insert(t.Partitions, i, b.Partition)
	}
	a.putTransaction(name, t)
}

// mark ends a transaction in one partition. The marker is an extent with no
// stored bytes, until a merge writes it out among its neighbours.
func (a *applier) mark(p Partition, log *partitionLog, by ProducerRef, commit bool) {
	marker := log.Next
	a.appendExtent(p, log, Extent{
		Base: marker, Next: marker + 1, Segment: segment.MarkerOf(by.ID, by.Epoch, commit), Size: segment.MarkerSize,
		MaxTimestamp: a.Time, Committed: a.Time,
	})
	// As in Kafka, a marker in a new epoch fences the old one even for a repeat.
	key := producerKey{p, by.ID}
	if row := a.producers.get(key); row != nil && row.Epoch < by.Epoch {
		a.producers.put(key, &producer{Epoch: by.Epoch, Time: a.Time})
	}
	i := log.openIndex(by.ID)
	if i < 0 {
		return
	}
	first := log.Open[i].First
	if log.Open = slices.Delete(log.Open, i, i+1); !commit {
		abort := Abort{by.ID, first, marker, log.stable()}
		log.aborts = append(log.aborts, abort)
		a.aborts.put(pageKey{p, marker}, &abort)
	}
}

// abortAt is the index of the first abort whose marker is at or after an offset.
func (l *partitionLog) abortAt(offset Offset) int {
	return sort.Search(len(l.aborts), func(i int) bool { return l.aborts[i].Marker >= offset })
}

// abortsIn gives, by marker, the aborted transactions that reach into [from, next).
func (l *partitionLog) abortsIn(from, next Offset) (found []Abort) {
	for _, abort := range l.aborts[l.abortAt(from):] {
		if abort.First < next {
			found = append(found, abort)
		}
		if abort.Stable >= next {
			break
		}
	}
	return found
}

// forgetAborts drops the aborts whose markers, in [from, next), are gone.
func (a *applier) forgetAborts(p Partition, log *partitionLog, from, next Offset) {
	first, end := log.abortAt(from), log.abortAt(next)
	for _, abort := range log.aborts[first:end] {
		a.aborts.put(pageKey{p, abort.Marker}, nil)
	}
	log.aborts = slices.Delete(log.aborts, first, end)
}
