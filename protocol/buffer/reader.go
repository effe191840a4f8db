package buffer

import (
	"bufio"
	"errors"
	"io"
)

const (
	readAheadBytes = 16 << 10
	// Growth is how many times more memory a peer gets than it has sent bytes.
	Growth = 4
)

// Reader reads a peer's frames into recycled slices.
//
// It allocates for bytes that have arrived and not for a stated size. Earlier
// frames count, so a steady producer's are read straight into their slices.
type Reader struct {
	*bufio.Reader
	largest int // frame read so far
}

// NewReader returns a Reader of r.
func NewReader(r io.Reader) *Reader {
	return &Reader{Reader: bufio.NewReaderSize(r, readAheadBytes)}
}

// Take reads size bytes into a slice from Get, which the caller then owns. Before
// each allocation it calls reserve, if not nil, with the number of bytes that the
// slice grows by.
func (r *Reader) Take(size int, reserve func(n int) error) ([]byte, error) {
	arrived, err := r.Peek(min(size, readAheadBytes))
	if err != nil {
		return nil, InFrame(err)
	}
	var frame []byte
	for len(frame) < size {
		filled := len(frame)
		room := min(size, Growth*max(len(arrived), filled, r.largest))
		if reserve != nil {
			if err := reserve(room - filled); err != nil {
				Put(frame)
				return nil, err
			}
		}
		grown := Get(room)
		copy(grown, frame)
		Put(frame)
		frame = grown
		if _, err := io.ReadFull(r, frame[filled:]); err != nil {
			Put(frame)
			return nil, InFrame(err)
		}
	}
	r.largest = max(r.largest, size)
	return frame, nil
}

// InFrame words a read's error for the middle of a frame, where no stream should end.
func InFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
