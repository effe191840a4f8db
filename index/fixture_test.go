package index

import (
	"bytes"
	"slices"
	"testing"

	"go.uber.org/zap"

	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/segment"
)

// The incarnation that proposes unless a test says otherwise, and a retired one.
const (
	self    journal.Incarnation = 2
	retired journal.Incarnation = 1
)

// fixture is an index and the entries that it is fed, a second apart.
type fixture struct {
	*Index
	t        testing.TB
	position journal.Position
	members  []journal.Incarnation
	uploads  uint64
}

func newFixture(t testing.TB) *fixture {
	ix, _ := open(t, t.TempDir())
	t.Cleanup(func() { must(t, ix.Close(nil)) })
	return &fixture{Index: ix, t: t, members: []journal.Incarnation{self}}
}

func open(t testing.TB, dir string) (*Index, []byte) {
	ix, head, err := Open(dir, zap.NewNop())
	must(t, err)
	return ix, head
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func timeOf(p journal.Position) int64 { return 1_800_000_000_000 + 1000*int64(p) }

func (f *fixture) nextEntry(commands ...journal.Decided) *journal.Decision {
	f.position++
	return &journal.Decision{Position: f.position, Time: timeOf(f.position), Members: f.members, Commands: commands}
}

func (f *fixture) enter(commands ...journal.Decided) []any {
	results, _, err := f.Apply(f.nextEntry(commands...))
	must(f.t, err)
	return results
}

func by[R codec.Value](proposer journal.Incarnation, command Command[R]) journal.Decided {
	return journal.Decided{Proposer: proposer, Payload: Encode(command)}
}

// do applies a command as an entry of its own.
func do[R codec.Value](f *fixture, command Command[R]) R {
	return f.enter(by(self, command))[0].(R)
}

func (f *fixture) createTopic(name string, partitions int32) *Topic {
	topic := Topic{Name: name, Partitions: partitions}
	copy(topic.UUID[:], name)
	must(f.t, do(f, &CreateTopic{topic}).Refusal.Err())
	return f.Topic(name)
}

// plain is a batch of ten records from a producer that is not idempotent.
func plain(p Partition) Batch { return Batch{Partition: p, Size: 100, Span: 10, ProducerID: -1} }

func uploaded(owner journal.Incarnation, number uint64) segment.ID {
	return segment.ID{Kind: segment.Uploaded, Owner: owner, Number: number}
}

func archived(number uint64) segment.ID {
	return segment.ID{Kind: segment.Archive, Owner: self, Number: number}
}

// commit commits the next uploaded segment.
func (f *fixture) commit(batches ...Batch) (segment.ID, []Placement) {
	f.uploads++
	return uploaded(self, f.uploads), do(f, &Commit{Number: f.uploads, Batches: batches}).Each
}

// planSwap lays out what is alive in some segments in one archive, joining up to
// width extents into each new one.
func (f *fixture) planSwap(number uint64, width int, inputs ...segment.ID) *Swap {
	slices.SortFunc(inputs, segment.ID.Compare)
	runs, err := f.RunsIn(inputs)
	must(f.t, err)
	output := Output{Number: number, Level: Settled}
	for i, run := range runs {
		var merged []Extent
		for j, e := range run.Extents {
			e.Segment, e.Start = archived(number), output.Size
			if output.Size += e.Size; j%width == 0 || !merged[len(merged)-1].Absorb(e) {
				merged = append(merged, e)
			}
		}
		runs[i].Extents = merged
	}
	return &Swap{Planned: f.position, Inputs: inputs, Outputs: []Output{output}, Runs: runs}
}

func (f *fixture) extents(p Partition) []Extent {
	log := f.state.partitions.get(p)
	return slices.Collect(f.state.extentsFrom(p, log, -1))
}

func (f *fixture) row(id segment.ID) Segment {
	f.t.Helper()
	row, err := f.Segment(id)
	if err != nil || row == nil {
		f.t.Fatalf("segment %s has no row: %v", id.Key(), err)
	}
	return *row
}

func (f *fixture) snapshot() []byte {
	var out bytes.Buffer
	must(f.t, f.Snapshot([]byte("head"))(f.t.Context(), &out))
	return out.Bytes()
}

// everyRow gives a table as it would be if it were saved now.
func everyRow[K comparable, V any, PK coded[K], PV coded[V]](t testing.TB, from *table[K, V, PK, PV]) map[K]*V {
	rows := map[K]*V{}
	must(t, from.from.db.each(func(stored, value []byte) (err error) {
		var key K
		if stored[0] == from.tag {
			must(t, codec.Decode(stored[1:], PK(&key)))
			rows[key], err = from.decode(stored, bytes.Clone(value))
		}
		return err
	}))
	for key := range from.unsaved {
		if rows[key] = from.rows[key]; rows[key] == nil {
			delete(rows, key)
		}
	}
	return rows
}

// checkConsistent verifies what holds of every state: extents cover each log,
// directories match pages, and the accounts of segments add up.
func (f *fixture) checkConsistent() {
	f.t.Helper()
	f.mu.RLock()
	defer f.mu.RUnlock()
	t, s := f.t, f.state
	pages, live := everyRow(t, &s.pages), map[segment.ID]int64{}
	for p, log := range s.partitions.rows {
		next, size := log.Start, int64(0)
		for _, summary := range log.pages {
			stored := pages[pageKey{p, summary.base}]
			if stored == nil || stored.summary() != summary || summary.extents > pageCapacity {
				t.Fatalf("%v: the directory has %+v for the page %+v", p, summary, stored)
			}
			delete(pages, pageKey{p, summary.base})
			for _, e := range stored.Extents {
				if e.Next <= next || e.Base > next || e.Base < next && size > 0 {
					t.Fatalf("%v: extent %+v does not continue from offset %d", p, e, next)
				}
				if next, size = e.Next, size+e.Size; !e.isMarker() {
					live[e.Segment] += e.Size
				}
			}
		}
		equal(t, "bounds", log.bounds(), Bounds{log.Start, next, size, log.stable()})
	}
	equal(t, "pages in no directory", len(pages), 0)
	var usage Usage
	for id, row := range everyRow(t, &s.segments) {
		equal(t, "live bytes of "+id.Key(), row.Live, live[id])
		delete(live, id)
		usage.count(id, row, +1)
	}
	equal(t, "segments that extents refer to and that have no row", len(live), 0)
	equal(t, "usage", s.usage, usage)
	f.checkTransactions()
	must(t, s.err())
}
