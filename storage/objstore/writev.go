//go:build linux || darwin

package objstore

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// iovMax is the most buffers that one writev takes.
const iovMax = 1024

func writeParts(f *os.File, parts [][]byte) error {
	fd := int(f.Fd())
	for batch := range slices.Chunk(parts, iovMax) {
		n, err := unix.Writev(fd, batch)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: "write", Path: f.Name(), Err: err}
		}
		// Plain writes finish a short writev, or report what cut it short.
		n = max(n, 0)
		for _, part := range batch {
			if n < len(part) {
				if _, err := f.Write(part[n:]); err != nil {
					return err
				}
			}
			n = max(n-len(part), 0)
		}
	}
	return nil
}
