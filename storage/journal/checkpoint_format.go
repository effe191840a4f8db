package journal

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/s2"

	"varve/storage/cluster"
	"varve/storage/codec"
)

// A checkpoint object is
//
//	header, framed as VRVC (34 bytes) | S2 stream
//
// and the stream holds the machine's snapshot, which must mark its own end. S2
// gives each block a CRC32C, and keeps up with the network in both directions.
var checkpointFormat = codec.Format{Magic: "VRVC", Version: 1}

const checkpointBlockSize = 256 << 10

type checkpointHeader struct {
	Cluster  cluster.ID
	Position Position
}

func (h *checkpointHeader) Code(c *codec.Codec) {
	h.Cluster.Code(c)
	var position [8]byte
	binary.BigEndian.PutUint64(position[:], uint64(h.Position))
	if codec.Fixed(c, position[:]); c.Reading() {
		h.Position = Position(binary.BigEndian.Uint64(position[:]))
	}
}

func writeCheckpoint(to io.WriteSeeker, header checkpointHeader, snapshot func(io.Writer) error) (size int64, err error) {
	out := bufio.NewWriter(to)
	_, _ = out.Write(checkpointFormat.Seal(nil, &header)) // Flush reports
	stream := s2.NewWriter(out, s2.WriterConcurrency(1), s2.WriterBlockSize(checkpointBlockSize))
	if err := errors.Join(snapshot(stream), stream.Close(), out.Flush()); err != nil {
		return 0, err
	}
	return to.Seek(0, io.SeekCurrent)
}

func openCheckpoint(object io.Reader, want checkpointHeader, use func(io.Reader) error) error {
	source := &watchedReader{Reader: object}
	expected := checkpointFormat.Seal(nil, &want)
	header := make([]byte, len(expected))
	_, err := io.ReadFull(source, header)
	if err == nil && !bytes.Equal(header, expected) {
		var got checkpointHeader
		if err := checkpointFormat.Open(header, &got); err != nil {
			return err
		}
		return misplaced(got.Cluster, got.Position)
	}
	stream := &watchedReader{Reader: s2.NewReader(source, s2.ReaderMaxBlockSize(checkpointBlockSize))}
	if err == nil {
		err = use(stream)
	}
	switch {
	case source.err != nil:
		return source.err
	case stream.err != nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: %w", codec.ErrCorrupt, err)
	}
	return err
}

// watchedReader remembers a failure, so that a failed read, a damaged stream
// and a failure of the reader's own can be told apart afterwards.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	if err != nil && err != io.EOF {
		r.err = err
	}
	return n, err
}
