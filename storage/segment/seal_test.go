package segment

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"varve/protocol/batch"
	"varve/storage/cluster"
	"varve/storage/codec"
)

func TestSealGivesTheChecksumOfTheBytes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	id := ID{Kind: Uploaded, Owner: 2, Number: 3}
	header := Header(cluster.ID{1}, id)
	runs := make([][]byte, 40)
	for i := range runs {
		for range rng.IntN(3) {
			value := bytes.Repeat([]byte{byte(i)}, rng.IntN(1<<rng.IntN(21)))
			b := batch.Build([]batch.Record{{Value: value}}, batch.BuildOptions{})
			b.Place(rng.Int64())
			runs[i] = append(runs[i], b...)
		}
		got := Seal(id, header, runs...)
		if want := codec.Checksum(codec.Checksum(0, header), bytes.Join(runs, nil)); got != want {
			t.Fatalf("after %d runs: got %08x, want %08x", i+1, got, want)
		}
	}
}
