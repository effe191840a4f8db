package native

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"varve/protocol/api"
	"varve/protocol/buffer"
)

// Format is how the message of a Call or an Answer is encoded.
type Format uint8

// The formats.
const (
	Protobuf Format = 1
	JSON     Format = 2
)

// ParseCallHeader gives the format and correlation id in a frame's first CallHeaderSize bytes.
func ParseCallHeader(b []byte) (Format, uint32) {
	return Format(b[HeaderSize]), binary.BigEndian.Uint32(b[HeaderSize+1:])
}

// SetCorrelationID changes that of an encoded Call.
func SetCorrelationID(frame []byte, id uint32) { binary.BigEndian.PutUint32(frame[HeaderSize+1:], id) }

// DecodeCall reads the message of a Call frame. It keeps no reference to it, and
// calls reserve as api.DecodeProto does.
func DecodeCall(format Format, message []byte, reserve func(n int) error) (*api.Call, error) {
	call := new(api.Call)
	switch format {
	case Protobuf:
		return call, api.DecodeProto(message, call, reserve)
	case JSON:
		return call, api.DecodeJSON(message, call, reserve)
	default:
		return nil, fmt.Errorf("%w: its format is %d; use 1 for protobuf or 2 for JSON", api.ErrMalformed, format)
	}
}

// EncodeMessage gives a Call or an Answer frame, in a slice that package buffer
// can recycle. Any format but JSON stands for Protobuf.
func EncodeMessage(t Type, format Format, correlationID uint32, message proto.Message) (frame []byte, err error) {
	head := Frame{Type: t, Format: Protobuf, CorrelationID: correlationID}
	if format == JSON {
		head.Format = JSON
		frame, err = protojson.MarshalOptions{}.MarshalAppend(head.Append(nil), message)
	} else {
		frame = head.Append(buffer.Get(CallHeaderSize + proto.Size(message))[:0])
		frame, err = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(frame, message)
	}
	if err != nil {
		return nil, fmt.Errorf("encode a message: %w", err)
	}
	return sealed(frame, 0), nil
}
