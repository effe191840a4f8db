package tiering

import (
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"varve/storage/objstore"
	"varve/storage/objstore/dir"
	"varve/storage/segment"
)

func upload(number uint64) segment.ID { return segment.ID{Kind: segment.Uploaded, Number: number} }

func TestDiskEvictsSettledThenUnmergedAndNeverUncommitted(t *testing.T) {
	d := newDisk(t.TempDir(), 300, zap.NewNop())
	defer d.close()
	content := objstore.NewBody(make([]byte, 100))
	for number, w := range []worth{uncommitted, unmerged, settled} {
		d.add(upload(uint64(number)), w, content)
	}
	for i, evicted := range []uint64{2, 1} {
		if !d.has(upload(evicted)) || !d.add(upload(uint64(10+i)), uncommitted, content) || d.has(upload(evicted)) {
			t.Fatalf("file %d was not the next to go", evicted)
		}
	}
	if d.add(upload(20), uncommitted, content) || !d.has(upload(0)) || d.size() != 300 {
		t.Fatalf("a full cache of uncommitted files holds %d bytes", d.size())
	}
}

func TestDiskNeverChangesOrRemovesTheBucketsOwnFiles(t *testing.T) {
	driver, err := dir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	bucket, d := objstore.New(driver, objstore.Options{}), newDisk(t.TempDir(), 8, zap.NewNop())
	ends := []func(segment.ID){
		func(segment.ID) { d.add(upload(10), settled, objstore.NewBody([]byte("evicts"))) },
		func(id segment.ID) {
			d.setWorth(id, dead)
			d.add(upload(11), settled, objstore.NewBody([]byte("reuses")))
		},
		func(id segment.ID) { d.distrust(id, io.ErrUnexpectedEOF) },
		func(segment.ID) { d.close() },
	}
	for number, end := range ends {
		id := upload(uint64(number))
		if err := bucket.Put(t.Context(), id.Key(), objstore.NewBody([]byte("stored"))); err != nil || !d.borrow(id, settled, 6, bucket) {
			t.Fatalf("segment %d was not borrowed: %v", number, err)
		}
		end(id)
		if stored, err := bucket.Read(t.Context(), id.Key()); d.has(id) || string(stored) != "stored" {
			t.Errorf("after ending %d, the bucket holds %q (%v), and the cache has it: %v", number, stored, err, d.has(id))
		}
	}
}

func TestDiskDoesNotBlameItselfForAnObjectThatWasCollected(t *testing.T) {
	driver, err := dir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	core, logs := observer.New(zap.WarnLevel)
	d := newDisk(t.TempDir(), 8, zap.New(core))
	if d.borrow(upload(1), uncommitted, 6, objstore.New(driver, objstore.Options{})) || d.size() > 0 || logs.Len() > 0 {
		t.Errorf("it holds %d bytes, and logged %v", d.size(), logs.All())
	}
}

func TestDiskLeavesFreeSpaceWhateverItsBudget(t *testing.T) {
	d := newDisk(t.TempDir(), math.MaxInt64, zap.NewNop())
	_, small := d.reserve(upload(1), 1)
	if _, huge := d.reserve(upload(2), 1<<60); !small || huge {
		t.Fatal("want room for a byte, and none for more than the disk holds")
	}
}

func TestDiskWritesOverADeadFileThatNobodyReads(t *testing.T) {
	folder := t.TempDir()
	d := newDisk(folder, 1000, zap.NewNop())
	defer d.close()
	for number := range uint64(2) {
		d.add(upload(number), unmerged, objstore.NewBody([]byte("old and long")))
	}
	d.setWorth(upload(0), dead)
	d.setWorth(upload(1), dead)
	inUse := d.open(upload(0))
	defer d.done(inUse)
	d.add(upload(2), unmerged, objstore.NewBody([]byte("new")))

	files, _ := os.ReadDir(folder)
	var contents []string
	for _, file := range files {
		b, _ := os.ReadFile(filepath.Join(folder, file.Name()))
		contents = append(contents, string(b))
	}
	if want := []string{"old and long", "new"}; !slices.Equal(contents, want) || d.has(upload(1)) || d.size() != 15 {
		t.Fatalf("the files hold %q and count as %d bytes, want %q", contents, d.size(), want)
	}
}
