package segment

import (
	"hash/crc32"

	"varve/protocol/batch"
	"varve/storage/codec"
)

// combineFrom is the size from which arithmetic on a batch's CRC is cheaper than
// reading the batch again.
const combineFrom = 8 << 10

// stamp is what every batch of an object of its own carries, so that an intact
// batch of another segment, as a disk gives after losing a write, is not served.
func (id ID) stamp() uint32 { return codec.Checksum(0, codec.Append(make([]byte, 0, 24), &id)) }

// Seal stamps runs of whole, verified batches as a segment's, and gives the CRC32C
// of its header followed by them, which the store checks the upload against.
//
// For the most part that is derived from the batches' own CRCs. This saves a pass
// over the bytes, and lets the store refuse any that changed in memory.
func Seal(id ID, header []byte, runs ...[]byte) uint32 {
	sum, stamp := codec.Checksum(0, header), id.stamp()
	for _, rest := range runs {
		for len(rest) > 0 {
			size, _ := batch.Size(rest)
			b := batch.Batch(rest[:size])
			b.SetStamp(stamp)
			if rest = rest[size:]; size < combineFrom {
				sum = codec.Checksum(sum, b)
				continue
			}
			crc, from := b.CRC()
			sum = shift(codec.Checksum(sum, b[:from]), size-from) ^ crc
		}
	}
	return sum
}

// A CRC is a polynomial over GF(2), with x^0 in its top bit. That of a followed by
// b is CRC(a)·x^(8·len(b)) + CRC(b), modulo Castagnoli's polynomial.

// bytePowers holds x^(8·2^i).
var bytePowers = func() (powers [31]uint32) {
	powers[0] = 1 << (31 - 8)
	for i := 1; i < len(powers); i++ {
		powers[i] = multiply(powers[i-1], powers[i-1])
	}
	return powers
}()

// shift multiplies a CRC by x^(8·bytes).
func shift(crc uint32, bytes int) uint32 {
	for i := 0; bytes > 0; i, bytes = i+1, bytes>>1 {
		if bytes&1 != 0 {
			crc = multiply(crc, bytePowers[i])
		}
	}
	return crc
}

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
