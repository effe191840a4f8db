// Package etcd keeps a journal in etcd, which answers a create in a millisecond
// or two. It cannot be the bucket: its objects are small, its listings carry no
// sizes or times, and it has no clock.
//
// Reads are linearizable, which is etcd's default and which barriers rest on.
package etcd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"varve/storage/objstore"
)

const (
	// MaxObjectSize leaves room under etcd's default --max-request-bytes, 1.5 MiB.
	MaxObjectSize = 1 << 20

	maxTxnOps = 128 // etcd's default --max-txn-ops
	pageSize  = 1000
)

// Driver implements [objstore.Driver].
type Driver struct {
	kv         clientv3.KV
	prefix     string
	history    *compactor // nil if someone else compacts
	disconnect func() error
}

// Put implements [objstore.Driver].
func (d *Driver) Put(ctx context.Context, key string, body objstore.Body) error {
	put, err := d.putOp(key, body)
	if err != nil {
		return err
	}
	_, err = d.kv.Do(ctx, put)
	return explain(err)
}

// Create implements [objstore.Driver].
func (d *Driver) Create(ctx context.Context, key string, body objstore.Body) error {
	put, err := d.putOp(key, body)
	if err != nil {
		return err
	}
	absent := clientv3.Compare(clientv3.CreateRevision(d.prefix+key), "=", 0)
	reply, err := d.kv.Txn(ctx).If(absent).Then(put).Commit()
	if err == nil && !reply.Succeeded {
		return objstore.ErrExists
	}
	return explain(err)
}

func (d *Driver) putOp(key string, body objstore.Body) (clientv3.Op, error) {
	value := make([]byte, body.Size())
	if _, err := io.ReadFull(body.Reader(), value); err != nil {
		return clientv3.Op{}, err
	}
	put := clientv3.OpPut(d.prefix+key, "")
	put.WithValueBytes(value)
	return put, nil
}

// Get implements [objstore.Driver]. The whole value travels, whatever the range.
func (d *Driver) Get(ctx context.Context, key string, r objstore.Range) (io.ReadCloser, int64, error) {
	reply, err := d.kv.Get(ctx, d.prefix+key)
	if err != nil {
		return nil, 0, explain(err)
	}
	if len(reply.Kvs) == 0 {
		return nil, 0, objstore.ErrNotFound
	}
	value := reply.Kvs[0].Value
	r = r.Clip(int64(len(value)))
	return io.NopCloser(bytes.NewReader(value[r.Start : r.Start+r.Size])), r.Size, nil
}

// List implements [objstore.Driver], with keys only. A token is the first key
// that the next page could hold.
func (d *Driver) List(ctx context.Context, folder, token string) ([]objstore.Object, string, error) {
	reply, err := d.kv.Get(ctx, d.prefix+max(folder, token), clientv3.WithRange(clientv3.GetPrefixRangeEnd(d.prefix+folder)),
		clientv3.WithKeysOnly(), clientv3.WithLimit(pageSize))
	if err != nil {
		return nil, "", explain(err)
	}
	page := make([]objstore.Object, len(reply.Kvs))
	for i, kv := range reply.Kvs {
		page[i].Key = strings.TrimPrefix(string(kv.Key), d.prefix)
	}
	if !reply.More {
		return page, "", nil
	}
	if len(page) == 0 {
		return nil, "", errors.New("the listing is truncated but has no key to go on from")
	}
	return page, d.TokenAfter(page[len(page)-1].Key), nil
}

// TokenAfter implements [objstore.Seeker].
func (d *Driver) TokenAfter(key string) string { return key + "\x00" }

// Delete implements [objstore.Driver].
func (d *Driver) Delete(ctx context.Context, keys []string) error {
	for batch := range slices.Chunk(keys, maxTxnOps) {
		deletes := make([]clientv3.Op, len(batch))
		for i, key := range batch {
			deletes[i] = clientv3.OpDelete(d.prefix + key)
		}
		reply, err := d.kv.Txn(ctx).Then(deletes...).Commit()
		if err != nil {
			return explain(err)
		}
		if d.history != nil {
			d.history.deletedAt(reply.Header.Revision)
		}
	}
	return nil
}

// Now always gives [objstore.ErrInvalid]. Frontends go by the bucket's clock.
func (d *Driver) Now(context.Context) (time.Time, error) {
	return time.Time{}, fmt.Errorf("%w: etcd has no clock", objstore.ErrInvalid)
}

// Close implements [objstore.Driver].
func (d *Driver) Close() error {
	if d.history != nil {
		d.history.stop()
	}
	return d.disconnect()
}

// explain adds the remedy to the failures that only an operator can end.
func explain(err error) error {
	var advice string
	switch err := rpctypes.Error(err); {
	case errors.Is(err, rpctypes.ErrNoSpace):
		advice = "etcd is over its quota and takes no writes; run etcdctl compact, etcdctl defrag --cluster and " +
			"etcdctl alarm disarm, and consider a larger --quota-backend-bytes"
	case errors.Is(err, rpctypes.ErrRequestTooLarge), errors.Is(err, rpctypes.ErrTooManyOps):
		advice = "etcd's limits are too low; leave --max-request-bytes and --max-txn-ops at their defaults or above"
	case errors.Is(err, rpctypes.ErrUserEmpty), errors.Is(err, rpctypes.ErrAuthFailed):
		advice = "etcd wants a valid user and password; set " + usernameVariable + " and " + passwordVariable
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		advice = "etcd's user needs a role with readwrite permission on the prefix, or read for a read-only frontend"
	}
	if advice == "" {
		return err
	}
	return &objstore.SetupError{Advice: advice, Err: err}
}
