package kafkawire

import (
	"encoding/binary"
	"fmt"
)

// StretchesTag is a tagged field of Varve's own. On a DescribeLogDirs request it
// asks for stretches, and on each partition of the answer it carries them.
// Kafka numbers its tags from zero, and skips those that it does not know.
const StretchesTag = 0x5641

// Stretch is the offsets [Base, Next) of a partition, and their bytes in each tier:
//
//	base (i64) | next (i64) | local (i64) | fresh (i64) | archived (i64)
type Stretch struct{ Base, Next, Local, Fresh, Archived int64 }

const stretchSize = 5 * 8

// AppendStretch adds a stretch to the tagged field's value.
func AppendStretch(dst []byte, s Stretch) []byte {
	for _, n := range [...]int64{s.Base, s.Next, s.Local, s.Fresh, s.Archived} {
		dst = binary.BigEndian.AppendUint64(dst, uint64(n))
	}
	return dst
}

// ParseStretches reads the tagged field's value.
func ParseStretches(value []byte) ([]Stretch, error) {
	if len(value)%stretchSize != 0 {
		return nil, fmt.Errorf("stretches take %d bytes each, and the field has %d", stretchSize, len(value))
	}
	stretches := make([]Stretch, len(value)/stretchSize)
	_, err := binary.Decode(value, binary.BigEndian, stretches)
	return stretches, err
}
