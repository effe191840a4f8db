package segment

import (
	"varve/protocol/batch"
	"varve/storage/journal"
)

// MarkerSize is the size of every marker.
const MarkerSize = batch.MarkerSize

// MarkerOf names the segment that holds only the end of a transaction. It is
// stored nowhere: its id says all that is in it.
func MarkerOf(producerID int64, epoch int16, commit bool) ID {
	id := ID{Kind: Marker, Owner: journal.Incarnation(producerID), Number: uint64(epoch) << 1}
	if commit {
		id.Number++
	}
	return id
}

// MarkerBytes gives the contents of a marker's segment.
func (id ID) MarkerBytes(timestamp int64) []byte {
	return batch.Marker(int64(id.Owner), int16(id.Number>>1), id.Number&1 != 0, timestamp)
}
