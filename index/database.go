package index

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"varve/storage/codec"
)

const rowsBucket = "rows"

// database is the bbolt file: rows in one bucket. It is never synced while in
// use, because it is trusted again only after a clean shutdown.
type database struct{ bolt *bolt.DB }

func openDatabase(path string) (database, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{
		Timeout: time.Second, NoSync: true, NoGrowSync: true, FreelistType: bolt.FreelistMapType,
		// Growing the map waits for readers and blocks new ones, apply among them.
		InitialMmapSize: 1 << 30,
	})
	if err != nil {
		return database{}, fmt.Errorf("open %s: %w", path, err)
	}
	db.AllocSize = 1 << 20
	return database{db}, nil
}

// get gives use a copy of the value at key, if there is one.
func (d database) get(key []byte, use func(value []byte) error) error {
	return d.view(func(rows *bolt.Bucket) error {
		if value := rows.Get(key); value != nil {
			return use(bytes.Clone(value))
		}
		return checkAbsent(rows.Cursor(), key)
	})
}

// checkAbsent shows that a key was not lost to damage: the rows on either side
// of where it would be are intact and in order. A segment that seems to have no
// row is taken for an orphan, and deleted.
func checkAbsent(rows *bolt.Cursor, key []byte) error {
	var before, after row
	if after.key, after.value = rows.Seek(key); after.key == nil {
		before.key, before.value = rows.Last()
	} else {
		before.key, before.value = rows.Prev()
	}
	if before.key != nil && bytes.Compare(before.key, key) >= 0 || after.key != nil && bytes.Compare(after.key, key) <= 0 {
		return fmt.Errorf("%w: the rows around %x are out of order", codec.ErrCorrupt, key)
	}
	for _, neighbour := range [...]row{before, after} {
		if neighbour.key == nil {
			continue
		}
		if _, err := openValue(neighbour.key, neighbour.value); err != nil {
			return fmt.Errorf("row %x: %w", neighbour.key, err)
		}
	}
	return nil
}

// each shows use every row, in order of key. The slices must not be kept.
func (d database) each(use func(key, value []byte) error) error {
	return d.view(func(rows *bolt.Bucket) error { return rows.ForEach(use) })
}

func (d database) view(use func(*bolt.Bucket) error) error {
	return survive(func() error {
		return d.bolt.View(func(tx *bolt.Tx) error {
			if rows := tx.Bucket([]byte(rowsBucket)); rows != nil {
				return use(rows)
			}
			return nil
		})
	})
}

// write makes the changes in one transaction. fill is how full it leaves pages.
func (d database) write(changes []row, fill float64) error {
	slices.SortFunc(changes, func(a, b row) int { return bytes.Compare(a.key, b.key) })
	return survive(func() error {
		return d.bolt.Update(func(tx *bolt.Tx) error {
			rows, err := tx.CreateBucketIfNotExists([]byte(rowsBucket))
			if err != nil {
				return err
			}
			rows.FillPercent = fill
			for i := 0; i < len(changes) && err == nil; i++ {
				if change := changes[i]; change.value == nil {
					err = rows.Delete(change.key)
				} else {
					err = rows.Put(change.key, change.value)
				}
			}
			return err
		})
	})
}

// survive turns what bbolt does on a damaged or unreadable page, a panic or a
// memory fault, into an error.
func survive(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: index file: %v", codec.ErrCorrupt, cause)
		}
	}()
	return use()
}
