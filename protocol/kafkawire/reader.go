// Package kafkawire frames Kafka's requests and responses. The messages inside
// the frames are kmsg's.
//
//	request:  size int32 | api key int16 | version int16 | correlation id int32 |
//	          client id | tags, if flexible | body
//	response: size int32 | correlation id int32 | tags, if flexible | body
package kafkawire

import (
	"bufio"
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

	readAheadBytes = 16 << 10
	// growth is how many times more memory a peer gets than it has sent bytes.
	growth = 4
)

// Header is the fixed start of a request.
type Header struct {
	Size          int // of the frame, as the peer states it
	Key, Version  int16
	CorrelationID int32
}

// Reader reads request frames: call Header and Frame in turn.
//
// It allocates for bytes that have arrived and not for a stated size. Earlier
// frames count, so a steady producer's are read straight into their buffers.
type Reader struct {
	in      *bufio.Reader
	largest int // frame read so far
}

// NewReader returns a Reader of r.
func NewReader(r io.Reader) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, readAheadBytes)}
}

// Header waits for the next request. It returns io.EOF if the stream ends between requests.
func (r *Reader) Header() (Header, error) {
	be := binary.BigEndian
	b, err := r.in.Peek(sizeBytes)
	if err != nil {
		if len(b) > 0 {
			err = inFrame(err)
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
		return Header{}, inFrame(err)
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

// Buffered returns how many bytes can be read without waiting.
func (r *Reader) Buffered() int { return r.in.Buffered() }

// Frame reads the frame that h starts into a buffer from package buffer, which
// the caller then owns. Before each allocation it calls reserve, if not nil,
// with the number of bytes that the frame grows by.
func (r *Reader) Frame(h Header, reserve func(n int) error) ([]byte, error) {
	arrived, err := r.in.Peek(min(h.Size, readAheadBytes))
	if err != nil {
		return nil, inFrame(err)
	}
	var frame []byte
	for len(frame) < h.Size {
		filled := len(frame)
		room := min(h.Size, growth*max(len(arrived), filled, r.largest))
		if reserve != nil {
			if err := reserve(room - filled); err != nil {
				buffer.Put(frame)
				return nil, err
			}
		}
		grown := buffer.Get(room)
		copy(grown, frame)
		buffer.Put(frame)
		frame = grown
		if _, err := io.ReadFull(r.in, frame[filled:]); err != nil {
			buffer.Put(frame)
			return nil, inFrame(err)
		}
	}
	r.largest = max(r.largest, h.Size)
	return frame, nil
}

func inFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
