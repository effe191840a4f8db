package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"varve/protocol/buffer"
)

// Record is one record. A nil key or value is null, which differs from empty.
//
// Encoded, every number is a zigzag varint and -1 is the length of null:
//
//	length | attributes (1 byte) | timestamp Δ | offset Δ | key length | key |
//	value length | value | header count | (key length | key | value length | value)...
type Record struct {
	Offset     int64
	Timestamp  int64 // Unix milliseconds
	Key, Value []byte
	Headers    []Header
}

// Header is one of a record's headers. Keys may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Records yields the batch's records, or ends with an error. A record's slices
// are valid until the next step. It does not check the CRC.
func (b Batch) Records() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if len(b) < HeaderSize {
			yield(Record{}, ErrTruncated)
			return
		}
		plain := b[HeaderSize:]
		if b.Codec() != None {
			out, turn, err := decompress(b.Codec(), plain)
			if err != nil {
				yield(Record{}, err)
				return
			}
			turn.Unlock() // The caller may wait for anything between steps.
			defer buffer.Put(out)
			plain = out
		}
		s := scanner{rest: plain, keepHeaders: true}
		var r Record
		for i := range b.Count() {
			if err := s.next(&r); err != nil {
				yield(Record{}, fmt.Errorf("%w: record %d: %w", ErrInvalid, i, err))
				return
			}
			r.Offset += b.BaseOffset()
			r.Timestamp += b.int64At(atBaseTimestamp)
			if b.has(logAppendTimeBit) {
				r.Timestamp = b.MaxTimestamp()
			}
			if !yield(r, nil) {
				return
			}
		}
	}
}

var (
	errRecordLength = errors.New("it does not fit in the batch")
	errRecordFields = errors.New("its fields do not add up to its length")
	errHeaderKey    = errors.New("a header's key is null")
)

// scanner walks uncompressed records.
type scanner struct {
	rest        []byte
	keepHeaders bool // otherwise they are only checked, which allocates nothing
}

// next decodes a record into r, leaving its offset and timestamp as deltas.
func (s *scanner) next(r *Record) error {
	outer := cursor{rest: s.rest}
	c := cursor{rest: outer.bytes()}
	if len(c.rest) == 0 {
		return errRecordLength
	}
	s.rest = outer.rest
	c.rest = c.rest[1:] // The attributes are unused.
	r.Timestamp = c.varint(binary.MaxVarintLen64)
	r.Offset = c.varint(binary.MaxVarintLen32)
	r.Key = c.bytes()
	r.Value = c.bytes()
	r.Headers = r.Headers[:0]
	headers := c.varint(binary.MaxVarintLen32)
	for i := int64(0); i < headers && !c.failed; i++ {
		key, value := c.bytes(), c.bytes()
		if key == nil && !c.failed {
			return errHeaderKey
		}
		if s.keepHeaders {
			r.Headers = append(r.Headers, Header{Key: string(key), Value: value})
		}
	}
	if c.failed || headers < 0 || len(c.rest) > 0 {
		return errRecordFields
	}
	return nil
}

// cursor reads fields. After a failure it returns zero values.
type cursor struct {
	rest   []byte
	failed bool
}

// varint refuses encodings longer than maxBytes, as the Java consumer does.
func (c *cursor) varint(maxBytes int) int64 {
	v, n := binary.Varint(c.rest)
	if n <= 0 || n > maxBytes {
		*c = cursor{failed: true}
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

func (c *cursor) bytes() []byte {
	n := c.varint(binary.MaxVarintLen32)
	if n == -1 {
		return nil
	}
	if n < 0 || n > int64(len(c.rest)) {
		*c = cursor{failed: true}
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}
