package tiering

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"varve/index"
)

func TestFullKeyMapTakesOnlyTheKeysThatItHas(t *testing.T) {
	var keys keyMap
	key := func(i index.Offset) []byte { return fmt.Append(nil, i) }
	for _, slots := range []index.Offset{800, 80} {
		keys.reset(0, math.MaxInt32, int64(slots)*keySlotSize)
		var taken index.Offset
		for keys.put(key(taken), taken) {
			taken++
		}
		if want := slots*7/8 - 1; taken != want {
			t.Fatalf("%d slots took %d keys, want %d", slots, taken, want)
		}
		for i := range taken + 1 {
			if known := i < taken; keys.put(key(i), slots+i) != known || keys.supersedes(key(i), i) != known || keys.supersedes(key(i), slots+i) {
				t.Fatalf("key %d of %d is misjudged", i, taken)
			}
		}
		if keys.put(key(0), math.MaxUint32) {
			t.Error("an offset too far from the base was taken")
		}
	}
}

func TestStagesAreBoundedByWhatTheyDownload(t *testing.T) {
	at := func(start int64, segments ...uint64) (extents []index.Extent) {
		for _, number := range segments {
			extents = append(extents, index.Extent{Segment: upload(number), Start: start, Size: 10})
		}
		return extents
	}
	var s staging
	for _, partition := range []struct {
		what    string
		extents []index.Extent
		want    []int
	}{
		{"the first", at(0, 1, 2), []int{0, 0}},
		{"a neighbour", at(10, 1, 2), []int{0, 0}},
		{"one far off in the same segments", at(60, 1, 2), []int{1, 1}},
		{"one larger than a stage", at(0, 3, 4, 5, 6, 7, 8, 9), []int{2, 2, 2, 2, 2, 3, 3}},
	} {
		if got := s.add(partition.extents, 50); !slices.Equal(got, partition.want) {
			t.Errorf("%s: got the stages %v, want %v", partition.what, got, partition.want)
		}
	}
}
