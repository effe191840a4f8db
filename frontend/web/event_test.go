package web

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"varve/protocol/batch"
)

func TestALargeRecordIsSentInPieces(t *testing.T) {
	r := batch.Record{Key: bytes.Repeat([]byte{0xff}, 100_001), Value: []byte(strings.Repeat("\x00é€\U0001d11e<", 50_000))}
	var sent []byte
	rest := appendRecord(nil, 0, &r, func(b []byte) []byte {
		if sent = append(sent, b...); len(b) > 6*pieceBytes {
			t.Fatalf("%d bytes were held at once", len(b))
		}
		return b[:0]
	})
	var got struct {
		Key   []byte `json:"key_base64"`
		Value string `json:"value"`
	}
	if err := json.Unmarshal(append(sent, rest...), &got); err != nil || !bytes.Equal(got.Key, r.Key) || got.Value != string(r.Value) {
		t.Fatalf("it changed on the way: %v", err)
	}
}
