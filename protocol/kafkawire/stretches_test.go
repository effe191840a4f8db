package kafkawire

import (
	"bytes"
	"testing"
)

func FuzzParseStretches(f *testing.F) {
	f.Add(AppendStretch(nil, Stretch{1, 2, 3, 4, 5}))
	f.Add([]byte{})
	f.Add([]byte{1})
	f.Fuzz(func(t *testing.T, value []byte) {
		stretches, err := ParseStretches(value)
		if (err == nil) != (len(value)%stretchSize == 0) {
			t.Fatalf("%d bytes gave %v", len(value), err)
		}
		var again []byte
		for _, s := range stretches {
			again = AppendStretch(again, s)
		}
		if err == nil && !bytes.Equal(again, value) {
			t.Errorf("%x came back as %x", value, again)
		}
	})
}
