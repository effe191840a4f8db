package index

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"varve/storage/codec"
)

// A snapshot is a run of fields, each a varint length and that many bytes:
//
//	head | key, value | key, value | ... | an empty key | number of rows (varint)
//
// Rows are as stored, in order of key, so equal states give equal snapshots.

const (
	maxFieldSize = 64 << 20
	// restoreBatchSize bounds the memory of one transaction while restoring.
	restoreBatchSize = 8 << 20
)

// Snapshot implements journal.Machine.
func (ix *Index) Snapshot(head []byte) func(context.Context, io.Writer) error {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	c := ix.state.capture()
	ix.snapshots++
	return func(ctx context.Context, w io.Writer) error {
		ix.file <- struct{}{}
		defer func() {
			ix.mu.Lock()
			ix.snapshots--
			ix.mu.Unlock()
			<-ix.file
		}()
		if err := errors.Join(c.state.err(), ix.write(c)); err != nil {
			return err
		}
		err := c.state.writeSnapshot(ctx, w, head)
		if errors.Is(err, codec.ErrCorrupt) {
			c.state.noteDamage(err)
		}
		return err
	}
}

func (s *state) writeSnapshot(ctx context.Context, w io.Writer, head []byte) error {
	out := bufio.NewWriter(w)
	field := func(b []byte) { // Flush reports errors
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(b))))
		_, _ = out.Write(b)
	}
	field(head)
	var rows uint64
	err := s.db.each(func(key, value []byte) error {
		if _, err := openValue(key, value); err != nil {
			return err
		}
		field(key)
		field(value)
		rows++
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	field(nil)
	field(binary.AppendUvarint(nil, rows))
	return out.Flush()
}

// readSnapshot gives use each row, which it may keep, and then gives the head.
func readSnapshot(r io.Reader, use func(row) error) (head []byte, err error) {
	in := bufio.NewReader(r)
	if head, err = readField(in); err != nil {
		return nil, err
	}
	for rows := uint64(0); ; rows++ {
		var next row
		if next.key, err = readField(in); err == nil {
			next.value, err = readField(in)
		}
		if err != nil {
			return nil, err
		}
		if len(next.key) == 0 {
			if !bytes.Equal(next.value, binary.AppendUvarint(nil, rows)) {
				return nil, fmt.Errorf("%w: rows are missing from the snapshot", codec.ErrCorrupt)
			}
			return head, nil
		}
		if _, err = openValue(next.key, next.value); err == nil {
			err = use(next)
		}
		if err != nil {
			return nil, err
		}
	}
}

func readField(in *bufio.Reader) ([]byte, error) {
	size, err := binary.ReadUvarint(in)
	if err != nil {
		return nil, err
	}
	if size > maxFieldSize {
		return nil, fmt.Errorf("%w: field of %d bytes in the snapshot", codec.ErrCorrupt, size)
	}
	field := make([]byte, size)
	_, err = io.ReadFull(in, field)
	return field, err
}

// Verify implements journal.Machine.
func (*Index) Verify(r io.Reader) error {
	_, err := readSnapshot(r, func(row) error { return nil })
	return err
}

// Restore implements journal.Machine.
func (ix *Index) Restore(r io.Reader) (head []byte, err error) {
	ix.file <- struct{}{}
	defer func() { <-ix.file }()
	incoming := ix.path(databaseFile + ".new")
	restored, err := createState(incoming, func(db database) (err error) {
		if r != nil {
			head, err = fillDatabase(db, r)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := os.Rename(incoming, ix.path(databaseFile)); err != nil {
		return nil, errors.Join(err, restored.db.bolt.Close())
	}

	ix.mu.Lock()
	old := ix.state
	ix.state, restored.topicsVersion = restored, old.topicsVersion
	ix.noteAccess()
	ix.mu.Unlock()
	ix.noteUsers(true)
	_ = old.db.bolt.Close() // nothing in it is wanted
	return head, nil
}

func fillDatabase(db database, snapshot io.Reader) (head []byte, err error) {
	var rows []row
	var size int
	head, err = readSnapshot(snapshot, func(r row) error {
		rows = append(rows, r)
		if size += len(r.key) + len(r.value); size < restoreBatchSize {
			return nil
		}
		full := rows
		rows, size = nil, 0
		return db.write(full, 1)
	})
	if err != nil {
		return nil, err
	}
	return head, db.write(rows, 1)
}
