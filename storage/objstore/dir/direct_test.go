package dir

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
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
	}
}
