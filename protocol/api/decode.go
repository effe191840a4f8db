package api

import (
	"bytes"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxParts bounds a request's records, headers and other items together. Two
// bytes can stand for a record that takes over a hundred once decoded, so they
// are counted first.
const maxParts = 5 * MaxItems

var (
	// ErrMalformed means that bytes are not the message that they should be.
	ErrMalformed = errors.New("malformed message")
	// ErrTooManyParts means that a request is too large to be decoded.
	ErrTooManyParts = fmt.Errorf("a call has at most %d records, headers and other items in all", maxParts)
)

// DecodeProto reads a Call or a request from a client. It keeps no reference to data.
func DecodeProto(data []byte, into proto.Message) error {
	if countParts(data, into.ProtoReflect().Descriptor()) > maxParts {
		return ErrTooManyParts
	}
	return malformed(proto.Unmarshal(data, into))
}

// DecodeJSON is DecodeProto for JSON. It refuses an unknown field, which is
// likelier to be a slip than a newer client's.
func DecodeJSON(data []byte, into proto.Message) error {
	// Keys and values are in base64, which has neither character.
	if bytes.Count(data, []byte("{")) > maxParts || bytes.Count(data, []byte(",")) > 4*maxParts {
		return ErrTooManyParts
	}
	return malformed(protojson.Unmarshal(data, into))
}

func malformed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %.300s", ErrMalformed, err.Error())
}

// countParts counts the messages and list items in a message, up to its first fault.
func countParts(data []byte, message protoreflect.MessageDescriptor) (parts int) {
	fields := message.Fields()
	for len(data) > 0 && parts <= maxParts {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if field := fields.ByNumber(number); field != nil && kind == protowire.BytesType {
			if inner := field.Message(); inner != nil {
				_, _, tagSize := protowire.ConsumeTag(data)
				body, _ := protowire.ConsumeBytes(data[tagSize:])
				parts += 1 + countParts(body, inner)
			} else if field.IsList() {
				parts++
			}
		}
		data = data[size:]
	}
	return parts
}
