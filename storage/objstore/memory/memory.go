// Package memory is an object store in a map, for tests and simulations. Its
// clock is [time.Now], so it follows a testing/synctest bubble's.
package memory

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"varve/storage/objstore"
)

const pageSize = 1000

// Driver implements [objstore.Driver]. Its objects outlive Close, so several
// stores may share one.
type Driver struct {
	mu      sync.Mutex // guards objects
	objects map[string]object
}

type object struct {
	data     []byte // never changed
	modified time.Time
}

// New gives an empty store.
func New() *Driver { return &Driver{objects: map[string]object{}} }

// Put implements [objstore.Driver].
func (d *Driver) Put(ctx context.Context, key string, body objstore.Body) error {
	return d.write(ctx, key, body, true)
}

// Create implements [objstore.Driver].
func (d *Driver) Create(ctx context.Context, key string, body objstore.Body) error {
	return d.write(ctx, key, body, false)
}

func (d *Driver) write(ctx context.Context, key string, body objstore.Body, replace bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	data := make([]byte, body.Size())
	if _, err := io.ReadFull(body.Reader(), data); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, taken := d.objects[key]; taken && !replace {
		return objstore.ErrExists
	}
	d.objects[key] = object{data, time.Now()}
	return nil
}

// Get implements [objstore.Driver].
func (d *Driver) Get(ctx context.Context, key string, r objstore.Range) (io.ReadCloser, int64, error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	o, ok := d.objects[key]
	if !ok {
		return nil, 0, objstore.ErrNotFound
	}
	r = r.Clip(int64(len(o.data)))
	return io.NopCloser(bytes.NewReader(o.data[r.Start:][:r.Size])), r.Size, nil
}

// List implements [objstore.Driver]. A token is the last key of its page.
func (d *Driver) List(ctx context.Context, folder, token string) ([]objstore.Object, string, error) {
	if err := ctx.Err(); err != nil {
		return nil, "", err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var page []objstore.Object
	for key, o := range d.objects {
		if key > token && strings.HasPrefix(key, folder) {
			page = append(page, objstore.Object{Key: key, Size: int64(len(o.data)), Modified: o.modified})
		}
	}
	slices.SortFunc(page, func(a, b objstore.Object) int { return strings.Compare(a.Key, b.Key) })
	if len(page) > pageSize {
		return page[:pageSize], page[pageSize-1].Key, nil
	}
	return page, "", nil
}

// TokenAfter implements [objstore.Seeker].
func (d *Driver) TokenAfter(key string) string { return key }

// Delete implements [objstore.Driver].
func (d *Driver) Delete(ctx context.Context, keys []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, key := range keys {
		delete(d.objects, key)
	}
	return nil
}

// Now implements [objstore.Driver].
func (d *Driver) Now(ctx context.Context) (time.Time, error) { return time.Now(), ctx.Err() }

// Close implements [objstore.Driver].
func (d *Driver) Close() error { return nil }
