package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"varve/protocol/buffer"
)

// Codec is a compression format, numbered as in a batch's attributes.
type Codec int8

// The codecs that Kafka defines.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = [...]string{"none", "gzip", "snappy", "lz4", "zstd"}

// String returns the codec's name in Kafka's compression.type setting.
func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return codecNames[c]
}

const (
	// MaxDecompressedBytes is the most that one batch's records may expand to.
	MaxDecompressedBytes = 64 << 20
	// usualBytes holds any batch from a client with default settings.
	usualBytes = 4 << 20
)

var errNoRoom = errors.New("output does not fit")

// expand runs a decoder into a pooled buffer of some size.
func expand(room int, codec Codec, src []byte) ([]byte, error) {
	if codec > Zstd {
		return nil, fmt.Errorf("%w: %s", ErrCodec, codec)
	}
	dst := buffer.Get(room)
	n, err := decoders[codec](dst, src)
	if err == nil {
		return dst[:n], nil
	}
	buffer.Put(dst)
	switch {
	case !errors.Is(err, errNoRoom):
		err = fmt.Errorf("%w: decompressing %s: %w", ErrInvalid, codec, err)
	case room == MaxDecompressedBytes:
		err = fmt.Errorf("%w: it expands to more than %d bytes", ErrTooLarge, MaxDecompressedBytes)
	}
	return nil, err
}

// decoders expand src into dst and return the length, or errNoRoom.
var decoders = [...]func(dst, src []byte) (int, error){
	Gzip: decodeGzip, Snappy: decodeSnappy, LZ4: decodeLZ4, Zstd: decodeZstd,
}

var (
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
	lz4Readers  = sync.Pool{New: func() any { return lz4.NewReader(nil) }}

	// zstdDecoder starts no goroutines, and uses the output as its window. It
	// is made at start-up so that it belongs to no synctest bubble.
	zstdDecoder = func() *zstd.Decoder {
		d, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
		must(err)
		return d
	}()
)

func decodeGzip(dst, src []byte) (int, error) {
	r, _ := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(r)
	if err := r.Reset(bytes.NewReader(src)); err != nil {
		return 0, err
	}
	return readAll(dst, r)
}

func decodeLZ4(dst, src []byte) (int, error) {
	r, _ := lz4Readers.Get().(*lz4.Reader)
	defer lz4Readers.Put(r)
	defer r.Reset(nil)
	r.Reset(bytes.NewReader(src))
	return readAll(dst, r)
}

// readAll differs from io.ReadFull in telling a stream's end from its being cut off.
func readAll(dst []byte, r io.Reader) (int, error) {
	for filled := 0; ; {
		into := dst[filled:]
		if len(into) == 0 {
			into = make([]byte, 1) // to see whether the stream ends just here
		}
		n, err := r.Read(into)
		filled += n
		switch {
		case filled > len(dst):
			return 0, errNoRoom
		case errors.Is(err, io.EOF):
			return filled, nil
		case err != nil:
			return 0, err
		}
	}
}

func decodeZstd(dst, src []byte) (int, error) {
	out, err := zstdDecoder.DecodeAll(src, dst[:0])
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(out) > len(dst) {
		return 0, errNoRoom
	}
	if len(out) > 0 && &out[0] != &dst[0] {
		copy(dst, out) // Near the end of dst the decoder moves, for working space.
	}
	return len(out), err
}

// Java's snappy stream is this magic, two int32 versions, and then blocks that
// each follow their int32 length. Other clients send one bare block.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = 16
)

func decodeSnappy(dst, src []byte) (int, error) {
	if len(src) < xerialHeaderSize || string(src[:len(xerialMagic)]) != xerialMagic {
		return decodeSnappyBlock(dst, src)
	}
	filled := 0
	for src = src[xerialHeaderSize:]; len(src) > 0; {
		if len(src) < 4 || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-4) {
			return 0, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		n, err := decodeSnappyBlock(dst[filled:], src[4:end])
		if err != nil {
			return 0, err
		}
		filled, src = filled+n, src[end:]
	}
	return filled, nil
}

func decodeSnappyBlock(dst, src []byte) (int, error) {
	n, err := snappy.DecodedLen(src)
	if err != nil {
		return 0, err
	}
	if n > len(dst) {
		return 0, errNoRoom
	}
	// The default decoder also takes S2's extensions, which consumers cannot read.
	_, err = snappy.DecodeStrict(dst, src)
	return n, err
}
