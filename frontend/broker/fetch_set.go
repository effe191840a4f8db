package broker

import (
	"slices"

	"varve/index"
	"varve/protocol/buffer"
	"varve/tiering"
)

const (
	// Partitions that exist bound a set by their number. Any others are charged
	// their name and failedEntryBytes, and may come to maxFailedBytes.
	maxFailedBytes   = 4 << 20
	failedEntryBytes = 256
)

// fetchSet is the partitions that a connection reads, kept from one fetch to the
// next. One that is not in the queue is read to its end, is watched, and has had
// its bounds reported: it costs nothing until it changes.
type fetchSet struct {
	watcher  *index.Watcher
	consumer *tiering.Consumer

	byRef       map[PartitionRef]*entry
	byPartition map[index.Partition]*entry
	queue       []*entry // those that may have news, in the order of service
	// resumable is false if the set no longer holds all that the client asked for.
	resumable bool
	kept      int64             // counted in the broker's keptBytes
	changed   []index.Partition // scratch
}

// entry is one partition of a set.
type entry struct {
	FetchPartition
	partition index.Partition // valid while byPartition leads here
	topic     string          // its name
	queued    bool
	named     bool // by the full fetch that is being entered
	// owed is set if the last fetch left it out or short for the sake of others.
	owed bool
	// What the client was last told.
	logStart, highWatermark, stable int64

	// The fetch in progress.
	answer    Fetched
	next, end index.Offset // how far it has read, and may
	loading   bool
}

func (b *Broker) newFetchSet() *fetchSet {
	watcher := b.index.NewWatcher()
	return &fetchSet{
		watcher: watcher, consumer: b.tiers.NewConsumer(watcher),
		byRef: map[PartitionRef]*entry{}, byPartition: map[index.Partition]*entry{},
	}
}

func (s *fetchSet) close() { s.watcher.Close() }

// replace makes the set hold just the given partitions, and gives their entries
// in order. They are served in that order too, after those that are owed.
func (s *fetchSet) replace(wanted []FetchPartition) []*entry {
	s.filterQueue(func(e *entry) bool { return e.owed })
	named := make([]*entry, 0, len(wanted))
	for _, w := range wanted {
		if e := s.put(w); !e.named {
			e.named, named = true, append(named, e)
		}
	}
	for _, e := range s.byRef {
		if !e.named {
			s.remove(e)
		}
		e.named = false
	}
	s.filterQueue(s.holds)
	s.resumable = true
	return named
}

// amend adds or moves some partitions, and then removes others.
func (s *fetchSet) amend(wanted []FetchPartition, forget []PartitionRef) {
	for _, w := range wanted {
		s.put(w)
	}
	for _, ref := range forget {
		if e := s.byRef[ref]; e != nil {
			s.remove(e)
		}
	}
	if len(forget) > 0 {
		s.filterQueue(s.holds)
	}
}

func (s *fetchSet) put(wanted FetchPartition) *entry {
	e := s.byRef[wanted.Partition]
	if e == nil {
		e = &entry{logStart: -1, highWatermark: -1}
		s.byRef[wanted.Partition] = e
	}
	e.FetchPartition = wanted
	s.enqueue(e)
	return e
}

func (s *fetchSet) holds(e *entry) bool { return s.byRef[e.Partition] == e }

// remove leaves the entry in the queue, for the caller to filter out.
func (s *fetchSet) remove(e *entry) {
	delete(s.byRef, e.Partition)
	s.unbind(e)
}

// bind ties an entry to the partition that its name now stands for.
func (s *fetchSet) bind(e *entry, p index.Partition) {
	if e.partition != p {
		s.unbind(e)
	}
	e.partition, s.byPartition[p] = p, e
}

func (s *fetchSet) unbind(e *entry) {
	if s.byPartition[e.partition] == e {
		delete(s.byPartition, e.partition)
		s.consumer.Forget(e.partition)
	}
}

func (s *fetchSet) enqueue(e *entry) {
	if !e.queued {
		e.queued, s.queue = true, append(s.queue, e)
	}
}

func (s *fetchSet) filterQueue(keep func(*entry) bool) {
	s.queue = slices.DeleteFunc(s.queue, func(e *entry) bool {
		e.queued = keep(e)
		return !e.queued
	})
}

// eachChanged visits the entries whose partitions changed since the last call.
func (s *fetchSet) eachChanged(visit func(*entry)) {
	s.changed = s.watcher.Changed(s.changed[:0])
	for _, p := range s.changed {
		if e := s.byPartition[p]; e != nil {
			visit(e)
		}
	}
}

// news gives the entries whose answers tell the client something.
func (s *fetchSet) news() (entries []*entry) {
	for _, e := range s.queue {
		if a := &e.answer; a.Err != nil || len(a.Batches) > 0 || a.LogStart != e.logStart || a.HighWatermark != e.highWatermark || a.Stable != e.stable {
			entries = append(entries, e)
		}
	}
	return entries
}

// settle follows an answer, which has taken the entries' batches. An entry that
// was served stays queued, since the client may ask for the same again, but
// goes behind those that are owed.
func (s *fetchSet) settle() {
	var behind []*entry
	failedBytes := 0
	s.filterQueue(func(e *entry) bool {
		answer := e.answer
		e.logStart, e.highWatermark, e.stable, e.answer = answer.LogStart, answer.HighWatermark, answer.Stable, Fetched{}
		if answer.Err != nil {
			failedBytes += failedEntryBytes + len(e.Partition.Topic.Name)
		}
		if !e.owed && (answer.Err != nil || e.Offset < int64(e.end)) {
			behind = append(behind, e)
		}
		return e.owed
	})
	for _, e := range behind {
		s.enqueue(e)
	}
	if failedBytes > maxFailedBytes {
		s.replace(nil)
		s.resumable = false
	}
}

// discard drops answers that will not be given.
func (s *fetchSet) discard() {
	for _, e := range s.queue {
		buffer.Put(e.answer.Batches)
		e.answer = Fetched{}
	}
}
