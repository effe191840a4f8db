package index

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/segment"
)

// populated gives an index, which the caller closes, with one settled segment.
func populated(t *testing.T) (f *fixture, p Partition, id segment.ID) {
	ix, _ := open(t, t.TempDir())
	f = &fixture{Index: ix, t: t, members: []journal.Incarnation{self}}
	p = f.createTopic("t", 1).Partition(0)
	id, _ = f.commit(plain(p))
	do(f, &Adopt{[]segment.ID{id}})
	return f, p, id
}

// flip changes one bit of the database file, where it holds near.
func flip(t *testing.T, dir string, near []byte, at int) {
	path := filepath.Join(dir, databaseFile)
	content, err := os.ReadFile(path)
	must(t, err)
	i := bytes.Index(content, near)
	if i < 0 {
		t.Fatalf("the file does not hold %x", near)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt([]byte{content[i+at] ^ 0x10}, int64(i+at))
	must(t, errors.Join(err, file.Close()))
}

func TestIndexIsReusedOnlyAfterACleanShutdown(t *testing.T) {
	f, _, _ := populated(t)
	want := f.snapshot()
	must(t, f.Close([]byte("position")))

	var head []byte
	f.Index, head = open(t, f.dir)
	equal(t, "head after a clean shutdown", string(head), "position")
	equal(t, "same state", bytes.Equal(f.snapshot(), want), true)
	f.checkConsistent()
	must(t, f.Close(nil))

	f.Index, head = open(t, f.dir)
	equal(t, "head after a crash", string(head), "")
	equal(t, "topics after a crash", len(f.Topics()), 0)
	must(t, f.Close(nil))
}

func TestFileChangedAfterShutdownIsNotReused(t *testing.T) {
	f, _, _ := populated(t)
	must(t, f.Close([]byte("position")))
	// No row's checksum covers the bucket's name, and without it there are no rows.
	flip(t, f.dir, []byte(rowsBucket), 0)

	ix, head := open(t, f.dir)
	equal(t, "head", string(head), "")
	must(t, ix.Close(nil))
}

func TestFlippedByteInARowIsDamageAndNeverAnAnswer(t *testing.T) {
	for name, at := range map[string]func(r row) int{
		"key":   func(r row) int { return len(r.key) - 1 },
		"value": func(r row) int { return len(r.key) },
	} {
		t.Run(name, func(t *testing.T) {
			f, _, id := populated(t)
			defer func() { must(t, f.Close(nil)) }()
			stored := f.state.segments.capture(nil)[0]
			must(t, f.save())
			flip(t, f.dir, append(bytes.Clone(stored.key), stored.value...), at(stored))

			// Were the row taken for absent, a live object would be condemned.
			if _, _, err := f.Apply(f.nextEntry(by(self, &Condemn{[]segment.ID{id}}))); !errors.Is(err, codec.ErrCorrupt) {
				t.Fatalf("Apply: got %v, want corruption", err)
			}
			if row, err := f.Segment(id); err == nil || f.Damage() == nil {
				t.Fatalf("Segment: got %+v and no error", row)
			}
			if f.Snapshot(nil)(t.Context(), new(bytes.Buffer)) == nil {
				t.Fatal("a damaged index gave a checkpoint")
			}
		})
	}
}

func TestDamagedSnapshotIsRefusedAndTheOldStateStays(t *testing.T) {
	f, p, _ := populated(t)
	defer func() { must(t, f.Close(nil)) }()
	good := f.snapshot()
	must(t, f.Verify(bytes.NewReader(good)))
	// The head has only the checksums of the checkpoint around it.
	for i := 1 + len("head"); i < len(good); i++ {
		bad := bytes.Clone(good)
		if bad[i] ^= 1; f.Verify(bytes.NewReader(bad)) == nil || f.Verify(bytes.NewReader(good[:i])) == nil {
			t.Fatalf("a snapshot changed or cut at byte %d passed", i)
		}
	}
	if _, err := f.Restore(bytes.NewReader(good[:len(good)-1])); err == nil {
		t.Fatal("a cut snapshot was restored")
	}
	equal(t, "extents", len(f.extents(p)), 1)
}
