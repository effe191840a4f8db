package batch

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// BuildOptions shape a batch. The zero value gives an uncompressed batch from
// a producer that is not idempotent.
type BuildOptions struct {
	Codec Codec
	// The producer's fields count only if Idempotent is set.
	ProducerID    int64
	ProducerEpoch int16
	BaseSequence  int32
	Idempotent    bool
	Transactional bool
	// LogAppendTime says that the records' one timestamp is the broker's.
	LogAppendTime bool

	control bool
}

func (o BuildOptions) attributes() uint16 {
	attributes := uint16(o.Codec)
	if o.LogAppendTime {
		attributes |= logAppendTimeBit
	}
	if o.Transactional {
		attributes |= transactionalBit
	}
	if o.control {
		attributes |= controlBit
	}
	return attributes
}

// Build encodes records as a batch at base offset 0. It numbers them in order
// and ignores their Offset. It panics on a codec that this package does not define.
func Build(records []Record, o BuildOptions) Batch {
	var b Builder
	for i, r := range records {
		b.Add(r, int32(i))
	}
	return b.Finish(nil, int32(len(records)), o)
}

// MarkerSize is the size of what Marker gives.
const MarkerSize = HeaderSize + 17

// Marker builds the control batch that ends a producer's transaction.
func Marker(producerID int64, epoch int16, commit bool, timestamp int64) Batch {
	key := []byte{0, 0, 0, 0} // a version, and the type
	if commit {
		key[3] = 1
	}
	value := make([]byte, 6) // a version, and the coordinator's epoch
	return Build([]Record{{Timestamp: timestamp, Key: key, Value: value}}, BuildOptions{
		ProducerID: producerID, ProducerEpoch: epoch, BaseSequence: -1, Idempotent: true, Transactional: true, control: true,
	})
}

// MaxSpan is the most offsets that one batch can cover.
const MaxSpan = math.MaxInt32

// Builder encodes batches, one after another, reusing its memory.
type Builder struct {
	records       []byte
	count         int32
	first, latest int64 // timestamps
	compressor
}

// Add appends a record at a distance from the batch's base offset. Distances
// must ascend.
func (b *Builder) Add(r Record, offsetDelta int32) {
	if b.count == 0 {
		b.first, b.latest = r.Timestamp, r.Timestamp
	}
	b.records = binary.AppendVarint(b.records, int64(fieldsSize(&r, r.Timestamp-b.first, int64(offsetDelta))))
	b.records = appendFields(b.records, r, r.Timestamp-b.first, int64(offsetDelta))
	b.count, b.latest = b.count+1, max(b.latest, r.Timestamp)
}

// SizeWith is the size of the uncompressed batch if r were its next and last record.
func (b *Builder) SizeWith(r *Record) int {
	var timestampDelta int64
	if b.count > 0 {
		timestampDelta = r.Timestamp - b.first
	}
	return HeaderSize + len(b.records) + sizeWithLength(fieldsSize(r, timestampDelta, int64(b.count)))
}

// Len is the size of the records added so far, before compression.
func (b *Builder) Len() int { return len(b.records) }

// Finish gives the batch, at base offset 0 and covering span offsets, in dst's
// memory. It leaves the builder empty.
func (b *Builder) Finish(dst []byte, span int32, o BuildOptions) Batch {
	if !o.Idempotent {
		o.ProducerID, o.ProducerEpoch, o.BaseSequence = -1, -1, -1
	}
	if b.count == 0 {
		b.first, b.latest = noTimestamp, noTimestamp
	}
	out := Batch(b.compress(append(dst[:0], make([]byte, HeaderSize)...), o.Codec, b.records))
	be := binary.BigEndian
	out.Place(0)
	be.PutUint32(out[atLength:], uint32(len(out)-atLeaderEpoch))
	out[atMagic] = magic
	be.PutUint16(out[atAttributes:], o.attributes())
	be.PutUint32(out[atLastDelta:], uint32(span-1))
	be.PutUint64(out[atBaseTimestamp:], uint64(b.first))
	be.PutUint64(out[atProducerID:], uint64(o.ProducerID))
	be.PutUint16(out[atProducerEpoch:], uint16(o.ProducerEpoch))
	be.PutUint32(out[atBaseSequence:], uint32(o.BaseSequence))
	be.PutUint32(out[atCount:], uint32(b.count))
	out.seal(b.latest)
	b.records, b.count = b.records[:0], 0
	return out
}

func appendFields(dst []byte, r Record, timestampDelta, offsetDelta int64) []byte {
	dst = append(dst, 0)
	dst = binary.AppendVarint(dst, timestampDelta)
	dst = binary.AppendVarint(dst, offsetDelta)
	dst = appendBytes(dst, r.Key)
	dst = appendBytes(dst, r.Value)
	dst = binary.AppendVarint(dst, int64(len(r.Headers)))
	for _, h := range r.Headers {
		dst = append(binary.AppendVarint(dst, int64(len(h.Key))), h.Key...)
		dst = appendBytes(dst, h.Value)
	}
	return dst
}

// fieldsSize is how much appendFields adds. Null takes as much room as empty.
func fieldsSize(r *Record, timestampDelta, offsetDelta int64) int {
	size := 1 + varintSize(timestampDelta) + varintSize(offsetDelta) +
		sizeWithLength(len(r.Key)) + sizeWithLength(len(r.Value)) + varintSize(int64(len(r.Headers)))
	for _, h := range r.Headers {
		size += sizeWithLength(len(h.Key)) + sizeWithLength(len(h.Value))
	}
	return size
}

func sizeWithLength(n int) int { return varintSize(int64(n)) + n }

func varintSize(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }

func appendBytes(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}
