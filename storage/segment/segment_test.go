package segment

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"varve/protocol/batch"
	"varve/storage/cluster"
	"varve/storage/codec"
)

func twoBatches() (both []byte, second int) {
	first := batch.Build([]batch.Record{{Value: []byte("a")}, {Value: []byte("b")}}, batch.BuildOptions{})
	return append(bytes.Clone(first), batch.Build([]batch.Record{{Value: []byte("c")}}, batch.BuildOptions{})...), len(first)
}

func TestPlaceNumbersBatchesConsecutively(t *testing.T) {
	b, second := twoBatches()
	next, err := Place(InlineAt(1), b, 40)
	if err != nil || next != 43 || batch.Batch(b).BaseOffset() != 40 || batch.Batch(b[second:]).BaseOffset() != 42 {
		t.Fatalf("got next %d, %v, and % x", next, err, b)
	}
}

func TestPlaceRefusesOrOverwritesEveryFlippedByte(t *testing.T) {
	want, _ := twoBatches()
	if _, err := Place(InlineAt(1), want, 40); err != nil {
		t.Fatal(err)
	}
	for i := range want {
		got := bytes.Clone(want)
		got[i] ^= 1
		if _, err := Place(InlineAt(1), got, 40); !errors.Is(err, codec.ErrCorrupt) && !bytes.Equal(got, want) {
			t.Errorf("byte %d: got %v", i, err)
		}
	}
}

func TestPlaceRefusesIntactBatchesOfAnotherSegment(t *testing.T) {
	own, other := ID{Uploaded, 3, 9}, ID{Uploaded, 3, 10}
	b, _ := twoBatches()
	Seal(own, nil, b)
	if _, err := Place(other, bytes.Clone(b), 0); !errors.Is(err, codec.ErrCorrupt) {
		t.Errorf("as another segment's: got %v", err)
	}
	if _, err := Place(own, b, 0); err != nil || batch.Batch(b).Stamp() != batch.LeaderEpoch {
		t.Errorf("as its own: got %v, and leader epoch %d", err, batch.Batch(b).Stamp())
	}
}

func TestHeaderNamesTheClusterAndTheSegment(t *testing.T) {
	want := header{cluster.ID{1}, ID{Archive, 3, 9}}
	var got header
	if err := format.Open(Header(want.Cluster, want.ID), &got); err != nil || got != want {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestParseKeyTakesOnlyOurOwnNames(t *testing.T) {
	id := ID{Uploaded, 3, 9}
	if got, ours := ParseKey(Uploaded, "segments/0000000003-000000000009"); !ours || got != id {
		t.Errorf("got %+v, %v", got, ours)
	}
	for _, key := range []string{"segments/3-9", id.Key() + ".bak", "segments/notes.txt", ID{Archive, 3, 9}.Key(), ""} {
		if _, ours := ParseKey(Uploaded, key); ours {
			t.Errorf("%q was taken for ours", key)
		}
	}
}

func FuzzPlace(f *testing.F) {
	b, _ := twoBatches()
	f.Add(b, int64(7))
	f.Fuzz(func(t *testing.T, b []byte, base int64) {
		b = bytes.Clone(b)
		if _, err := Place(InlineAt(1), b, base); err == nil && len(b) > 0 && batch.Batch(b).BaseOffset() != base {
			t.Fatalf("the first batch is not at %d", base)
		}
	})
}

type idList []ID

func (l *idList) Code(c *codec.Codec) { CodeList(c, (*[]ID)(l)) }

func FuzzID(f *testing.F) {
	f.Add(codec.Append(nil, &idList{InlineAt(5), {Archive, 3, 9}}))
	f.Add([]byte(ID{Archive, 3, 9}.Key()))
	f.Fuzz(func(t *testing.T, b []byte) {
		if id, ours := ParseKey(Archive, string(b)); ours && id.Key() != string(b) {
			t.Fatalf("%q was parsed as %+v", b, id)
		}
		var first, second idList
		if codec.Decode(b, &first) != nil {
			return
		}
		if err := codec.Decode(codec.Append(nil, &first), &second); err != nil || !slices.Equal(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
