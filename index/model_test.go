package index

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"varve/storage/journal"
	"varve/storage/segment"
)

// model is the state in the simplest form, a list of batches for each partition.
// It draws commands and predicts their results.
type model struct {
	*fixture
	rng *rand.Rand

	topics       map[string]Topic
	lastTopic    TopicID
	logs         map[Partition]*modelLog
	born         map[segment.ID]journal.Position // of the segments that are listed
	adopted      map[segment.ID]bool
	groups       map[Name]*modelGroup
	writers      map[Name]*modelWriter
	lastProducer int64
	planned      []*Swap
	archives     uint64 // the last number given out
	spent        uint64 // the last archive number swapped in or condemned

	entry     *journal.Decision // being drawn
	inlineEnd int64
}

type modelLog struct {
	start, next Offset
	batches     []Extent // one each, those with an offset at or after start
	sent        map[int64][]modelSent
	open        map[int64]Offset // where each ongoing transaction begins
	aborts      []Abort          // with no Stable
}

func newModelLog() *modelLog {
	return &modelLog{sent: map[int64][]modelSent{}, open: map[int64]Offset{}}
}

type modelSent struct {
	Batch
	offset Offset
	time   int64
}

func newModel(t testing.TB, seed uint64) *model {
	return &model{
		fixture: newFixture(t), rng: rand.New(rand.NewPCG(seed, 0)),
		topics: map[string]Topic{}, logs: map[Partition]*modelLog{},
		born: map[segment.ID]journal.Position{}, adopted: map[segment.ID]bool{}, groups: map[Name]*modelGroup{},
		writers: map[Name]*modelWriter{}, lastProducer: 100,
	}
}

// step applies one random entry, checks its results and gives it with its digest.
func (m *model) step() (*journal.Decision, uint32) {
	if m.rng.IntN(12) == 0 {
		m.archives++
		m.planned = append(m.planned, m.planSwap(m.archives, 1+m.rng.IntN(3), m.someSegments(3)...))
	}
	m.entry, m.inlineEnd = m.nextEntry(), 80
	var want []any
	for range 1 + m.rng.IntN(3) {
		command, result := m.draw()
		m.entry.Commands, want = append(m.entry.Commands, command), append(want, result)
	}
	got, digest, err := m.Apply(m.entry)
	must(m.t, err)
	for i := range want {
		if want[i] != nil && !reflect.DeepEqual(got[i], want[i]) {
			m.t.Fatalf("entry %d, tag %d: got %+v, want %+v", m.position, m.entry.Commands[i].Payload[0], got[i], want[i])
		}
	}
	return m.entry, digest
}

func (m *model) draw() (journal.Decided, any) {
	switch roll := m.rng.IntN(200); {
	case roll < 4 || len(m.topics) == 0:
		return m.drawCreate()
	case roll < 5:
		return m.drawDelete()
	case roll < 9:
		return m.drawTrim()
	case roll < 17 && len(m.planned) > 0:
		return m.drawSwap()
	case roll < 22:
		return m.drawAdopt()
	case roll < 26:
		return m.drawCondemn()
	case roll < 32:
		return m.drawForget()
	case roll < 34:
		return m.drawExpiry()
	case roll < 36:
		return m.drawGrowth()
	case roll < 39:
		return m.drawUnpredicted(), nil
	case roll < 66:
		return m.drawAboutGroup()
	case roll < 110:
		return m.drawAboutTransaction()
	}
	return m.drawCommit()
}

// somePartition may belong to a deleted topic, or lie past a topic's last.
func (m *model) somePartition() (Partition, *modelLog, Refusal) {
	p := Partition{m.lastTopic - TopicID(m.rng.IntN(min(3, int(m.lastTopic)))), m.rng.Int32N(3)}
	if log := m.logs[p]; log != nil {
		return p, log, 0
	}
	if m.logs[Partition{p.Topic, 0}] == nil {
		return p, nil, ErrUnknownTopic
	}
	return p, nil, ErrUnknownPartition
}

func (m *model) someSegments(oneIn int) []segment.ID {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(m.born), segment.ID.Compare), func(segment.ID) bool { return m.rng.IntN(oneIn) > 0 })
}

func (m *model) alive() map[segment.ID]bool {
	alive := map[segment.ID]bool{}
	for _, log := range m.logs {
		for _, b := range log.batches {
			alive[b.Segment] = true
		}
	}
	return alive
}

func (m *model) drawCreate() (journal.Decided, any) {
	topic := Topic{Name: fmt.Sprint(m.rng.IntN(2)), Partitions: 1 + m.rng.Int32N(3), UUID: [16]byte{byte(m.lastTopic)}}
	command := by(self, &CreateTopic{topic})
	if _, exists := m.topics[topic.Name]; exists {
		return command, &Outcome{ErrTopicExists}
	}
	m.lastTopic++
	topic.ID = m.lastTopic
	m.topics[topic.Name] = topic
	for number := range topic.Partitions {
		m.logs[topic.Partition(number)] = newModelLog()
	}
	return command, &Outcome{}
}

func (m *model) drawDelete() (journal.Decided, any) {
	p, _, refusal := m.somePartition()
	if refusal != ErrUnknownTopic {
		refusal = 0
	}
	maps.DeleteFunc(m.topics, func(_ string, t Topic) bool { return t.ID == p.Topic })
	maps.DeleteFunc(m.logs, func(other Partition, _ *modelLog) bool { return other.Topic == p.Topic })
	for _, g := range m.groups {
		maps.DeleteFunc(g.offsets, func(other Partition, _ StoredOffset) bool { return other.Topic == p.Topic })
	}
	return by(self, &DeleteTopic{p.Topic}), &Outcome{refusal}
}

func (m *model) drawGrowth() (journal.Decided, any) {
	p, _, refusal := m.somePartition()
	switch refusal {
	case 0:
		refusal = ErrNoNewPartitions
	case ErrUnknownPartition:
		refusal = 0
		for q := p; m.logs[q] == nil; q.Number-- {
			m.logs[q] = newModelLog()
		}
	}
	return by(self, &GrowTopic{ID: p.Topic, Total: p.Number + 1}), &Outcome{refusal}
}

// drawUnpredicted gives a command about settings. It must leave the logs alone,
// and replay to the same result.
func (m *model) drawUnpredicted() journal.Decided {
	p, _, _ := m.somePartition()
	return by(self, &AlterSettings{ID: p.Topic, Changes: []SettingChange{{Op: SetValue, Name: "retention.ms", Value: fmt.Sprint(m.rng.IntN(3))}}})
}

func (m *model) drawTrim() (journal.Decided, any) {
	p, log, refusal := m.somePartition()
	cut, want := Cut{p, 1}, Placement{Refusal: refusal}
	if log != nil {
		cut.Start = []Offset{log.start - 5, log.start + Offset(m.rng.IntN(40)), (log.start + log.next) / 2, log.next + 1}[m.rng.IntN(4)]
		start := cut.Start
		if m.rng.IntN(10) == 0 || cut.Start == ToEnd {
			cut.Start, start = ToEnd, log.next
		}
		if start < 0 || start > log.next {
			want.Refusal = ErrOffsetOutOfRange
		} else {
			log.start = max(log.start, start)
			log.batches = slices.DeleteFunc(log.batches, func(b Extent) bool { return b.Next <= log.start })
			want.Offset = log.start
		}
	}
	return by(self, &Trim{[]Cut{cut}}), &Placements{m.entry.Time, []Placement{want}}
}

func (m *model) drawCommit() (journal.Decided, any) {
	commit, id, first := Commit{}, segment.InlineAt(m.position), m.inlineEnd
	if m.rng.IntN(2) == 0 {
		m.uploads++
		commit.Number, commit.Start, id, first = m.uploads, 30, uploaded(self, m.uploads), 30
	}
	want, at := &Placements{Time: m.entry.Time}, first
	for range 1 + m.rng.IntN(6) {
		p, log, refusal := m.somePartition()
		b := Batch{Partition: p, Size: 61 + m.rng.Int32N(400_000), Span: 1 + m.rng.Int32N(9), MaxTimestamp: m.rng.Int64N(1000), ProducerID: -1}
		placed := Placement{Refusal: refusal}
		if w := m.writers[m.someID()]; log != nil && w != nil && m.rng.IntN(3) == 0 {
			placed = m.sendInTransaction(w, log, &b, Extent{Segment: id, Start: at})
		} else if log != nil {
			placed = m.send(log, &b, Extent{Segment: id, Start: at})
		}
		commit.Batches, want.Each, at = append(commit.Batches, b), append(want.Each, placed), at+int64(b.Size)
	}
	m.born[id] = m.position
	command := by(self, &commit)
	if commit.Number == 0 {
		command.InlineStart, command.InlineSize, m.inlineEnd = first, at-first, at
	}
	return command, want
}

// send may make a batch idempotent, rightly or wrongly, and predicts its fate.
func (m *model) send(log *modelLog, b *Batch, place Extent) Placement {
	if m.rng.IntN(2) == 0 {
		b.ProducerID, b.BaseSequence = m.rng.Int64N(2), m.rng.Int32N(3)
		sent := log.sent[b.ProducerID]
		if n := len(sent); n > 0 {
			last := sent[n-1]
			b.ProducerEpoch, b.BaseSequence = last.ProducerEpoch, last.BaseSequence+last.Span
			switch m.rng.IntN(12) {
			case 0, 1:
				back := 1 + m.rng.IntN(min(n, 7))
				if *b = sent[n-back].Batch; back > 5 {
					return Placement{Refusal: ErrOutOfOrderSequence}
				}
				return Placement{Offset: sent[n-back].offset}
			case 2:
				b.BaseSequence++
				return Placement{Refusal: ErrOutOfOrderSequence}
			case 3:
				b.ProducerEpoch--
				return Placement{Refusal: ErrStaleProducerEpoch}
			case 4:
				b.ProducerEpoch++
				return Placement{Refusal: ErrOutOfOrderSequence}
			case 5:
				b.ProducerEpoch, b.BaseSequence, sent = b.ProducerEpoch+1, 0, nil
			}
		}
		log.sent[b.ProducerID] = append(sent, modelSent{*b, log.next, m.entry.Time})
	}
	return log.append(*b, place)
}

func (l *modelLog) append(b Batch, place Extent) Placement {
	place.Base, place.Next, place.Size, place.MaxTimestamp = l.next, l.next+Offset(b.Span), int64(b.Size), b.MaxTimestamp
	l.batches, l.next = append(l.batches, place), place.Next
	return Placement{Offset: place.Base}
}

func (m *model) drawSwap() (journal.Decided, any) {
	swap := m.planned[0]
	m.planned = m.planned[1:]
	number := swap.Outputs[0].Number
	unspent := number > m.spent
	if unspent {
		m.spent, m.born[archived(number)] = number, swap.Planned
	}
	want := &Placements{m.entry.Time, make([]Placement, len(swap.Runs))}
	for i, run := range swap.Runs {
		log := m.logs[run.Partition]
		switch {
		case log == nil:
			want.Each[i].Refusal = ErrUnknownTopic
		case !unspent || !log.move(run.Extents, swap.Inputs):
			want.Each[i].Refusal = ErrStaleSegment
		}
	}
	return by(self, swap), want
}

// move puts the batches that remain of a run in their new places, if all are
// still in the inputs.
func (l *modelLog) move(to []Extent, inputs []segment.ID) (moved bool) {
	after := slices.Clone(l.batches)
	for _, e := range to {
		end := e.End()
		for i := len(after) - 1; i >= 0; i-- {
			if b := &after[i]; b.Base >= e.Base && b.Next <= e.Next {
				if !slices.Contains(inputs, b.Segment) && !b.isMarker() {
					return false
				}
				b.Segment, b.Start, end, moved = e.Segment, end-b.Size, end-b.Size, true
			}
		}
	}
	l.batches = after
	return moved
}

func (m *model) drawAdopt() (journal.Decided, any) {
	ids, alive, want := m.someSegments(8), m.alive(), new(Count)
	for _, id := range ids {
		if id.Kind == segment.Uploaded && alive[id] && !m.adopted[id] {
			m.adopted[id] = true
			want.N++
		}
	}
	return by(self, &Adopt{ids}), want
}

func (m *model) drawCondemn() (journal.Decided, any) {
	// Listed segments and a member's next upload are spared.
	ids, want := append(m.someSegments(8), uploaded(self, m.uploads+1)), new(Count)
	for _, id := range []segment.ID{uploaded(retired, 1+m.rng.Uint64N(9)), archived(max(m.archives, 1))} {
		if _, listed := m.born[id]; !listed {
			m.born[id] = m.position
			want.N++
		}
		ids = append(ids, id)
	}
	m.spent = max(m.spent, m.archives, 1)
	return by(self, &Condemn{ids}), want
}

func (m *model) drawForget() (journal.Decided, any) {
	ids, alive, want := m.someSegments(2), m.alive(), new(Count)
	for _, id := range ids {
		if !alive[id] && m.born[id] != m.position {
			delete(m.born, id)
			want.N++
		}
	}
	return by(self, &Forget{ids}), want
}

func (m *model) drawExpiry() (journal.Decided, any) {
	before, want := m.entry.Time-m.rng.Int64N(10_000), new(Count)
	for _, log := range m.logs {
		for id, sent := range log.sent {
			if sent[len(sent)-1].time < before {
				delete(log.sent, id)
				want.N++
			}
		}
	}
	return by(self, &ExpireProducers{before}), want
}

// compare looks every batch up by offset, and some by time.
func (m *model) compare() {
	m.compareGroups()
	m.compareTransactions()
	equal(m.t, "topics", len(m.Topics()), len(m.topics))
	equal(m.t, "segments", m.Usage().Segments, int64(len(m.born)))
	for p, log := range m.logs {
		bounds, err := m.Bounds(p)
		must(m.t, err)
		equal(m.t, "bounds", [2]Offset{bounds.Start, bounds.Next}, [2]Offset{log.start, log.next})
		var end int64
		for _, b := range slices.Backward(log.batches) {
			location, err := m.Locate(nil, p, b.Next-1, 0, false)
			found := location.Extents
			must(m.t, err)
			e := found[0]
			if e.Next == b.Next {
				end = e.End()
			}
			end -= b.Size
			if e.Segment != b.Segment || end != b.Start || e.Base > b.Base || e.MaxTimestamp < b.MaxTimestamp {
				m.t.Fatalf("%v: batch %+v was located in %+v", p, b, e)
			}
		}
		time := 900 + m.rng.Int64N(100)
		if i := slices.IndexFunc(log.batches, func(b Extent) bool { return b.MaxTimestamp >= time }); i >= 0 {
			e, err := m.FindTime(p, log.start, time)
			// Only an extent that is partly trimmed may be a false lead.
			if b := log.batches[i]; err != nil || e.Size == 0 || e.Base > b.Base || e.Next < b.Next && e.Base >= log.start {
				m.t.Fatalf("%v: time %d is first in %+v, but found %+v, %v", p, time, b, e, err)
			}
		}
	}
}

func TestApplyAgreesWithAModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed)
			for i := range 500 {
				if m.step(); m.rng.IntN(20) == 0 {
					must(t, m.save())
				}
				if i%10 == 0 {
					m.checkConsistent()
					m.compare()
				}
			}
		})
	}
}

func TestReplayFromAnyCheckpointGivesTheSameState(t *testing.T) {
	const length = 400
	m := newModel(t, 99)
	var entries []*journal.Decision
	var digests []uint32
	checkpoints := map[int][]byte{}
	for i := range length {
		var finish func()
		if i%25 == 0 {
			// A checkpoint is written out while applying goes on.
			write := m.Snapshot(nil)
			finish = func() {
				var out bytes.Buffer
				must(t, m.save())
				must(t, write(t.Context(), &out))
				checkpoints[i] = out.Bytes()
			}
		}
		entry, digest := m.step()
		if entries, digests = append(entries, entry), append(digests, digest); finish != nil {
			finish()
		}
	}
	want := m.snapshot()

	for from, checkpoint := range checkpoints {
		f := newFixture(t)
		if from > 0 {
			_, err := f.Restore(bytes.NewReader(checkpoint))
			must(t, err)
		}
		for i := from; i < length; i++ {
			_, digest, err := f.Apply(entries[i])
			must(t, err)
			equal(t, fmt.Sprintf("digest of entry %d, from %d", i, from), digest, digests[i])
			if from > 0 && i%(from/25) == 0 {
				must(t, f.save())
			}
		}
		f.checkConsistent()
		if !bytes.Equal(f.snapshot(), want) {
			t.Fatalf("replaying from entry %d gave another snapshot", from)
		}
	}
}
