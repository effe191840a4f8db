package index

import (
	"encoding/binary"
	"fmt"

	"varve/storage/codec"
)

// coded is a pointer to a T that has a stored layout.
type coded[T any] interface {
	*T
	codec.Value
}

// table is a map whose changes are written behind to the database. A row is
// stored as
//
//	key:   table's tag (u8) | key
//	value: value | CRC32C of all before (u32, big-endian)
type table[K comparable, V any, PK coded[K], PV coded[V]] struct {
	tag  byte
	from *state
	// rows holds every unsaved row, nil if it was deleted, and every row that
	// is not cold.
	rows map[K]*V
	// unsaved gives the epoch in which each unsaved row last changed.
	unsaved map[K]uint64
	// cold, if set, picks the rows that leave memory once saved. Only get finds them.
	cold func(*V) bool
	// loaded, if set, is shown every row when the database is opened.
	loaded func(K, *V)
}

// anyTable is what saving and loading need of a table.
type anyTable interface {
	load(key, value []byte) error
	capture(changes []row) []row
	saved(epoch uint64)
	open(stored row) (key, value any, err error)
}

// row is a stored key and value; a nil value deletes.
type row struct{ key, value []byte }

func (t *table[K, V, PK, PV]) init(s *state, tag byte) {
	t.tag, t.from, t.rows, t.unsaved = tag, s, map[K]*V{}, map[K]uint64{}
	s.tables[tag] = t
}

// get gives a row, or nil. After changing it, call put.
func (t *table[K, V, PK, PV]) get(key K) *V {
	if v, ok := t.rows[key]; ok || t.cold == nil {
		return v
	}
	return t.read(key)
}

func (t *table[K, V, PK, PV]) read(key K) (v *V) {
	stored := t.storedKey(key)
	t.from.noteDamage(t.from.db.get(stored, func(value []byte) (err error) {
		v, err = t.decode(stored, value)
		return err
	}))
	return v
}

// put sets a row, or deletes it if v is nil.
func (t *table[K, V, PK, PV]) put(key K, v *V) {
	if v == nil && t.cold == nil {
		delete(t.rows, key)
	} else {
		t.rows[key] = v
	}
	t.unsaved[key] = t.from.epoch
}

func (t *table[K, V, PK, PV]) storedKey(key K) []byte {
	return codec.Append(append(make([]byte, 0, 24), t.tag), PK(&key))
}

func (t *table[K, V, PK, PV]) decode(key, value []byte) (*V, error) {
	v := new(V)
	body, err := openValue(key, value)
	if err == nil {
		err = codec.Decode(body, PV(v))
	}
	if err != nil {
		return nil, fmt.Errorf("row %x: %w", key, err)
	}
	return v, nil
}

func (t *table[K, V, PK, PV]) load(storedKey, value []byte) error {
	var key K
	if err := codec.Decode(storedKey[1:], PK(&key)); err != nil {
		return err
	}
	v, err := t.decode(storedKey, value)
	if err != nil {
		return err
	}
	if t.cold == nil || !t.cold(v) {
		t.rows[key] = v
	}
	if t.loaded != nil {
		t.loaded(key, v)
	}
	return nil
}

func (t *table[K, V, PK, PV]) capture(changes []row) []row {
	for key := range t.unsaved {
		change := row{key: t.storedKey(key)}
		if v := t.rows[key]; v != nil {
			change.value = sealValue(change.key, codec.Append(nil, PV(v)))
		}
		changes = append(changes, change)
	}
	return changes
}

func (t *table[K, V, PK, PV]) saved(epoch uint64) {
	for key, changed := range t.unsaved {
		if changed > epoch {
			continue
		}
		delete(t.unsaved, key)
		if v := t.rows[key]; t.cold != nil && (v == nil || t.cold(v)) {
			delete(t.rows, key)
		}
	}
}

// sealValue appends a checksum, since bbolt has them only for its meta pages.
func sealValue(key, body []byte) []byte {
	return binary.BigEndian.AppendUint32(body, codec.Checksum(codec.Checksum(0, key), body))
}

func openValue(key, value []byte) ([]byte, error) {
	end := len(value) - codec.SuffixSize
	if end < 0 || binary.BigEndian.Uint32(value[end:]) != codec.Checksum(codec.Checksum(0, key), value[:end]) {
		return nil, fmt.Errorf("%w: checksum mismatch", codec.ErrCorrupt)
	}
	return value[:end], nil
}

// sets lists, for each owner, the keys of the rows of a table that belong to it.
type sets[O, K comparable] map[O]map[K]struct{}

func (s sets[O, K]) set(owner O, key K, present bool) {
	switch {
	case !present:
		if delete(s[owner], key); len(s[owner]) == 0 {
			delete(s, owner)
		}
	case s[owner] == nil:
		s[owner] = map[K]struct{}{key: {}}
	default:
		s[owner][key] = struct{}{}
	}
}
