// Package batch reads, checks and builds Kafka v2 record batches, the form in
// which records cross the wire and rest in storage.
//
// A batch is big-endian:
//
//	 0 base offset      int64      27 base timestamp  int64
//	 8 length of rest   int32      35 max timestamp   int64
//	12 leader epoch     int32      43 producer id     int64
//	16 magic (2)        int8       51 producer epoch  int16
//	17 CRC32C of 21...  uint32     53 base sequence   int32
//	21 attributes       int16      57 record count    int32
//	23 last offset Δ    int32      61 records, compressed as a whole
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

const (
	// HeaderSize is the number of bytes before a batch's records.
	HeaderSize = 61
	// LeaderEpoch is the epoch of every partition: leadership never moves.
	LeaderEpoch = 0

	magic = 2
)

// Byte positions of the header's fields.
const (
	atLength        = 8
	atLeaderEpoch   = 12
	atMagic         = 16
	atCRC           = 17
	atAttributes    = 21
	atLastDelta     = 23
	atBaseTimestamp = 27
	atMaxTimestamp  = 35
	atProducerID    = 43
	atProducerEpoch = 51
	atBaseSequence  = 53
	atCount         = 57
)

// Bits of the attributes.
const (
	codecMask        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

// Every error of this package wraps one of these.
var (
	// ErrTruncated means that the bytes end inside a batch.
	ErrTruncated = errors.New("truncated record batch")
	// ErrCorrupt means that the bytes were damaged: CORRUPT_MESSAGE.
	ErrCorrupt = errors.New("corrupt record batch")
	// ErrInvalid means that an intact batch breaks a rule: INVALID_RECORD.
	ErrInvalid = errors.New("invalid record batch")
	// ErrTooLarge means that a size limit was passed: MESSAGE_TOO_LARGE.
	ErrTooLarge = errors.New("record batch too large")
	// ErrMagic means a message format before v2: INVALID_RECORD.
	ErrMagic = errors.New("unsupported message format")
	// ErrCodec means an unknown codec: UNSUPPORTED_COMPRESSION_TYPE.
	ErrCodec = errors.New("unsupported compression")
	// ErrTimestamp means a time out of range, or a claim to log-append time: INVALID_TIMESTAMP.
	ErrTimestamp = errors.New("invalid timestamp")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is the bytes of one batch. Its accessors need only the header.
type Batch []byte

// BaseOffset returns the offset of the first record.
func (b Batch) BaseOffset() int64 { return b.int64At(0) }

// Span returns how many offsets the batch covers. Compaction can leave it above Count.
func (b Batch) Span() int32 { return b.int32At(atLastDelta) + 1 }

// Count returns the number of records.
func (b Batch) Count() int32 { return b.int32At(atCount) }

// MaxTimestamp returns the latest timestamp of any record, in Unix milliseconds.
func (b Batch) MaxTimestamp() int64 { return b.int64At(atMaxTimestamp) }

// ProducerID returns the idempotent producer's id, or -1.
func (b Batch) ProducerID() int64 { return b.int64At(atProducerID) }

// ProducerEpoch returns the idempotent producer's epoch.
func (b Batch) ProducerEpoch() int16 { return b.int16At(atProducerEpoch) }

// BaseSequence returns the idempotent producer's sequence number of the first record.
func (b Batch) BaseSequence() int32 { return b.int32At(atBaseSequence) }

// Codec returns how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.int16At(atAttributes) & codecMask) }

// Transactional reports whether the batch belongs to a transaction.
func (b Batch) Transactional() bool { return b.has(transactionalBit) }

// Control reports whether the batch is a transaction marker.
func (b Batch) Control() bool { return b.has(controlBit) }

// Place gives the batch its position in a partition. The CRC covers neither
// field that it writes.
func (b Batch) Place(baseOffset int64) {
	binary.BigEndian.PutUint64(b, uint64(baseOffset))
	binary.BigEndian.PutUint32(b[atLeaderEpoch:], LeaderEpoch)
}

// LogAppendTime reports whether the max timestamp stands for every record's own.
func (b Batch) LogAppendTime() bool { return b.has(logAppendTimeBit) }

// StampAppendTime gives every record a time, by changing only the header.
func (b Batch) StampAppendTime(timestamp int64) {
	b[atAttributes+1] |= logAppendTimeBit
	b.seal(timestamp)
}

// SetStamp keeps a number in the leader epoch's place, until the next Place.
func (b Batch) SetStamp(stamp uint32) { binary.BigEndian.PutUint32(b[atLeaderEpoch:], stamp) }

// Stamp returns what SetStamp kept.
func (b Batch) Stamp() uint32 { return binary.BigEndian.Uint32(b[atLeaderEpoch:]) }

// CRC returns the CRC32C that the batch states for its bytes from a position on.
func (b Batch) CRC() (crc uint32, from int) { return binary.BigEndian.Uint32(b[atCRC:]), atAttributes }

// Verify checks the batch's CRC.
func (b Batch) Verify() error {
	if len(b) < HeaderSize {
		return ErrTruncated
	}
	if stated, actual := binary.BigEndian.Uint32(b[atCRC:]), b.checksum(); stated != actual {
		return fmt.Errorf("%w: its CRC is %08x but its header says %08x", ErrCorrupt, actual, stated)
	}
	return nil
}

// Size returns the whole size that a batch states in its first 12 bytes, or
// false if prefix is shorter. The size is unchecked: damage can make it anything.
func Size(prefix []byte) (int, bool) {
	if len(prefix) < atLeaderEpoch {
		return 0, false
	}
	return atLeaderEpoch + int(Batch(prefix).int32At(atLength)), true
}

// Next splits the first batch off b, checking only its framing.
func Next(b []byte) (first Batch, rest []byte, err error) {
	size, ok := Size(b)
	switch {
	case !ok:
		return nil, b, ErrTruncated
	case size < HeaderSize || size > math.MaxInt32:
		return nil, b, fmt.Errorf("%w: impossible size %d", ErrCorrupt, size)
	case len(b) > atMagic && b[atMagic] != magic:
		return nil, b, fmt.Errorf("%w: magic is %d, not %d", ErrCorrupt, b[atMagic], magic)
	case size > len(b):
		return nil, b, ErrTruncated
	}
	return Batch(b[:size:size]), b[size:], nil
}

func (b Batch) checksum() uint32 { return crc32.Checksum(b[atAttributes:], castagnoli) }

// seal sets the max timestamp and then the CRC, which covers it.
func (b Batch) seal(maxTimestamp int64) {
	binary.BigEndian.PutUint64(b[atMaxTimestamp:], uint64(maxTimestamp))
	binary.BigEndian.PutUint32(b[atCRC:], b.checksum())
}

func (b Batch) has(bit int16) bool   { return b.int16At(atAttributes)&bit != 0 }
func (b Batch) int16At(at int) int16 { return int16(binary.BigEndian.Uint16(b[at:])) }
func (b Batch) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }
