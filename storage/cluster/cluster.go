// Package cluster ties a bucket and a journal store together under one
// identity, so that neither is ever used with a stranger.
package cluster

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"

	"varve/storage/codec"
	"varve/storage/objstore"
)

// ID names a cluster for as long as its bucket exists.
type ID [16]byte

// String spells the id as Kafka does.
func (id ID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Code implements codec.Value.
func (id *ID) Code(c *codec.Codec) { codec.Fixed(c, id[:]) }

// Key is where a store keeps its marker.
const Key = "cluster"

var format = codec.Format{Magic: "VRVM", Version: 1}

// role says what a store holds for its cluster.
type role uint8

const (
	holdsAll role = iota
	holdsSegments
	holdsJournal
	holdsBackup
)

// marker is the content of Key.
type marker struct {
	ID   ID
	Role role
	Twin string // where the other store was at creation; for messages only, as addresses change
}

func (m *marker) Code(c *codec.Codec) {
	m.ID.Code(c)
	codec.Uint(c, &m.Role)
	codec.String(c, &m.Twin)
}

// Establish gives the id of the cluster in the two stores, which may be one,
// and founds a cluster if both are new.
//
// The journal's marker is created first: only that store is trusted to pick
// one winner, and it makes a marked bucket with an unmarked journal store
// proof of a wrong --journal rather than of an interrupted first start.
func Establish(ctx context.Context, bucket, journal *objstore.Store) (ID, error) {
	if id, err := Find(ctx, bucket, journal); !errors.Is(err, objstore.ErrNotFound) {
		return id, err
	}
	own, err := found(ctx, bucket, journal)
	if err != nil {
		return ID{}, err
	}
	return own.match(ctx, bucket, journal)
}

// Find is Establish for stores that are not yet known to be fit: it writes
// nothing, and gives [objstore.ErrNotFound] if the bucket has no cluster.
func Find(ctx context.Context, bucket, journal *objstore.Store) (ID, error) {
	own, err := read(ctx, bucket)
	if err != nil {
		return ID{}, err
	}
	return own.match(ctx, bucket, journal)
}

// match checks that the stores are those that the bucket's marker describes.
func (m *marker) match(ctx context.Context, bucket, journal *objstore.Store) (ID, error) {
	switch {
	case m.Role == holdsBackup:
		return ID{}, fmt.Errorf("%s %w: `varve restore` makes a cluster's bucket from it", bucket, ErrBackup)
	case m.Role == holdsJournal:
		return ID{}, fmt.Errorf("%s holds only the journal of a cluster: pass it as --journal, with --bucket %s", bucket, m.Twin)
	case m.Role == holdsSegments && journal == bucket:
		return ID{}, fmt.Errorf("the cluster in %s keeps its journal elsewhere: pass --journal (it was created with %s)", bucket, m.Twin)
	case m.Role == holdsAll && journal != bucket:
		return ID{}, fmt.Errorf("the cluster in %s keeps its journal in the bucket: drop --journal", bucket)
	case m.Role == holdsAll:
		return m.ID, nil
	}
	twin, err := read(ctx, journal)
	if errors.Is(err, objstore.ErrNotFound) || err == nil && (twin.ID != m.ID || twin.Role != holdsJournal) {
		return ID{}, fmt.Errorf("%s is not the journal of the cluster in %s: correct --journal (it was created with %s)", journal, bucket, m.Twin)
	}
	return m.ID, err
}

// found creates the markers, or adopts those of a frontend that got there first.
func found(ctx context.Context, bucket, journal *objstore.Store) (marker, error) {
	if used, err := firstUsed(ctx, bucket, journal); err != nil {
		return marker{}, err
	} else if used != nil {
		// Another frontend may have founded the cluster since we looked.
		own, err := read(ctx, bucket)
		if errors.Is(err, objstore.ErrNotFound) {
			err = fmt.Errorf("%s holds a cluster's data, but %s has no %q object: correct --bucket and --journal, or restore that object", used, bucket, Key)
		}
		return own, err
	}
	if _, err := readAt(ctx, bucket, RestoredKey); err == nil {
		return marker{}, fmt.Errorf("%s has no %q object, as a restore into it has not finished: wait for `varve restore`, or run it again", bucket, Key)
	} else if !errors.Is(err, objstore.ErrNotFound) {
		return marker{}, err
	}
	var id ID
	_, _ = rand.Read(id[:]) // never fails
	if journal == bucket {
		return create(ctx, bucket, marker{ID: id})
	}
	if err := checkApart(bucket, journal); err != nil {
		return marker{}, err
	}
	twin, err := create(ctx, journal, marker{id, holdsJournal, bucket.String()})
	if err != nil {
		return marker{}, err
	}
	if twin.Role != holdsJournal {
		return marker{}, fmt.Errorf("%s is the bucket of another cluster: give --journal a place of its own", journal)
	}
	return create(ctx, bucket, marker{twin.ID, holdsSegments, journal.String()})
}

func checkApart(bucket, journal *objstore.Store) error {
	if journal != bucket && journal.String() == bucket.String() {
		return fmt.Errorf("--journal and --bucket both name %s: drop --journal", bucket)
	}
	return nil
}

// firstUsed gives a store that already holds entries or checkpoints, if any.
func firstUsed(ctx context.Context, bucket, journal *objstore.Store) (*objstore.Store, error) {
	for _, place := range []struct {
		store  *objstore.Store
		folder string
	}{{journal, "journal/"}, {bucket, "checkpoints/"}} {
		for _, err := range place.store.List(ctx, place.folder) {
			return place.store, err
		}
	}
	return nil, nil
}

func create(ctx context.Context, store *objstore.Store, m marker) (marker, error) {
	return createAt(ctx, store, Key, m)
}

func createAt(ctx context.Context, store *objstore.Store, key string, m marker) (marker, error) {
	err := store.Create(ctx, key, objstore.NewBody(format.Seal(nil, &m)))
	if errors.Is(err, objstore.ErrExists) {
		return readAt(ctx, store, key)
	}
	return m, err
}

func read(ctx context.Context, store *objstore.Store) (marker, error) { return readAt(ctx, store, Key) }

func readAt(ctx context.Context, store *objstore.Store, key string) (m marker, err error) {
	b, err := store.Read(ctx, key)
	if err == nil {
		err = format.Open(b, &m)
	}
	if err != nil {
		return m, fmt.Errorf("read %q in %s: %w", key, store, err)
	}
	return m, nil
}
