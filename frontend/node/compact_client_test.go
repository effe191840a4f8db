package node_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
)

// keyedLog is the model of a compacted partition: all that was ever written to it.
type keyedLog struct {
	partition
	entries    []keyedEntry // ascending
	start, end int64
	// tombstoneLife is the topic's delete.retention.ms.
	tombstoneLife time.Duration
	latest        map[string]int64 // each key's last committed record
}

type keyedEntry struct {
	batch.Record
	codec   batch.Codec
	outcome *outcome
}

type outcome int

const (
	undecided outcome = iota
	committed
	aborted
)

// createCompacted makes a topic that is compacted whenever it can be, unless
// the settings say otherwise.
func (f *frontend) createCompacted(name string, count int32, tombstoneLife time.Duration, settings ...string) (logs []*keyedLog) {
	f.t.Helper()
	base := []string{"cleanup.policy", "compact", "min.cleanable.dirty.ratio", "0", "delete.retention.ms", inMillis(tombstoneLife)}
	for _, p := range f.createTopic(name, count, append(base, settings...)...) {
		logs = append(logs, &keyedLog{partition: p, tombstoneLife: tombstoneLife, latest: map[string]int64{}})
	}
	return logs
}

func inMillis(d time.Duration) string { return fmt.Sprint(d.Milliseconds()) }

func (f *frontend) setSetting(topic, name, value string) {
	f.t.Helper()
	change := index.SettingChange{Op: index.SetValue, Name: name, Value: value}
	results, err := f.AlterTopics(f.t.Context(), []broker.Alteration{{Topic: topic, Changes: []index.SettingChange{change}}}, false)
	must(f.t, err)
	must(f.t, results[0].Err)
}

func (c *cluster) keyed(key string, size int) batch.Record {
	r := c.record(size)
	r.Key = []byte(key)
	return r
}

func tombstone(key string) batch.Record {
	return batch.Record{Timestamp: time.Now().UnixMilli(), Key: []byte(key)}
}

// put writes a batch with a small record for each key.
func (f *frontend) put(l *keyedLog, keys ...string) {
	f.t.Helper()
	var records []batch.Record
	for _, key := range keys {
		records = append(records, f.keyed(key, small))
	}
	f.appendTo(l, nil, batch.None, records...)
}

// appendTo writes a batch, in a transaction unless that is nil.
func (f *frontend) appendTo(l *keyedLog, in *keyedTransaction, codec batch.Codec, records ...batch.Record) {
	f.t.Helper()
	options, result := batch.BuildOptions{Codec: codec}, new(committed)
	if in != nil {
		options.Idempotent, options.Transactional, options.BaseSequence = true, true, in.sequences[l]
		options.ProducerID, options.ProducerEpoch, result = in.Producer.ID, in.Producer.Epoch, in.outcome
		in.sequences[l] += int32(len(records))
	}
	appended, err := f.Produce(f.t.Context(), []broker.Records{{Partition: l.partition, Batch: batch.Build(records, options), Enlists: true}}).Wait()
	must(f.t, err)
	must(f.t, appended[0].Err)
	l.note(appended[0], codec, result, records)
}

func (l *keyedLog) note(at broker.Appended, codec batch.Codec, result *outcome, records []batch.Record) {
	for i, r := range records {
		if r.Offset = at.Offset + int64(i); at.AppendTime != 0 {
			r.Timestamp = at.AppendTime
		}
		l.entries, l.end = append(l.entries, keyedEntry{r, codec, result}), r.Offset+1
	}
	l.settle(l.entries[len(l.entries)-len(records):])
}

func (l *keyedLog) settle(entries []keyedEntry) {
	for _, e := range entries {
		if *e.outcome == committed && e.Key != nil {
			l.latest[string(e.Key)] = max(l.latest[string(e.Key)], e.Offset)
		}
	}
}

func (l *keyedLog) from(offset int64) []keyedEntry {
	i, _ := slices.BinarySearchFunc(l.entries, offset, func(e keyedEntry, offset int64) int { return int(e.Offset - offset) })
	return l.entries[i:]
}

// isLatest reports whether an entry is one that compaction keeps, tombstones aside.
func (l *keyedLog) isLatest(e keyedEntry) bool {
	return *e.outcome == committed && (e.Key == nil || l.latest[string(e.Key)] == e.Offset)
}

// keyedTransaction is a transactional producer, and its present transaction.
type keyedTransaction struct {
	broker.Transactor
	outcome   *outcome
	sequences map[*keyedLog]int32
}

func (f *frontend) beginKeyed(id string) *keyedTransaction {
	f.t.Helper()
	grant, err := f.InitTransactions(f.t.Context(), broker.Transactor{ID: id, Producer: index.NoProducer}, broker.MaxTransactionTimeout)
	must(f.t, errors.Join(err, grant.Err))
	return &keyedTransaction{broker.Transactor{ID: id, Producer: grant.Producer}, new(outcome), map[*keyedLog]int32{}}
}

// decide ends a transaction that has written something; the next begins.
func (f *frontend) decide(t *keyedTransaction, result outcome) {
	f.t.Helper()
	if len(t.sequences) == 0 {
		return
	}
	grant, err := f.EndTransaction(f.t.Context(), t.Transactor, result == committed, true)
	must(f.t, errors.Join(err, grant.Err))
	*t.outcome = result
	for l := range t.sequences {
		l.end++
		l.settle(l.entries)
	}
	t.Producer, t.outcome, t.sequences = grant.Producer, new(outcome), map[*keyedLog]int32{}
}

// keyedReader reads a partition as a Kafka consumer does, and holds each answer to
// the model: all that it is shown was written, and all that it misses might go.
type keyedReader struct {
	log       *keyedLog
	committed bool
	next      int64
	seen      []int64
	// held says when the value was read that the reader has for a key.
	held map[string]time.Time
}

func (l *keyedLog) reader(committed bool) *keyedReader {
	return &keyedReader{log: l, committed: committed, next: l.start, held: map[string]time.Time{}}
}

// readOn fetches once, and reports whether there is more to read.
func (f *frontend) readOn(r *keyedReader, limit int) bool {
	f.t.Helper()
	if r.next < r.log.start {
		*r = *r.log.reader(r.committed)
	}
	found, err := f.ListOffsets(f.t.Context(), []broker.OffsetQuery{{Partition: r.log.partition, Time: broker.Latest, Committed: r.committed}})
	must(f.t, err)
	before, end := r.next, found[0].Offset
	if before >= end {
		return false
	}
	request := from(before, limit, r.log.partition)
	// A tiny cold pool can be full of what other readers have left unread.
	request.Committed, request.MaxWait = r.committed, 10*time.Second
	fetched := f.fetch(request)
	defer broker.Release(fetched)
	f.takeKeyed(r, fetched[0])
	if equal(f.t, "the end", fetched[0].HighWatermark, r.log.end); r.next == before {
		f.t.Fatalf("%v: a reader is stuck at %d, before %d", r.log.partition, before, end)
	}
	return r.next < end
}

func (f *frontend) takeKeyed(r *keyedReader, answer broker.Fetched) {
	f.t.Helper()
	must(f.t, answer.Err)
	aborts, aborting := slices.Clone(answer.Aborts), map[int64]bool{}
	for rest, isFirst := answer.Batches, true; len(rest) > 0; isFirst = false {
		b, after, err := batch.Next(rest)
		must(f.t, errors.Join(err, b.Verify()))
		next, last := b.BaseOffset()+int64(b.Span()), int64(-1)
		if b.BaseOffset() > r.next || next <= r.next || !isFirst && b.BaseOffset() != r.next {
			f.t.Fatalf("%v: got the batch [%d, %d) at offset %d", r.log.partition, b.BaseOffset(), next, r.next)
		}
		aborts = slices.DeleteFunc(aborts, func(a index.Abort) bool {
			aborting[a.ProducerID] = aborting[a.ProducerID] || int64(a.First) < next
			return int64(a.First) < next
		})
		for record, err := range b.Records() {
			must(f.t, err)
			if last = record.Offset; b.Control() && record.Key[3] == 0 {
				delete(aborting, b.ProducerID())
			}
			if !b.Control() && record.Offset >= r.next && (!b.Transactional() || !aborting[b.ProducerID()]) {
				must(f.t, errors.Join(r.passTo(record.Offset), r.see(record, b.Codec())))
			}
		}
		if last >= next {
			f.t.Fatalf("%v: a batch ends at %d, before its last record at %d", r.log.partition, next, last)
		}
		must(f.t, r.passTo(next))
		rest = after
	}
}

// passTo moves over offsets that showed no record.
func (r *keyedReader) passTo(next int64) error {
	for _, e := range r.log.from(r.next) {
		if e.Offset >= next {
			break
		}
		readAt, isHeld := r.held[string(e.Key)]
		switch {
		case *e.outcome != undecided && !r.log.isLatest(e):
		case *e.outcome == undecided || e.Value != nil || e.Key == nil:
			return fmt.Errorf("%v: offset %d, with the key %q, is lost", r.log.partition, e.Offset, e.Key)
		case isHeld && time.Since(readAt) < r.log.tombstoneLife-time.Second: // an answer may be that long on its way
			return fmt.Errorf("%v: the key %q, read %s ago, outlives its tombstone at %d", r.log.partition, e.Key, time.Since(readAt), e.Offset)
		}
	}
	r.next = next
	return nil
}

func (r *keyedReader) see(got batch.Record, codec batch.Codec) error {
	entries := r.log.from(got.Offset)
	if len(entries) == 0 || spellRecord(got) != spellRecord(entries[0].Record) || codec != entries[0].codec {
		return fmt.Errorf("%v: %s in %s was not written", r.log.partition, spellRecord(got), codec)
	}
	if r.committed && *entries[0].outcome != committed {
		return fmt.Errorf("%v: %s is not committed", r.log.partition, spellRecord(got))
	}
	if delete(r.held, string(got.Key)); got.Value != nil && *entries[0].outcome == committed {
		r.held[string(got.Key)] = time.Now()
	}
	r.seen, r.next = append(r.seen, got.Offset), got.Offset+1
	return nil
}

// spellRecord tells null from empty.
func spellRecord(r batch.Record) string {
	s := fmt.Sprintf("%d at %d: %t %q = %t %q", r.Offset, r.Timestamp, r.Key == nil, r.Key, r.Value == nil, r.Value)
	for _, h := range r.Headers {
		s += fmt.Sprintf(", %q: %t %q", h.Key, h.Value == nil, h.Value)
	}
	return s
}

// stored reads all of a partition, uncommitted records too, and gives their offsets.
func (f *frontend) stored(l *keyedLog) []int64 {
	f.t.Helper()
	r := l.reader(false)
	for more := true; more; {
		more = f.readOn(r, math.MaxInt32)
	}
	return r.seen
}

func (f *frontend) holds(l *keyedLog, offsets ...int64) {
	f.t.Helper()
	equal(f.t, fmt.Sprint("the offsets of ", l.partition), fmt.Sprint(f.stored(l)), fmt.Sprint(offsets))
}

// holdsLatest checks that a partition has just the last record of each key, and
// tombstones only if they are wanted.
func (f *frontend) holdsLatest(l *keyedLog, tombstones bool) {
	f.t.Helper()
	f.holds(l, slices.DeleteFunc(slices.Sorted(maps.Values(l.latest)), func(offset int64) bool {
		return offset < l.start || !tombstones && l.from(offset)[0].Value == nil
	})...)
}
