package history

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// Value is the identity of one record sent. The zero Value is none.
type Value struct{ producer, sequence uint32 }

func (v Value) String() string {
	return fmt.Sprintf("value %d of producer %d", v.sequence, v.producer)
}

// MinPayload is the size of a payload's header: producer, sequence and size.
const MinPayload = 12

// Payload returns the bytes to send for v: max(size, MinPayload) of them,
// incompressible, and such that a reader can check every one.
func (v Value) Payload(size int) []byte {
	size = max(size, MinPayload)
	b := make([]byte, 0, size+8)
	b = binary.BigEndian.AppendUint32(b, v.producer)
	b = binary.BigEndian.AppendUint32(b, v.sequence)
	b = binary.BigEndian.AppendUint32(b, uint32(size))
	filler := rand.NewPCG(uint64(v.producer), uint64(v.sequence))
	for len(b) < size {
		b = binary.BigEndian.AppendUint64(b, filler.Uint64())
	}
	return b[:size]
}

func parse(payload []byte) (v Value, intact bool) {
	if len(payload) < MinPayload {
		return Value{}, false
	}
	v = Value{binary.BigEndian.Uint32(payload), binary.BigEndian.Uint32(payload[4:])}
	return v, bytes.Equal(payload, v.Payload(len(payload)))
}
