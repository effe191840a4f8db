package faulty

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"testing/iotest"
	"time"

	"varve/storage/objstore"
)

var _ objstore.Driver = (*Driver)(nil)

// Put implements objstore.Driver.
func (d *Driver) Put(ctx context.Context, key string, body objstore.Body) error {
	return d.write(ctx, Put, key, body, d.inner.Put)
}

// Create implements objstore.Driver.
func (d *Driver) Create(ctx context.Context, key string, body objstore.Body) error {
	return d.write(ctx, Create, key, body, d.inner.Create)
}

func (d *Driver) write(ctx context.Context, op Op, key string, body objstore.Body,
	send func(context.Context, string, objstore.Body) error,
) error {
	// The caller may reuse the body's bytes before a late write lands.
	data := make([]byte, body.Size())
	if _, err := io.ReadFull(body.Reader(), data); err != nil {
		return fmt.Errorf("read the body of %s: %w", key, err)
	}
	return d.call(ctx, op, key, func(ctx context.Context, _ fate) error {
		return send(ctx, key, objstore.NewBody(data))
	})
}

// Get implements objstore.Driver.
func (d *Driver) Get(ctx context.Context, key string, r objstore.Range) (io.ReadCloser, int64, error) {
	var reply io.Reader
	var size int64
	err := d.call(ctx, Get, key, func(ctx context.Context, f fate) error {
		body, n, err := d.inner.Get(ctx, key, r)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err := io.ReadAll(body)
		reply, size = bytes.NewReader(data), n
		if f.loseReply {
			broken := fmt.Errorf("get %s: download broke off: %w", key, ErrInjected)
			reply = io.MultiReader(io.LimitReader(reply, int64(f.cut*float64(n))), iotest.ErrReader(broken))
		}
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	return io.NopCloser(reply), size, nil
}

// List implements objstore.Driver.
func (d *Driver) List(ctx context.Context, folder, token string) (page []objstore.Object, next string, err error) {
	err = d.call(ctx, List, folder, func(ctx context.Context, _ fate) (err error) {
		page, next, err = d.inner.List(ctx, folder, token)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return page, next, nil
}

// Delete implements objstore.Driver.
func (d *Driver) Delete(ctx context.Context, keys []string) error {
	keys = slices.Clone(keys)
	first := ""
	if len(keys) > 0 {
		first = keys[0]
	}
	return d.call(ctx, Delete, first, func(ctx context.Context, _ fate) error {
		return d.inner.Delete(ctx, keys)
	})
}

// Now implements objstore.Driver.
func (d *Driver) Now(ctx context.Context) (now time.Time, err error) {
	err = d.call(ctx, Now, "", func(ctx context.Context, _ fate) (err error) {
		now, err = d.inner.Now(ctx)
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	d.locked(func() { now = now.Add(d.skew) })
	return now, nil
}

// Close leaves the inner driver open: late writes and other wrappers use it.
func (d *Driver) Close() error { return nil }
