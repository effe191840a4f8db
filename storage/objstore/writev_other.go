//go:build !linux && !darwin

package objstore

import (
	"net"
	"os"
	"slices"
)

func writeParts(f *os.File, parts [][]byte) error {
	buffers := net.Buffers(slices.Clone(parts)) // WriteTo consumes its receiver
	_, err := buffers.WriteTo(f)
	return err
}
