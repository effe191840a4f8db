package api

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

func TestTinyItemsAreCountedBeforeTheyAreDecoded(t *testing.T) {
	emptyRecords := func(n int) []byte { return bytes.Repeat([]byte{2<<3 | 2, 0}, n) }
	headers, err := proto.Marshal(&PublishRequest{Records: []*NewRecord{{Headers: make([]*Header, maxParts)}}})
	if err != nil {
		t.Fatal(err)
	}
	for name, err := range map[string]error{
		"records": DecodeProto(emptyRecords(maxParts+1), new(PublishRequest), nil),
		"headers": DecodeProto(headers, new(PublishRequest), nil),
		"names":   DecodeProto(bytes.Repeat([]byte{1<<3 | 2, 0}, maxParts+1), new(MetadataRequest), nil),
		"JSON":    DecodeJSON([]byte(`{"records":[`+strings.Repeat("{},", maxParts)+`{}]}`), new(PublishRequest), nil),
	} {
		if !errors.Is(err, ErrTooManyParts) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := DecodeProto(emptyRecords(MaxItems), new(PublishRequest), nil); err != nil {
		t.Error(err)
	}
}

// FuzzDecode checks that whatever is accepted means the same in both formats.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"publish":{"topic":"t","records":[{"key":"","headers":[{"key":"k"}]}]}}`))
	f.Add([]byte("\x2a\x09\x0a\x01t\x12\x04\x0a\x00\x1a\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var call, again Call
		if err := DecodeProto(data, &call, nil); err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
		if DecodeJSON(data, &call, nil) != nil {
			return
		}
		encoded, err := proto.Marshal(&call)
		if err := errors.Join(err, DecodeProto(encoded, &again, nil)); err != nil || !proto.Equal(&call, &again) {
			t.Fatalf("%s became %s: %v", protojson.Format(&call), protojson.Format(&again), err)
		}
	})
}
