package pulse

import (
	"reflect"
	"testing"
	"time"

	"varve/storage/codec"
)

func TestQuantilesAreWithinABucket(t *testing.T) {
	var h Histogram
	if got := h.Quantile(0.5); got != 0 {
		t.Errorf("the median of nothing is %v", got)
	}
	for ms := range 1000 {
		h[bucketOf(time.Duration(ms)*time.Millisecond)]++
	}
	h[bucketOf(time.Hour)]++
	for share, want := range map[float64]float64{0.1: 0.1, 0.5: 0.5, 0.99: 0.99} {
		if got := h.Quantile(share).Seconds(); got < want*0.9 || got > want*1.1 {
			t.Errorf("quantile %v is %v s, want about %v", share, got, want)
		}
	}
}

func FuzzReports(f *testing.F) {
	f.Add(codec.Append(nil, &Reports{{Node: "n", Sequencer: true, Samples: []Sample{{ProducedBytes: 7, Acknowledged: Histogram{3: 1}}}}, {Silent: true}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Reports
		if codec.Decode(data, &first) != nil {
			return
		}
		if err := codec.Decode(codec.Append(nil, &first), &second); err != nil || !reflect.DeepEqual(first.Sum(), second.Sum()) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
