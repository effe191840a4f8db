package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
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
}

// Build encodes records as a batch at base offset 0. It numbers them in order
// and ignores their Offset. It panics on a codec that this package does not define.
func Build(records []Record, o BuildOptions) Batch {
	if !o.Idempotent {
		o.ProducerID, o.ProducerEpoch, o.BaseSequence = -1, -1, -1
	}
	base := int64(-1)
	if len(records) > 0 {
		base = records[0].Timestamp
	}
	latest := base
	b := make(Batch, HeaderSize)
	var fields []byte
	for i, r := range records {
		latest = max(latest, r.Timestamp)
		fields = appendFields(fields[:0], r, r.Timestamp-base, int64(i))
		b = appendBytes(b, fields)
	}
	if o.Codec != None {
		b = append(b[:HeaderSize], compress(o.Codec, b[HeaderSize:])...)
	}

	be := binary.BigEndian
	b.Place(0)
	be.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
	b[atMagic] = magic
	be.PutUint16(b[atAttributes:], uint16(o.Codec))
	be.PutUint32(b[atLastDelta:], uint32(len(records)-1))
	be.PutUint64(b[atBaseTimestamp:], uint64(base))
	be.PutUint64(b[atProducerID:], uint64(o.ProducerID))
	be.PutUint16(b[atProducerEpoch:], uint16(o.ProducerEpoch))
	be.PutUint32(b[atBaseSequence:], uint32(o.BaseSequence))
	be.PutUint32(b[atCount:], uint32(len(records)))
	b.seal(latest)
	return b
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

func appendBytes(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}

func compress(codec Codec, plain []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch codec {
	case Snappy:
		return snappy.Encode(nil, plain)
	case Gzip:
		w = gzip.NewWriter(&out)
	case LZ4:
		lw := lz4.NewWriter(&out)
		must(lw.Apply(lz4.BlockSizeOption(lz4.Block64Kb)))
		w = lw
	case Zstd:
		zw, err := zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithLowerEncoderMem(true))
		must(err)
		w = zw
	default:
		must(fmt.Errorf("%w: %s", ErrCodec, codec))
	}
	_, err := w.Write(plain)
	must(err)
	must(w.Close())
	return out.Bytes()
}

// must is for codecs that have constant options and write to memory.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("batch: %w", err))
	}
}
