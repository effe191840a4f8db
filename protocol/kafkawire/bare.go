package kafkawire

import (
	"encoding/binary"
	"fmt"
)

// Bare reads a frame that has a size and no header, as SASL's messages do after
// SaslHandshake v0. Give it back with buffer.Put.
func (r *Reader) Bare(limit int) ([]byte, error) {
	b, err := r.in.Peek(sizeBytes)
	if err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(b)))
	if size < 1 || size > limit {
		return nil, fmt.Errorf("%w: a SASL message of %d bytes, want 1 to %d", ErrMalformed, size, limit)
	}
	if _, err := r.in.Discard(sizeBytes); err != nil {
		return nil, err
	}
	return r.in.Take(size, nil)
}

// AppendBare appends such a frame.
func AppendBare(dst, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(message))), message...)
}
