package segment

import (
	"errors"
	"fmt"

	"varve/storage/cluster"
	"varve/storage/codec"
)

// ReadHeader says which segment an object is, and where its first batch starts.
func ReadHeader(object []byte) (_ cluster.ID, _ ID, size int, err error) {
	// A header does not state its size, but only one size makes its checksum hold.
	for size := range min(len(object), MaxHeaderSize) + 1 {
		var h header
		if err := format.Open(object[:size], &h); !errors.Is(err, codec.ErrCorrupt) {
			return h.Cluster, h.ID, size, err
		}
	}
	return cluster.ID{}, ID{}, 0, fmt.Errorf("header: %w: checksum mismatch", codec.ErrCorrupt)
}
