package batch

import (
	"errors"
	"testing"
)

func TestALargeSenderStaysOutOfTheUsualTurns(t *testing.T) {
	large := Build([]Record{{Value: make([]byte, usualBytes)}}, BuildOptions{Codec: Zstd})
	usual := Build([]Record{{Value: []byte("v")}}, BuildOptions{Codec: Zstd})
	gone, lingered := make(chan struct{}), 0
	sender := &Sender{Gone: gone, Lingering: func() { lingered++ }}
	check := func(b Batch, want error, wantLingered int) {
		t.Helper()
		if _, err := Validate(b, len(b), Rules{Window: AnyTime, Sender: sender}); !errors.Is(err, want) || lingered != wantLingered {
			t.Fatalf("got %v after %d large turns, want %v after %d", err, lingered, want, wantLingered)
		}
	}
	check(large, nil, 1)
	for range cap(usualTurns) {
		usualTurns <- struct{}{}
	}
	check(large, nil, 2)
	check(usual, nil, 3)
	for range cap(usualTurns) {
		<-usualTurns
	}

	largeTurn <- struct{}{}
	defer func() { <-largeTurn }()
	check(usual, nil, 3)
	close(gone)
	check(large, ErrGone, 4)
}

func TestHeadersAreBounded(t *testing.T) {
	for headers, want := range map[int]error{MaxHeaders: nil, MaxHeaders + 1: ErrInvalid} {
		b := Build([]Record{{Headers: make([]Header, headers)}}, BuildOptions{})
		if _, err := Validate(b, len(b), noRules); !errors.Is(err, want) {
			t.Errorf("%d headers: got %v, want %v", headers, err, want)
		}
	}
}
