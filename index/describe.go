package index

import (
	"fmt"
	"io"
	"reflect"

	"varve/storage/codec"
	"varve/storage/journal"
)

// Decode gives the command in a payload, and the name of its type.
func Decode(payload []byte) (name string, command any) {
	a := applier{Decided: &journal.Decided{Payload: payload}, decodeOnly: true}
	command = a.run()
	return reflect.TypeOf(command).Elem().Name(), command
}

// ReadRows shows each row of a snapshot, and gives its head. It changes nothing.
// Keys and values may hold secrets, but only in slices and arrays of bytes.
func (ix *Index) ReadRows(snapshot io.Reader, show func(table string, key, value any) error) (head []byte, err error) {
	ix.mu.RLock()
	tables := ix.state.tables
	ix.mu.RUnlock()
	return readSnapshot(snapshot, func(stored row) error {
		t := tables[stored.key[0]]
		if t == nil {
			return fmt.Errorf("table %q: %w", stored.key[0], codec.ErrNewer)
		}
		key, value, err := t.open(stored)
		if err != nil {
			return err
		}
		return show(string(stored.key[:1]), key, value)
	})
}

func (t *table[K, V, PK, PV]) open(stored row) (key, value any, err error) {
	var k K
	if err := codec.Decode(stored.key[1:], PK(&k)); err != nil {
		return nil, nil, err
	}
	value, err = t.decode(stored.key, stored.value)
	return k, value, err
}
