// Package segment is the container in which record batches are stored: a short
// header, then Kafka v2 batches back to back.
//
// A segment does not describe itself further. The index says which byte ranges
// hold which offsets, and each batch carries its own CRC32C.
package segment

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"varve/protocol/batch"
	"varve/storage/cluster"
	"varve/storage/codec"
	"varve/storage/journal"
)

// Kind is how a segment came to be, and so where it is kept.
type Kind uint8

// The kinds of segment.
const (
	// Inline is a journal entry that carries batches.
	Inline Kind = iota
	// Uploaded is a sealed active segment: batches of any partitions, as they were produced.
	Uploaded
	// Archive is written by a merge, sorted by partition.
	Archive
	// Marker is the end of a transaction, which no object holds until it is merged.
	Marker
)

// Folders gives the bucket's folder for each kind that is an object of its own.
var Folders = [...]string{Uploaded: "segments/", Archive: "archives/", Marker: ""}

// ID names a segment. An inline one has no owner, and its number is its position.
type ID struct {
	Kind   Kind
	Owner  journal.Incarnation
	Number uint64
}

// InlineAt names the journal entry at a position as a segment.
func InlineAt(p journal.Position) ID { return ID{Kind: Inline, Number: uint64(p)} }

// Key is the segment's object, in the journal's store if it is inline and in
// the bucket otherwise.
func (id ID) Key() string {
	if id.Kind == Inline {
		return journal.EntryKey(journal.Position(id.Number))
	}
	return fmt.Sprintf("%s%010d-%012d", Folders[id.Kind], id.Owner, id.Number)
}

// ParseKey names the object at a key of the given kind's folder. It refuses
// keys that Key would not give.
func ParseKey(kind Kind, key string) (ID, bool) {
	id := ID{Kind: kind}
	_, err := fmt.Sscanf(key, Folders[kind]+"%d-%d", &id.Owner, &id.Number)
	return id, err == nil && id.Key() == key
}

// Compare orders ids by kind, owner and number.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Owner, other.Owner), cmp.Compare(id.Number, other.Number))
}

// Code implements codec.Value.
func (id *ID) Code(c *codec.Codec) { id.CodeAfter(c, ID{}) }

// CodeAfter codes the id by its distance from the one before it in a list.
func (id *ID) CodeAfter(c *codec.Codec, before ID) {
	codec.Uint(c, &id.Kind)
	codec.Delta(c, &id.Owner, before.Owner)
	codec.Delta(c, &id.Number, before.Number)
	if id.Kind > Marker {
		c.Fail("segment kind %d", id.Kind)
	}
}

// CodeList codes a list of ids, compactly if they are in order.
func CodeList(c *codec.Codec, ids *[]ID) {
	var before ID
	codec.ListOf(c, ids, func(c *codec.Codec, id *ID) {
		id.CodeAfter(c, before)
		before = *id
	})
}

var format = codec.Format{Magic: "VRVS", Version: 1}

type header struct {
	Cluster cluster.ID
	ID      ID
}

func (h *header) Code(c *codec.Codec) {
	h.Cluster.Code(c)
	h.ID.Code(c)
}

// Header is how an uploaded or archive segment starts.
func Header(cluster cluster.ID, id ID) []byte { return format.Seal(nil, &header{cluster, id}) }

// MaxHeaderSize bounds a header, and is less than any header and batch together.
const MaxHeaderSize = 48

// CheckHeader makes sure that the first bytes of an object are those of the
// segment that it is read as.
func CheckHeader(prefix []byte, cluster cluster.ID, id ID) error {
	want := Header(cluster, id)
	if bytes.HasPrefix(prefix, want) {
		return nil
	}
	var got header
	if err := format.Open(prefix[:min(len(prefix), len(want))], &got); err != nil {
		return fmt.Errorf("header: %w", err)
	}
	return fmt.Errorf("%w: its header is that of %s in cluster %s", codec.ErrCorrupt, got.ID.Key(), got.Cluster)
}

// Place checks the batches of a segment that fill b and gives them consecutive offsets from
// base, in place. It gives the offset after the last.
func Place(id ID, b []byte, base int64) (next int64, err error) {
	stamp, stamped := id.stamp(), id.Kind == Uploaded || id.Kind == Archive
	for next = base; len(b) > 0; {
		var first batch.Batch
		if first, b, err = batch.Next(b); err == nil {
			err = first.Verify()
		}
		if err == nil && stamped && first.Stamp() != stamp {
			err = errors.New("it belongs to another segment")
		}
		if err != nil {
			return 0, fmt.Errorf("%w: batch at offset %d: %w", codec.ErrCorrupt, next, err)
		}
		first.Place(next)
		next += int64(first.Span())
	}
	return next, nil
}
