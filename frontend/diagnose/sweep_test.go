package diagnose

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"varve/index"
	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
)

// The tests against running frontends are in package node, beside their fixture.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withExtents gives a replica with one partition, and uploads of so many extents, of one offset each.
func withExtents(t *testing.T, uploads, each int) *replica {
	store := objstore.New(memory.New(), objstore.Options{})
	r, err := newReplica(Stores{store, store}, cluster.ID{1}, nil)
	must(t, err)
	t.Cleanup(r.index.discard)
	d := journal.Decision{Position: 1, Members: []journal.Incarnation{1}}
	d.Commands = []journal.Decided{{Proposer: 1, Payload: index.Encode(&index.CreateTopic{Topic: index.Topic{Name: "t", Partitions: 1}})}}
	// A refused batch after each keeps the extents apart.
	kept, refused := index.Batch{Partition: index.Partition{Topic: 1}, Size: 100, Span: 1, ProducerID: -1}, index.Batch{Size: 100, Span: 1}
	for number := range uint64(uploads) {
		commit := index.Commit{Number: number + 1, Batches: slices.Repeat([]index.Batch{kept, refused}, each)}
		d.Commands = append(d.Commands, journal.Decided{Proposer: 1, Payload: index.Encode(&commit)})
	}
	_, _, err = r.index.Apply(&d)
	must(t, err)
	return r
}

// withoutPage gives a snapshot that lacks one of its rows of extents.
func withoutPage(snapshot []byte, page int) []byte {
	field := func() []byte {
		size, n := binary.Uvarint(snapshot)
		whole := snapshot[:n+int(size)]
		snapshot = snapshot[len(whole):]
		return whole
	}
	out, rows := slices.Clone(field()), uint64(0)
	for key := field(); len(key) > 1; key = field() {
		value := field()
		if key[1] == 'x' {
			if page--; page == -1 {
				continue
			}
		}
		out, rows = slices.Concat(out, key, value), rows+1
	}
	count := binary.AppendUvarint(nil, rows)
	return append(append(out, 0, byte(len(count))), count...)
}

func TestOffsetsThatNoExtentHoldsAreNamed(t *testing.T) {
	for page := range 3 {
		r := withExtents(t, 1, 3*64)
		var snapshot bytes.Buffer
		must(t, r.index.Snapshot(nil)(t.Context(), &snapshot))
		_, err := r.index.Restore(bytes.NewReader(withoutPage(snapshot.Bytes(), page)))
		must(t, err)
		report, err := r.report(t.Context())
		must(t, err)
		want := []Span{{"t", 0, index.Offset(64 * page), index.Offset(64*page + 64)}}
		if len(report.Findings) != 1 || !slices.Equal(report.Findings[0].Spans, want) {
			t.Errorf("got %+v, want %v", report.Findings, want)
		}
	}
}

func TestAnIndexTooLargeForOnePassIsReadWhole(t *testing.T) {
	const uploads = 33
	r := withExtents(t, uploads, maxHeldExtents/(uploads-1))
	needs, err := r.needs(t.Context())
	must(t, err)
	first, err := r.extentsOfFirst(t.Context(), needs)
	must(t, err)
	must(t, r.checkContents(t.Context(), needs, nil))
	if len(first) != uploads-1 || len(r.checked) != uploads {
		t.Errorf("the first pass took %d objects, and all passes %d", len(first), len(r.checked))
	}
}
