package objstore

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync"
)

var errRevoked = errors.New("the request that carried this body is over")

// Body is the content of one object: parts in memory, or the start of a file.
// Copies of a Body share that content, which must not change while a [Store]
// call has it and may be reused as soon as the call returns. The zero Body is
// empty.
type Body struct {
	parts [][]byte
	file  *os.File
	size  int64
	crc   uint32
	loan  *loan // nil unless a Store lent the body to one attempt
}

// NewBody is the concatenation of parts. It copies nothing.
func NewBody(parts ...[]byte) Body {
	var crc uint32
	for _, part := range parts {
		crc = crc32.Update(crc, crc32.MakeTable(crc32.Castagnoli), part)
	}
	return SummedBody(crc, parts...)
}

// SummedBody is NewBody for a caller that already knows the CRC32C.
func SummedBody(crc uint32, parts ...[]byte) Body {
	b := Body{parts: parts, crc: crc}
	for _, part := range parts {
		b.size += int64(len(part))
	}
	return b
}

// FileBody is the first size bytes of f, which it reads once for the checksum.
// It neither moves nor closes f.
func FileBody(f *os.File, size int64) (Body, error) {
	if size < 0 {
		return Body{}, fmt.Errorf("checksum %s: negative size %d", f.Name(), size)
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	n, err := io.CopyBuffer(sum, io.NewSectionReader(f, 0, size), make([]byte, min(size+1, 256<<10)))
	if err != nil {
		return Body{}, fmt.Errorf("checksum %s: %w", f.Name(), err)
	}
	if n < size {
		return Body{}, fmt.Errorf("checksum %s: it holds %d of %d bytes: %w", f.Name(), n, size, io.ErrUnexpectedEOF)
	}
	return Body{file: f, size: size, crc: sum.Sum32()}, nil
}

// Size is the length in bytes.
func (b Body) Size() int64 { return b.size }

// CRC32C is the Castagnoli checksum of the content.
func (b Body) CRC32C() uint32 { return b.crc }

// Reader gives a fresh, independent reader. If a [Store] handed the body to a
// driver, the reader fails once that driver call has returned.
func (b Body) Reader() io.ReadSeeker {
	var content io.ReaderAt = &partsReader{parts: b.parts}
	if b.file != nil {
		content = b.file
	}
	return io.NewSectionReader(lentReader{content, b.loan}, 0, b.size)
}

// WriteToFile writes the content at f's position without copying the parts.
func (b Body) WriteToFile(f *os.File) error {
	return b.loan.use(func() error {
		if b.file == nil {
			return writeParts(f, b.parts)
		}
		_, err := io.CopyN(f, io.NewSectionReader(b.file, 0, b.size), b.size)
		return err
	})
}

// lend gives a copy of b that works until revoke is called. net/http may go on
// reading a request's body after the call has returned; without the loan it
// would send whatever the caller put in that memory next.
func (b Body) lend() (lent Body, revoke func()) {
	l := &loan{}
	b.loan = l
	return b, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.revoked = true
	}
}

// A loan is the right to touch a body's content.
type loan struct {
	mu      sync.Mutex // held across each use, which never waits for the network
	revoked bool
}

func (l *loan) use(touch func() error) error {
	if l == nil {
		return touch()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.revoked {
		return errRevoked
	}
	return touch()
}

type lentReader struct {
	content io.ReaderAt
	loan    *loan
}

func (r lentReader) ReadAt(p []byte, position int64) (n int, err error) {
	err = r.loan.use(func() error {
		n, err = r.content.ReadAt(p, position)
		return err
	})
	return n, err
}

// partsReader remembers its place, so that a sequential pass over many small
// parts stays linear. It serves one goroutine.
type partsReader struct {
	parts [][]byte
	index int   // the current part
	start int64 // where that part begins in the body
}

func (r *partsReader) ReadAt(p []byte, position int64) (int, error) {
	if position < r.start {
		r.index, r.start = 0, 0
	}
	n := 0
	for n < len(p) {
		if r.index == len(r.parts) {
			return n, io.EOF
		}
		part := r.parts[r.index]
		if within := position + int64(n) - r.start; within < int64(len(part)) {
			n += copy(p[n:], part[within:])
			continue
		}
		r.index++
		r.start += int64(len(part))
	}
	return n, nil
}
