package native

import (
	"bytes"
	"errors"
	"testing"

	"varve/protocol/api"
)

var oneOfEach = []Frame{
	{Type: Produce, Topic: []byte("orders"), Payload: []byte("a\x00\r\nb")},
	{Type: Produced, Status: api.Status_STATUS_TOO_LARGE, Offset: 1 << 63},
	{Type: Consume, Topic: []byte("t"), Offset: 7},
	{Type: Consumed, Offset: 7, Payload: []byte{0}},
	{Type: Acknowledge, Topic: []byte("t"), Offset: 7},
	{Type: Acknowledged, Status: 255},
	{Type: ProduceTo, Topic: []byte("t"), Partition: 1 << 31, Payload: []byte("p")},
	{Type: Call, Format: JSON, CorrelationID: 9, Payload: []byte(`{"ping":{}}`)},
	{Type: Answer, Format: Protobuf, CorrelationID: 9, Payload: []byte{0x1a, 0}},
}

func TestFieldsMustFillAPlainFrameExactly(t *testing.T) {
	for _, f := range oneOfEach[:7] {
		whole := f.Append(nil)
		for size := HeaderSize; size <= len(whole)+1; size++ {
			_, err := Decode(sealed(append(bytes.Clone(whole), 0)[:size], 0))
			if errors.Is(err, api.ErrMalformed) == (size == len(whole)) {
				t.Errorf("type %d with %d of its %d bytes gave %v", f.Type, size, len(whole), err)
			}
		}
	}
}

// FuzzDecode checks that whatever is accepted encodes to the same bytes.
func FuzzDecode(f *testing.F) {
	for _, frame := range oneOfEach {
		f.Add(frame.Append(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := Decode(data)
		if err != nil {
			if !errors.Is(err, api.ErrMalformed) {
				t.Fatal(err)
			}
			return
		}
		if again := frame.Append(nil); !bytes.Equal(again, data) {
			t.Fatalf("%x became %x", data, again)
		}
		if refused := ParseHeader(data).CheckRequest() != nil; refused != (frame.Type.AnsweredBy() == 0) {
			t.Fatalf("%x: refused as a request: %v", data, refused)
		}
		if _, err := DecodeCall(frame.Format, frame.Payload, nil); err != nil && !errors.Is(err, api.ErrMalformed) && !errors.Is(err, api.ErrTooManyParts) {
			t.Fatal(err)
		}
	})
}
