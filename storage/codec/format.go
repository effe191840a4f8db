package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// ErrNewer means that intact bytes were written by a later release.
var ErrNewer = errors.New("written by a newer release of Varve; upgrade this frontend")

// Format frames a stored value:
//
//	magic (4) | version (u16, big-endian) | value | CRC32C of all before (u32, big-endian)
type Format struct {
	Magic   string
	Version uint16
}

// Sizes of the frame around a value.
const (
	PrefixSize = 6
	SuffixSize = 4
)

// Checksum is the CRC32C of b, continued from sum.
func Checksum(sum uint32, b []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), b)
}

// Seal appends v, framed, to dst.
func (f Format) Seal(dst []byte, v Value) []byte {
	start := len(dst)
	dst = binary.BigEndian.AppendUint16(append(dst, f.Magic...), f.Version)
	dst = Append(dst, v)
	return binary.BigEndian.AppendUint32(dst, Checksum(0, dst[start:]))
}

// Open checks the frame that fills b and decodes its value into v.
func (f Format) Open(b []byte, v Value) error {
	if len(b) < PrefixSize+SuffixSize || string(b[:len(f.Magic)]) != f.Magic {
		return fmt.Errorf("%w: does not start with %q", ErrCorrupt, f.Magic)
	}
	end := len(b) - SuffixSize
	if binary.BigEndian.Uint32(b[end:]) != Checksum(0, b[:end]) {
		return fmt.Errorf("%w: checksum mismatch", ErrCorrupt)
	}
	if version := binary.BigEndian.Uint16(b[len(f.Magic):]); version != f.Version {
		return fmt.Errorf("%s version %d: %w", f.Magic, version, ErrNewer)
	}
	return Decode(b[PrefixSize:end], v)
}
