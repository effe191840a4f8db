package dir

import (
	"errors"
	"io"
	"os"
	"syscall"
	"unsafe"

	"varve/protocol/buffer"
	"varve/storage/objstore"
)

const (
	// directFrom is the size from which a file is written past the page cache. It is
	// synced at once anyway, and finding pages for it costs more than all else that a
	// frontend does with the bytes.
	directFrom = 256 << 10
	// blockSize is the alignment that such writes need, in memory and in the file.
	blockSize = 4 << 10
	stageSize = 2 << 20
)

// writeContent fills an empty file, directly if it is large and its file system can.
func writeContent(f *os.File, body objstore.Body) error {
	if body.Size() < directFrom || setDirect(f, true) != nil {
		return body.WriteToFile(f)
	}
	err := writeBlocks(f, body)
	if !errors.Is(err, syscall.EINVAL) { // which is how a larger alignment is asked for
		return err
	}
	if err := errors.Join(setDirect(f, false), f.Truncate(0)); err != nil {
		return err
	}
	return body.WriteToFile(f)
}

// writeBlocks writes whole blocks from aligned memory, and cuts off the last one's
// padding. It leaves f's position alone.
func writeBlocks(f *os.File, body objstore.Body) error {
	memory := buffer.Get(stageSize + blockSize)
	defer buffer.Put(memory)
	stage := memory[-uintptr(unsafe.Pointer(&memory[0]))%blockSize:][:stageSize]
	content := body.Reader()
	for at := int64(0); at < body.Size(); at += stageSize {
		n, err := io.ReadFull(content, stage[:min(stageSize, body.Size()-at)])
		if err != nil {
			return err
		}
		padded := (n + blockSize - 1) / blockSize * blockSize
		clear(stage[n:padded])
		if _, err := f.WriteAt(stage[:padded], at); err != nil {
			return err
		}
	}
	return f.Truncate(body.Size())
}
