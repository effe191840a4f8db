// Package kafkawire frames Kafka's requests and responses. The messages inside
// the frames are kmsg's.
//
//	request:  size int32 | api key int16 | version int16 | correlation id int32 |
//	          client id | tags, if flexible | body
//	response: size int32 | correlation id int32 | tags, if flexible | body
package kafkawire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"varve/protocol/buffer"
)

// ErrMalformed means that the peer is not speaking Kafka's protocol.
var ErrMalformed = errors.New("malformed request")

const (
	sizeBytes   = 4
	headerBytes = 8 // the key, version and correlation id
)

// Header is the fixed start of a request.
type Header struct {
	Size          int // of the frame, as the peer states it
	Key, Version  int16
	CorrelationID int32
}

// Reader reads request frames: call Header and Take in turn.
type Reader struct{ in *buffer.Reader }

// NewReader returns a Reader of r.
func NewReader(r io.Reader) *Reader { return &Reader{buffer.NewReader(r)} }

// Header waits for the next request. It returns io.EOF if the stream ends between requests.
func (r *Reader) Header() (Header, error) {
	be := binary.BigEndian
	b, err := r.in.Peek(sizeBytes)
	if err != nil {
		if len(b) > 0 {
			err = buffer.InFrame(err)
		}
		return Header{}, err
	}
	if b[0] == 0x16 && b[1] == 0x03 {
		return Header{}, fmt.Errorf("%w: a TLS handshake on a plaintext listener", ErrMalformed)
	}
	size := int(int32(be.Uint32(b)))
	if size < headerBytes {
		return Header{}, fmt.Errorf("%w: a frame of %d bytes", ErrMalformed, size)
	}
	if b, err = r.in.Peek(sizeBytes + headerBytes); err != nil {
		return Header{}, buffer.InFrame(err)
	}
	h := Header{
		Size:          size,
		Key:           int16(be.Uint16(b[4:])),
		Version:       int16(be.Uint16(b[6:])),
		CorrelationID: int32(be.Uint32(b[8:])),
	}
	_, err = r.in.Discard(sizeBytes)
	return h, err
}

// PeekClientID gives up to limit bytes, a few KiB at most, of the client id in the
// frame of some size that Header has just started. They are valid until the next read.
func (r *Reader) PeekClientID(size, limit int) ([]byte, error) {
	const start = headerBytes + 2
	b, err := r.in.Peek(min(size, start+limit))
	if err != nil || len(b) < start { // Decode refuses one so short.
		return nil, buffer.InFrame(err)
	}
	length := int(int16(binary.BigEndian.Uint16(b[headerBytes:])))
	return b[start:min(start+max(length, 0), len(b))], nil
}

// Buffered returns how many bytes can be read without waiting.
func (r *Reader) Buffered() int { return r.in.Buffered() }

// Take reads the frame of a header's Size, as buffer.Reader's does.
func (r *Reader) Take(size int, reserve func(n int) error) ([]byte, error) {
	return r.in.Take(size, reserve)
}
