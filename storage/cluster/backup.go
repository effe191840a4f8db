package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"varve/storage/objstore"
)

// RestoredKey is where a bucket that was made from a backup says so. A restored
// cluster keeps its id but goes on to reuse the names of objects, so that marker's
// twin, which is unique, tells its history from the original's.
const RestoredKey = "restored"

// ErrBackup means that a store holds a backup, from which nothing can be served.
var ErrBackup = errors.New("holds a backup, not a cluster")

// FindBackup gives the cluster that a backup was made of.
func FindBackup(ctx context.Context, backup *objstore.Store) (ID, error) {
	m, err := read(ctx, backup)
	if errors.Is(err, objstore.ErrNotFound) || err == nil && m.Role != holdsBackup {
		err = fmt.Errorf("there is no backup in %s: give the URL that `varve backup` was given", backup)
	}
	return m.ID, err
}

// MarkBackup makes sure that a store is new, or holds backups of the history in a bucket.
func MarkBackup(ctx context.Context, backup, bucket *objstore.Store, id ID) error {
	restored, err := readAt(ctx, bucket, RestoredKey)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) {
		return err
	}
	want := marker{id, holdsBackup, restored.Twin}
	got, err := read(ctx, backup)
	if errors.Is(err, objstore.ErrNotFound) {
		if err = checkEmpty(ctx, backup); err == nil {
			got, err = create(ctx, backup, want)
		}
	}
	switch {
	case err != nil || got == want:
		return err
	case got.Role != holdsBackup:
		return fmt.Errorf("%s holds a cluster: give the backup a prefix of its own", backup)
	case got.ID != id:
		return fmt.Errorf("%s holds backups of another cluster, %s: give each cluster a prefix of its own", backup, got.ID)
	}
	return fmt.Errorf("%s holds backups of this cluster on the other side of a restore: back it up to a new prefix", backup)
}

func checkEmpty(ctx context.Context, store *objstore.Store) error {
	for object, err := range store.List(ctx, "") {
		if err != nil {
			return err
		}
		if !strings.HasPrefix(object.Key, "probes/") {
			return fmt.Errorf("%s is not empty, as it holds %q: give a new prefix or directory", store, object.Key)
		}
	}
	return nil
}

// BeginRestore makes sure that the stores, which may be one, are empty or hold an
// unfinished restore from the same source. From then on no cluster is founded in the bucket.
func BeginRestore(ctx context.Context, bucket, journal *objstore.Store, id ID, source string) error {
	if err := cmp.Or(checkApart(bucket, journal), checkUnclaimed(ctx, bucket, journal, id)); err != nil {
		return err
	}
	source += " with its journal in " + journal.String() + ", "
	begun, err := readAt(ctx, bucket, RestoredKey)
	if err == nil && begun.ID == id && strings.HasPrefix(begun.Twin, source) {
		return nil
	}
	for _, store := range []*objstore.Store{bucket, journal} {
		if err := checkEmpty(ctx, store); err != nil {
			return err
		}
	}
	if err := mark(ctx, bucket, RestoredKey, marker{id, holdsBackup, source + rand.Text()}); err != nil {
		return err
	}
	return checkUnclaimed(ctx, bucket, journal, id) // a frontend may have started meanwhile
}

// checkUnclaimed refuses stores with a marker, but for the one that a restore
// leaves in the journal's store if it is cut off just before its end.
func checkUnclaimed(ctx context.Context, bucket, journal *objstore.Store, id ID) error {
	for _, store := range []*objstore.Store{bucket, journal} {
		switch m, err := read(ctx, store); {
		case errors.Is(err, objstore.ErrNotFound):
		case err != nil:
			return err
		case store == bucket || m != marker{id, holdsJournal, bucket.String()}:
			return fmt.Errorf("%s already holds a cluster or a backup: restore into a new prefix or directory", store)
		}
	}
	return nil
}

// FinishRestore writes the markers, without which no frontend starts on restored stores.
func FinishRestore(ctx context.Context, bucket, journal *objstore.Store, id ID) error {
	own := marker{ID: id}
	if journal != bucket {
		own = marker{id, holdsSegments, journal.String()}
		if err := mark(ctx, journal, Key, marker{id, holdsJournal, bucket.String()}); err != nil {
			return err
		}
	}
	return mark(ctx, bucket, Key, own)
}

// mark creates one of a restore's markers, which must not be another's already.
func mark(ctx context.Context, store *objstore.Store, key string, want marker) error {
	got, err := createAt(ctx, store, key, want)
	if err == nil && got != want {
		err = fmt.Errorf("a frontend or another restore began to use %s during this one: restore into a new prefix or directory", store)
	}
	return err
}

var roleNames = map[role]string{holdsAll: "everything", holdsSegments: "all but the journal", holdsJournal: "the journal", holdsBackup: "a backup"}

// Describe reads a marker.
func Describe(object []byte) (fields any, err error) {
	var m marker
	err = format.Open(object, &m)
	return struct {
		ID          ID
		Holds, Twin string
	}{m.ID, roleNames[m.Role], m.Twin}, err
}
