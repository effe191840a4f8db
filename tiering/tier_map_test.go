package tiering

import (
	"testing"

	"varve/index"
)

func TestJoinedStretchesKeepEveryOffsetAndByte(t *testing.T) {
	const limit = 5
	var stretches []Stretch
	var want Stretch
	for i := range index.Offset(1000) {
		s := Stretch{Base: i, Next: i + 1}
		*[]*int64{&s.Local, &s.Fresh, &s.Archived}[i%3] = int64(i%7 + 1)
		want.absorb(s)
		stretches = appendStretch(stretches, s, limit)
	}
	var got Stretch
	for _, s := range stretches {
		if s.Base != got.Next {
			t.Errorf("%+v does not begin at %d", s, got.Next)
		}
		got.absorb(s)
	}
	if got != want || len(stretches) != limit {
		t.Errorf("%d stretches come to %+v, want %d and %+v", len(stretches), got, limit, want)
	}
}
