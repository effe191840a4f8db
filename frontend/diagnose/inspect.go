package diagnose

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"varve/index"
	"varve/protocol/batch"
	"varve/storage/cluster"
	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/journal/peer"
	"varve/storage/objstore"
	"varve/storage/segment"
)

var (
	numberedKey = regexp.MustCompile(`^(journal/|floor/|checkpoints/)(\d{1,20})$`)
	folders     = []string{journal.EntryFolder, "floor/", checkpointFolder, segment.Folders[segment.Uploaded], segment.Folders[segment.Archive], peer.Folder}
)

// InspectKey is Inspect for an object in the stores. A position needs no leading
// zeros. Given a folder, it shows the objects in it.
func InspectKey(ctx context.Context, stores Stores, key string, show journal.Show) error {
	key = strings.Trim(strings.TrimSpace(key), "/")
	store := stores.Bucket
	if folder, _, _ := strings.Cut(key, "/"); folder == "journal" || folder == "floor" {
		store = stores.Journal
	}
	if err := store.CheckAccess(ctx); err != nil {
		return err
	}
	if slices.Contains(folders, key+"/") {
		return showFolder(ctx, store, key, show)
	}
	if parts := numberedKey.FindStringSubmatch(key); parts != nil {
		key = parts[1] + strings.Repeat("0", 20-len(parts[2])) + parts[2]
	}
	var err error
	if strings.HasPrefix(key, checkpointFolder) {
		err = journal.StreamCheckpoint(ctx, store, key, func(object io.Reader) error { return Inspect(object, show) })
	} else {
		var object []byte
		if object, err = store.Read(ctx, key); err == nil {
			err = Inspect(bytes.NewReader(object), show)
		}
	}
	if errors.Is(err, objstore.ErrNotFound) || !fs.ValidPath(key) {
		return fmt.Errorf("it is neither a file nor an object in %s; name %q, or list one of %s", store, cluster.Key, strings.Join(folders, " "))
	}
	return err
}

func showFolder(ctx context.Context, store *objstore.Store, folder string, show journal.Show) error {
	for object, err := range store.List(ctx, folder) {
		if err == nil {
			err = show("object", object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Inspect shows the parts of any stored object, as far as it is intact, and gives
// an error if it is damaged. Slices of bytes in the parts, and arrays longer than
// an id, may be secrets or records: never print them.
func Inspect(r io.Reader, show journal.Show) error {
	in := bufio.NewReader(r)
	peeked, err := in.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	magic := string(peeked)
	if magic == "VRVC" {
		return inspectCheckpoint(in, show)
	}
	inspect := inspectors[magic]
	if inspect == nil {
		return fmt.Errorf("it starts with %q, so it is damaged or is not one of Varve's objects", magic)
	}
	object, err := io.ReadAll(io.LimitReader(in, objstore.MaxReadSize+1))
	if err != nil {
		return err
	} else if len(object) > objstore.MaxReadSize {
		return fmt.Errorf("it has over %d bytes, which no such object has", objstore.MaxReadSize)
	}
	return inspect(object, show)
}

var inspectors = map[string]func(object []byte, show journal.Show) error{
	"VRVM": inOnePart("cluster", cluster.Describe),
	"VRVK": inOnePart("member", peer.DescribeKey),
	"VRVF": journal.DescribeFloor,
	"VRVJ": inspectEntry,
	"VRVS": inspectSegment,
}

func inOnePart(part string, describe func([]byte) (any, error)) func([]byte, journal.Show) error {
	return func(object []byte, show journal.Show) error {
		fields, err := describe(object)
		if err != nil {
			return err
		}
		return show(part, fields)
	}
}

func inspectCheckpoint(in *bufio.Reader, show journal.Show) error {
	ix, err := newScratch()
	if err != nil {
		return err
	}
	// Only its tables' types are used. With no files, a closed pipe can end the process and leave nothing.
	ix.discard()
	return journal.DescribeCheckpoint(in, func(snapshot io.Reader) ([]byte, error) {
		return ix.ReadRows(snapshot, func(table string, key, value any) error {
			return show("row", struct {
				Table      string
				Key, Value any
			}{table, key, value})
		})
	}, show)
}

func inspectEntry(object []byte, show journal.Show) error {
	inline, err := journal.DescribeEntry(object, index.Decode, show)
	if err != nil {
		return err
	}
	return inspectBatches(segment.ID{}, inline, len(object)-codec.SuffixSize-len(inline), show)
}

func inspectSegment(object []byte, show journal.Show) error {
	owner, id, start, err := segment.ReadHeader(object)
	if err == nil {
		err = show("segment", struct {
			Cluster cluster.ID
			ID      segment.ID
			Size    int
		}{owner, id, len(object)})
	}
	if err != nil {
		return err
	}
	return inspectBatches(id, object[start:], start, show)
}

// inspectBatches goes on past a damaged batch, if its size leads to another.
func inspectBatches(id segment.ID, rest []byte, start int, show journal.Show) (damaged error) {
	for len(rest) > 0 {
		b, after, err := batch.Next(rest)
		if err != nil {
			return cmp.Or(damaged, fmt.Errorf("the batch at byte %d: %w", start, err))
		}
		_, err = segment.Place(id, b, 0)
		if err != nil && damaged == nil {
			damaged = fmt.Errorf("the batch at byte %d is damaged, or belongs to another segment", start)
		}
		err = show("batch", struct {
			Start, Size            int
			Records, Span          int32
			Codec                  string
			MaxTimestamp           time.Time
			ProducerID             int64
			Epoch                  int16
			Sequence               int32
			Transactional, Control bool
			Intact                 bool
		}{
			start, len(b), b.Count(), b.Span(), b.Codec().String(), time.UnixMilli(b.MaxTimestamp()),
			b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.Transactional(), b.Control(), err == nil,
		})
		if err != nil {
			return err
		}
		rest, start = after, start+len(b)
	}
	return damaged
}
