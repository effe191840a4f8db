package tiering

import (
	"reflect"
	"testing"

	"varve/index"
	"varve/storage/codec"
	"varve/storage/segment"
)

func TestPiecesEndAtStepsOfTheRetentionPeriod(t *testing.T) {
	run := index.Run{Partition: index.Partition{Topic: 1}}
	for i := range int64(6) {
		run.Extents = append(run.Extents, index.Extent{Base: index.Offset(i), Next: index.Offset(i + 1), Segment: upload(uint64(i)), Size: 100, Committed: 50 * i})
	}
	for retention, want := range map[int64]int{-1: 1, 100 * retentionSteps: 3} {
		pieces := cutPieces([]index.Run{run}, map[index.TopicID]index.Policy{1: {RetentionMillis: retention}}, 1, sizesFor(16<<20))
		if len(pieces) != want {
			t.Errorf("retention %d: got %d pieces, want %d", retention, len(pieces), want)
		}
	}
}

func FuzzJob(f *testing.F) {
	f.Add(codec.Append(nil, &job{Planned: 7, Level: 1, Inputs: []segment.ID{segment.InlineAt(3), upload(4)}, Compact: []index.Partition{{Topic: 1}}}))
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second job
		if codec.Decode(b, &first) != nil {
			return
		}
		if err := codec.Decode(codec.Append(nil, &first), &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
