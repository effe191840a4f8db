package dir

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"

	"varve/protocol/buffer"
	"varve/storage/objstore"
)

// Large transfers go past the page cache where the file system lets them. A file is
// synced at once and mostly read once, and finding pages for it would cost more than
// all else that a frontend does with its bytes.
const (
	directFrom = 128 << 10
	// blockSize is the alignment that such transfers need, in memory and in the file.
	blockSize = 4 << 10
	stageSize = 1 << 20
)

// direct lends a second handle on f that bypasses the page cache, and aligned memory for
// size bytes, or for stageSize at a time. It gives errors.ErrUnsupported if the transfer
// should be done in the usual way.
func direct(f *os.File, flag int, size int64, transfer func(f *os.File, stage []byte) error) error {
	second, err := reopenDirect(f, flag)
	if err != nil {
		return errors.ErrUnsupported
	}
	room := int(min(size+2*blockSize, stageSize)) // a read is widened to whole blocks
	memory := buffer.Get(room + blockSize)
	defer buffer.Put(memory)
	err = transfer(second, memory[-uintptr(unsafe.Pointer(&memory[0]))%blockSize:][:room])
	if errors.Is(err, syscall.EINVAL) { // which is how a larger alignment is asked for
		err = errors.ErrUnsupported
	}
	return errors.Join(err, second.Close())
}

// writeContent fills an empty file.
func writeContent(f *os.File, body objstore.Body) error {
	if body.Size() < directFrom {
		return body.WriteToFile(f)
	}
	content := body.Reader()
	err := direct(f, os.O_WRONLY, body.Size(), func(blocks *os.File, stage []byte) error {
		for at := int64(0); at < body.Size(); at += stageSize {
			n, err := io.ReadFull(content, stage[:min(stageSize, body.Size()-at)])
			whole := n - n%blockSize
			if err == nil {
				_, err = blocks.WriteAt(stage[:whole], at)
			}
			if err == nil {
				_, err = f.WriteAt(stage[whole:n], at+int64(whole))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return body.WriteToFile(f)
	}
	return err
}

// file is an object that is open for reading.
type file struct {
	*os.File
	size int64
	// read counts bytes. A file that is read over and over is worth the page cache.
	read atomic.Int64
}

func (f *file) ReadAt(p []byte, position int64) (n int, err error) {
	if len(p) < directFrom || position+int64(len(p)) > f.size || f.read.Add(int64(len(p))) > 2*f.size {
		return f.File.ReadAt(p, position)
	}
	err = direct(f.File, os.O_RDONLY, int64(len(p)), func(f *os.File, stage []byte) error {
		for n < len(p) {
			at := position + int64(n)
			skip := int(at % blockSize)
			want := min(skip+len(p)-n, stageSize)
			// At the file's end, this reads less than it asks for, and says so.
			if got, err := f.ReadAt(stage[:(want+blockSize-1)/blockSize*blockSize], at-int64(skip)); got < want {
				return err
			}
			n += copy(p[n:], stage[skip:want])
		}
		return nil
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return f.File.ReadAt(p, position)
	}
	return n, err
}
