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

// PartBytes is about what such an item takes once decoded, with its answer.
const PartBytes = 256

var (
	// ErrMalformed means that bytes are not the message that they should be.
	ErrMalformed = errors.New("malformed message")
	// ErrTooManyParts means that a request is too large to be decoded.
	ErrTooManyParts = fmt.Errorf("a call has at most %d records, headers and other items in all", maxParts)
)

// DecodeProto reads a Call or a request from a client. It keeps no reference to data.
// First it calls reserve, if not nil, with the memory that the parts will take
// beyond their bytes.
func DecodeProto(data []byte, into proto.Message, reserve func(n int) error) error {
	if err := admit(countParts(data, into.ProtoReflect().Descriptor()), reserve); err != nil {
		return err
	}
	return malformed(proto.Unmarshal(data, into))
}

// DecodeJSON is DecodeProto for JSON. It refuses an unknown field, which is
// likelier to be a slip than a newer client's.
func DecodeJSON(data []byte, into proto.Message, reserve func(n int) error) error {
	// Keys and values are in base64, which has neither character.
	if err := admit(max(bytes.Count(data, []byte("{")), (bytes.Count(data, []byte(","))+3)/4), reserve); err != nil {
		return err
	}
	err := protojson.Unmarshal(data, into)
	if _, logsIn := into.(*AuthenticateRequest); err != nil && (logsIn || bytes.Contains(data, []byte(`"authenticate"`))) {
		// The decoder quotes what it refuses, which could be the password.
		return fmt.Errorf("%w: it is not an AuthenticateRequest in JSON", ErrMalformed)
	}
	return malformed(err)
}

func admit(parts int, reserve func(n int) error) error {
	switch {
	case parts > maxParts:
		return ErrTooManyParts
	case reserve == nil:
		return nil
	}
	return reserve(parts * PartBytes)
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
