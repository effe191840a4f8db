// Package native encodes and decodes the frames of Varve's own protocol, which
// docs/protocol.md specifies. A frame is big-endian:
//
//	type u8 | length u32, these five bytes included | body
//
//	 1 Produce      topic length u16 | payload length u32 | topic | payload
//	 2 Produced     status u8 | offset u64
//	 3 Consume      topic length u16 | offset u64 | topic
//	 4 Consumed     status u8 | offset u64 | payload length u32 | payload
//	 5 Acknowledge  as Consume
//	 6 Acknowledged status u8
//	 7 ProduceTo    topic length u16 | topic | partition u32 | payload length u32 | payload
//	16 Call         format u8 | correlation id u32 | message
//	17 Answer       as Call
package native

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"varve/protocol/api"
	"varve/protocol/buffer"
)

// Type is a frame's first byte.
type Type uint8

// The types of frame.
const (
	Produce      Type = 1
	Produced     Type = 2
	Consume      Type = 3
	Consumed     Type = 4
	Acknowledge  Type = 5
	Acknowledged Type = 6
	ProduceTo    Type = 7
	Call         Type = 16
	Answer       Type = 17
)

// AnsweredBy gives the type of a request's answer, or zero if t is no request.
func (t Type) AnsweredBy() Type {
	switch t {
	case Produce, ProduceTo:
		return Produced
	case Consume, Acknowledge, Call:
		return t + 1
	default:
		return 0
	}
}

const (
	// HeaderSize is the bytes of a frame's type and length.
	HeaderSize = 5
	// CallHeaderSize is the bytes before the message of a Call or an Answer.
	CallHeaderSize = HeaderSize + 5

	// MaxRequestSize is the largest Produce, ProduceTo or Call.
	MaxRequestSize = CallHeaderSize + api.MaxCallBytes
	// MaxAnswerSize has room for the largest record that Kafka can write, in JSON.
	MaxAnswerSize = 1 << 30
	// maxLookupSize is a Consume or an Acknowledge with the longest topic that it can state.
	maxLookupSize = HeaderSize + 10 + math.MaxUint16
)

// ErrTooLarge means that a frame's length is above the limit for its type. Other
// faults wrap api.ErrMalformed.
var ErrTooLarge = errors.New("frame too large")

// Header is the start of a frame.
type Header struct {
	Type Type
	Size int64 // as the peer states it
}

// ParseHeader reads the first HeaderSize bytes of b.
func ParseHeader(b []byte) Header { return Header{Type(b[0]), int64(binary.BigEndian.Uint32(b[1:]))} }

// PeekHeader waits for the next frame, and consumes none of it. It returns io.EOF
// if the stream ends between frames.
func PeekHeader(in *buffer.Reader) (Header, error) {
	b, err := in.Peek(HeaderSize)
	switch {
	case err == nil:
		return ParseHeader(b), nil
	case len(b) > 0:
		err = buffer.InFrame(err)
	}
	return Header{}, err
}

// CheckRequest refuses what no client may send.
func (h Header) CheckRequest() error {
	least, most := int64(HeaderSize), int64(MaxRequestSize)
	switch h.Type {
	case Produce, ProduceTo:
	case Consume, Acknowledge:
		most = maxLookupSize
	case Call:
		least = CallHeaderSize
	default:
		return fmt.Errorf("%w: no request has type %d; is this a client of another protocol, or of TLS?", api.ErrMalformed, h.Type)
	}
	if h.Size < least {
		return fmt.Errorf("%w: a frame of type %d and %d bytes", api.ErrMalformed, h.Type, h.Size)
	}
	if h.Size > most {
		return fmt.Errorf("%w: type %d with %d bytes, and the limit is %d", ErrTooLarge, h.Type, h.Size, most)
	}
	return nil
}

// Frame has the fields of every type. Those that its own lacks are zero.
type Frame struct {
	Type          Type
	Status        api.Status
	Topic         []byte
	Partition     uint32
	Offset        uint64
	Format        Format
	CorrelationID uint32
	Payload       []byte // or the message of a Call or an Answer
}

// Decode parses one whole frame. The result aliases it.
func Decode(frame []byte) (Frame, error) {
	c := cursor{rest: frame}
	f := Frame{Type: Type(c.uint(1))}
	size := c.uint(4)
	switch f.Type {
	case Produce:
		topicSize, payloadSize := c.uint(2), c.uint(4)
		f.Topic, f.Payload = c.bytes(topicSize), c.bytes(payloadSize)
	case ProduceTo:
		f.Topic, f.Partition, f.Payload = c.bytes(c.uint(2)), uint32(c.uint(4)), c.bytes(c.uint(4))
	case Consume, Acknowledge:
		topicSize := c.uint(2)
		f.Offset, f.Topic = c.uint(8), c.bytes(topicSize)
	case Produced:
		f.Status, f.Offset = api.Status(c.uint(1)), c.uint(8)
	case Consumed:
		f.Status, f.Offset, f.Payload = api.Status(c.uint(1)), c.uint(8), c.bytes(c.uint(4))
	case Acknowledged:
		f.Status = api.Status(c.uint(1))
	case Call, Answer:
		f.Format, f.CorrelationID = Format(c.uint(1)), uint32(c.uint(4))
		f.Payload = c.bytes(uint64(len(c.rest)))
	default:
		return Frame{}, fmt.Errorf("%w: no frame has type %d", api.ErrMalformed, f.Type)
	}
	if c.failed || len(c.rest) > 0 || size != uint64(len(frame)) {
		return Frame{}, fmt.Errorf("%w: the fields of a frame of type %d do not add up to its length, %d", api.ErrMalformed, f.Type, size)
	}
	return f, nil
}

// Append encodes the frame. Its topic and payload must fit their length fields.
func (f Frame) Append(dst []byte) []byte {
	be, start := binary.BigEndian, len(dst)
	dst = append(dst, byte(f.Type), 0, 0, 0, 0)
	topicSize, payloadSize := uint16(len(f.Topic)), uint32(len(f.Payload))
	switch f.Type {
	case Produce:
		dst = append(be.AppendUint32(be.AppendUint16(dst, topicSize), payloadSize), f.Topic...)
	case ProduceTo:
		dst = append(be.AppendUint16(dst, topicSize), f.Topic...)
		dst = be.AppendUint32(be.AppendUint32(dst, f.Partition), payloadSize)
	case Consume, Acknowledge:
		dst = append(be.AppendUint64(be.AppendUint16(dst, topicSize), f.Offset), f.Topic...)
	case Produced:
		dst = be.AppendUint64(append(dst, byte(f.Status)), f.Offset)
	case Consumed:
		dst = be.AppendUint32(be.AppendUint64(append(dst, byte(f.Status)), f.Offset), payloadSize)
	case Acknowledged:
		dst = append(dst, byte(f.Status))
	case Call, Answer:
		dst = be.AppendUint32(append(dst, byte(f.Format)), f.CorrelationID)
	}
	return sealed(append(dst, f.Payload...), start)
}

// sealed enters the length of the frame that runs from start to the end of dst.
func sealed(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start+1:], uint32(len(dst)-start))
	return dst
}

// cursor reads fields. After a failure it returns zero values.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) bytes(n uint64) (b []byte) {
	if n > uint64(len(c.rest)) {
		*c = cursor{failed: true}
		return nil
	}
	b, c.rest = c.rest[:n:n], c.rest[n:]
	return b
}

func (c *cursor) uint(size uint64) (v uint64) {
	for _, b := range c.bytes(size) {
		v = v<<8 | uint64(b)
	}
	return v
}
