// Package index is the state that the journal replicates: topics, where each
// offset is stored, which segments are alive, and producers' sequences. It
// defines the commands that change that state, and applies them.
//
// Applying is a pure function of the state and the entry: it reads no flag,
// clock or random number, and no result depends on the order of a map.
//
// Changes are made in memory and written behind to bbolt, which therefore stays
// off the acknowledgement path.
package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"varve/storage/codec"
	"varve/storage/journal"
)

const (
	databaseFile = "index.db"
	saveInterval = 5 * time.Second
)

// Index is one frontend's copy of the state. It implements journal.Machine.
//
// Lock order: file, mu, watchers.mu.
type Index struct {
	dir           string
	log           *zap.Logger
	watchers      watchers
	catalog       *Index // set by OpenGroups
	onUsersChange func() // set by WatchUsers
	// file is held while the database is written, copied or replaced.
	file       chan struct{}
	stopSaving context.CancelFunc
	saving     sync.WaitGroup

	accessVersion atomic.Uint64

	mu        sync.RWMutex // guards the rest
	state     *state
	snapshots int // captured but not yet written out
}

// Open opens the index in a directory. If it was closed cleanly and is intact it
// also gives the head that Close was given; otherwise it starts empty.
func Open(dir string, log *zap.Logger) (ix *Index, head []byte, err error) {
	ix = &Index{dir: dir, log: log, file: make(chan struct{}, 1)}
	if head, err = takeSeal(dir); err == nil {
		ix.state, err = openState(ix.path(databaseFile))
	}
	if err != nil {
		if !errors.Is(err, os.ErrNotExist) {
			log.Warn("the local index is damaged; rebuilding it from the bucket", zap.Error(err))
		}
		head = nil
		if ix.state, err = createState(ix.path(databaseFile), nil); err != nil {
			return nil, nil, err
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	ix.stopSaving = cancel
	ix.saving.Go(func() { ix.saveBehind(ctx) })
	return ix, head, nil
}

// OpenGroups is Open for an index that holds only groups and their offsets, in
// the topics of another. Its journal is its own, so applying it cannot look at
// those topics: it takes any partition on trust.
func OpenGroups(dir string, catalog *Index, log *zap.Logger) (ix *Index, head []byte, err error) {
	if ix, head, err = Open(dir, log); err == nil {
		ix.catalog = catalog
	}
	return ix, head, err
}

// Catalog is the index that has the topics which this one's groups read.
func (ix *Index) Catalog() *Index { return cmp.Or(ix.catalog, ix) }

// Close closes the index. With a head, which must match the state, it leaves it
// fit to be opened again.
func (ix *Index) Close(head []byte) error {
	ix.stopSaving()
	ix.saving.Wait()
	s := ix.state
	if head == nil || s.err() != nil {
		return s.db.bolt.Close()
	}
	if err := errors.Join(ix.save(), s.db.bolt.Sync(), s.db.bolt.Close()); err != nil {
		return fmt.Errorf("save the local index: %w", err)
	}
	return writeSeal(ix.dir, head)
}

func (ix *Index) path(name string) string { return filepath.Join(ix.dir, name) }

func openState(path string) (*state, error) {
	db, err := openDatabase(path)
	if err != nil {
		return nil, err
	}
	s, err := newState(db)
	if err != nil {
		return nil, errors.Join(err, db.bolt.Close())
	}
	return s, nil
}

// createState makes a new database, has fill (if any) write to it, and loads it.
func createState(path string, fill func(database) error) (s *state, err error) {
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	db, err := openDatabase(path)
	if err != nil {
		return nil, err
	}
	if fill != nil {
		err = fill(db)
	}
	if err == nil {
		s, err = newState(db)
	}
	if err != nil {
		return nil, errors.Join(err, db.bolt.Close())
	}
	return s, nil
}

// view runs a query against a consistent state.
func view[T any](ix *Index, query func(*state) (T, error)) (T, error) {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	answer, err := query(ix.state)
	if damage := ix.state.err(); damage != nil {
		var nothing T
		return nothing, damage
	}
	return answer, err
}

// KnownRules implements journal.Machine.
func (*Index) KnownRules() uint32 { return 0 }

// Damage implements journal.Machine.
func (ix *Index) Damage() error {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return ix.state.err()
}

// Apply implements journal.Machine.
func (ix *Index) Apply(d *journal.Decision) (results []any, digest uint32, err error) {
	a := applier{Decision: d, groupsOnly: ix.catalog != nil}
	defer func() { ix.noteUsers(a.usersChanged) }()
	ix.mu.Lock()
	defer ix.mu.Unlock()
	a.state = ix.state
	results = make([]any, len(d.Commands))
	var encoded []byte
	for i := range d.Commands {
		a.Decided = &d.Commands[i]
		result := a.run()
		encoded = codec.Append(encoded[:0], result)
		results[i], digest = result, codec.Checksum(digest, encoded)
	}
	if a.accessChanged {
		ix.noteAccess()
	}
	ix.watchers.notify(a.changed)
	return results, digest, a.err()
}
