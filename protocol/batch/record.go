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
		var in Reader
		defer in.Close()
		err := in.Open(b)
		for r := (Record{}); err == nil && in.More(); {
			if err = in.Next(&r); err == nil && !yield(r, nil) {
				return
			}
		}
		if err != nil {
			yield(Record{}, err)
		}
	}
}

// Reader gives a batch's records one at a time, and can be put aside between
// them. The zero value has none. It does not check the CRC.
type Reader struct {
	batch    Batch
	scanner  scanner
	left     int32
	expanded []byte // pooled
}

// Open starts on b, which must stay untouched until the next Open or Close.
func (in *Reader) Open(b Batch) error {
	var held chan struct{}
	leave := func() {
		if held != nil {
			<-held
		}
	}
	defer leave() // The caller may wait for anything between records.
	return in.OpenWithin(b, func(n int) error {
		leave()
		if held = usualTurns; n > usualBytes {
			held = largeTurn
		}
		held <- struct{}{}
		return nil
	})
}

// OpenWithin is Open, but in place of a turn it asks reserve for memory to decompress into.
// If that proves too little it asks again, for a larger whole.
func (in *Reader) OpenWithin(b Batch, reserve func(n int) error) error {
	in.Close()
	if len(b) < HeaderSize {
		return ErrTruncated
	}
	plain := b[HeaderSize:]
	if b.Codec() != None {
		err := errNoRoom
		for room := usualBytes; errors.Is(err, errNoRoom); room = MaxDecompressedBytes {
			if err = reserve(room); err == nil {
				in.expanded, err = expand(room, b.Codec(), plain)
			}
		}
		if err != nil {
			return err
		}
		plain = in.expanded
	}
	in.batch, in.scanner, in.left = b, scanner{rest: plain, keepHeaders: true}, b.Count()
	return nil
}

// More reports whether Next has a record to give.
func (in *Reader) More() bool { return in.left > 0 }

// Next decodes a record into r, reusing r.Headers. The record's bytes are valid
// until the next Open, Shrink or Close.
func (in *Reader) Next(r *Record) error {
	b := in.batch
	if err := in.scanner.next(r); err != nil {
		return fmt.Errorf("%w: record %d: %w", ErrInvalid, b.Count()-in.left, err)
	}
	in.left--
	r.Offset += b.BaseOffset()
	r.Timestamp += b.int64At(atBaseTimestamp)
	if b.has(logAppendTimeBit) {
		r.Timestamp = b.MaxTimestamp()
	}
	return nil
}

// Shrink gives back memory that the remaining records do not need, and says how
// much the reader still holds.
func (in *Reader) Shrink() int {
	if rest := in.scanner.rest; cap(in.expanded) > max(4*len(rest), 64<<10) {
		in.scanner.rest = buffer.Get(len(rest))
		copy(in.scanner.rest, rest)
		buffer.Put(in.expanded)
		in.expanded = in.scanner.rest
	}
	return cap(in.expanded)
}

// Close releases the reader's memory. It can be opened again.
func (in *Reader) Close() {
	buffer.Put(in.expanded)
	*in = Reader{}
}

// MaxHeaders is the most that a record has. Two bytes make one, and a reader spends forty.
const MaxHeaders = 100_000

var (
	errHeaders      = fmt.Errorf("it has more than %d headers", MaxHeaders)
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
	if headers > MaxHeaders {
		return errHeaders
	}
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
