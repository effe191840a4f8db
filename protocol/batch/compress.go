package batch

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// compressor keeps each codec's state, which is costly to make, between batches.
type compressor struct {
	writers [Zstd + 1]resettable
}

type resettable interface {
	io.WriteCloser
	Reset(io.Writer)
}

// compress appends plain to dst, in a codec.
func (c *compressor) compress(dst []byte, codec Codec, plain []byte) []byte {
	switch codec {
	case None:
		return append(dst, plain...)
	case Snappy:
		return append(dst, snappy.Encode(nil, plain)...)
	}
	out, w := bytes.NewBuffer(dst), c.writer(codec)
	w.Reset(out)
	_, err := w.Write(plain)
	must(err)
	must(w.Close())
	return out.Bytes()
}

func (c *compressor) writer(codec Codec) resettable {
	if codec < Gzip || codec > Zstd {
		must(fmt.Errorf("%w: %s", ErrCodec, codec))
	}
	if c.writers[codec] != nil {
		return c.writers[codec]
	}
	switch codec {
	case Gzip:
		c.writers[codec] = gzip.NewWriter(nil)
	case LZ4:
		w := lz4.NewWriter(nil)
		must(w.Apply(lz4.BlockSizeOption(lz4.Block64Kb)))
		c.writers[codec] = w
	default:
		w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithLowerEncoderMem(true))
		must(err)
		c.writers[codec] = w
	}
	return c.writers[codec]
}

// must is for codecs that have constant options and write to memory.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("batch: %w", err))
	}
}
