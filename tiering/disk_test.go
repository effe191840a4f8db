package tiering

import (
	"math"
	"testing"

	"go.uber.org/zap"

	"varve/storage/segment"
)

func upload(number uint64) segment.ID { return segment.ID{Kind: segment.Uploaded, Number: number} }

func TestDiskEvictsSettledThenUnmergedAndNeverUncommitted(t *testing.T) {
	d := newDisk(t.TempDir(), 300, zap.NewNop())
	defer d.close()
	content := [][]byte{make([]byte, 100)}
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

func TestDiskLeavesFreeSpaceWhateverItsBudget(t *testing.T) {
	d := newDisk(t.TempDir(), math.MaxInt64, zap.NewNop())
	if !d.reserve(upload(1), 1) || d.reserve(upload(2), 1<<60) {
		t.Fatal("want room for a byte, and none for more than the disk holds")
	}
}
