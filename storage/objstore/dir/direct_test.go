package dir

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"

	"varve/storage/objstore"
)

func TestLargeObjectsKeepTheirExactBytes(t *testing.T) {
	d, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	all := make([]byte, 2*stageSize+blockSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(all)
	for _, size := range []int{directFrom - 1, directFrom, directFrom + 1, stageSize - 1, stageSize, stageSize + 1, len(all)} {
		want := all[:size]
		if err := d.Put(t.Context(), "large", objstore.NewBody(slices.Collect(slices.Chunk(want, 1009))...)); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(d.path("large")); err != nil || !bytes.Equal(got, want) {
			t.Errorf("an object of %d bytes came back as %d others (%v)", size, len(got), err)
		}
		f, err := d.OpenFile("large")
		if err != nil {
			t.Fatal(err)
		}
		for _, part := range [][2]int{{1, size}, {0, size - 1}, {blockSize + 1, size - 7}, {0, size}} {
			got := make([]byte, part[1]-part[0])
			if _, err := f.ReadAt(got, int64(part[0])); err != nil || !bytes.Equal(got, want[part[0]:part[1]]) {
				t.Errorf("bytes %d of %d came back changed (%v)", part, size, err)
			}
		}
		if n, err := f.ReadAt(make([]byte, size), 1); n != size-1 || !errors.Is(err, io.EOF) {
			t.Errorf("a read past the end of %d bytes gave %d, %v", size, n, err)
		}
		f.Close()
	}
}

func TestAnOpenFileOutlivesItsObjectAndShowsACut(t *testing.T) {
	d, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	want := make([]byte, 2*stageSize+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	open := func() objstore.File {
		err := d.Put(t.Context(), "large", objstore.NewBody(want))
		f, openErr := d.OpenFile("large")
		if err = errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { f.Close() })
		return f
	}
	for _, left := range []int64{0, 1, blockSize, stageSize, stageSize + 7, int64(len(want)) - 1} {
		f := open()
		if err := os.Truncate(d.path("large"), left); err != nil {
			t.Fatal(err)
		}
		if _, err := f.ReadAt(make([]byte, len(want)), 0); !errors.Is(err, io.EOF) {
			t.Errorf("reading a file that was cut to %d bytes gave %v", left, err)
		}
	}

	f := open()
	if err := d.Delete(t.Context(), []string{"large"}); err != nil {
		t.Fatal(err)
	}
	var readers sync.WaitGroup
	for start := range 8 { // enough for the later ones to use the page cache
		readers.Go(func() {
			got := make([]byte, len(want)-start)
			if _, err := f.ReadAt(got, int64(start)); err != nil || !bytes.Equal(got, want[start:]) {
				t.Errorf("a deleted file came back changed from byte %d on (%v)", start, err)
			}
		})
	}
	readers.Wait()
}

func TestALargeObjectIsWholeWhenItIsSynced(t *testing.T) {
	p, d := newPlatter(t)
	content := bytes.Repeat([]byte("odd"), stageSize/2+1)
	must(t, d.Create(t.Context(), "large", objstore.NewBody(content)))
	if !p.reaches(d.path("large")) || !p.data[string(content)] {
		t.Error("it would be lost")
	}
}

// A limit on the size of files cuts writes short as a full disk does.
func TestAWriteThatIsCutShortLeavesNothing(t *testing.T) {
	d, err := Open(t.TempDir())
	must(t, err)
	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	const size = 8*stageSize + 100
	for _, room := range []uint64{size / 2, size - 100 - blockSize, size - 100, size - 1} {
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: room, Max: usual.Max}))
		err := d.Create(t.Context(), "large", objstore.NewBody(make([]byte, size)))
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
		left, _ := os.ReadDir(d.path(tempFolder))
		if _, statErr := os.Stat(d.path("large")); !errors.Is(err, syscall.EFBIG) || statErr == nil || len(left) > 0 {
			t.Errorf("with room for %d bytes: got %v, the object exists: %v, temporary files: %d", room, err, statErr == nil, len(left))
		}
	}
}
