// Package objstore is the narrow door to shared storage. A [Driver] speaks to
// one kind of store and makes one attempt per call; a [Store] adds retries,
// timeouts and metrics on top, the same for every driver.
package objstore

import (
	"context"
	"errors"
	"io"
	"time"
)

var (
	// ErrNotFound means that the store said the key is absent. A missing
	// bucket or a failed request is never reported this way.
	ErrNotFound = errors.New("object not found")

	// ErrExists means that the store refused a create because the key is taken.
	ErrExists = errors.New("object already exists")
)

// Driver is one kind of store. Keys are slash-separated and relative to the
// prefix in the store's URL. Drivers never retry.
type Driver interface {
	// Put writes a whole object, atomically and durably, in one request.
	Put(ctx context.Context, key string, body Body) error

	// Create is Put if the key is absent, and ErrExists otherwise. After any
	// other error the outcome is unknown: the write may still land.
	Create(ctx context.Context, key string, body Body) error

	// Get opens a range of an object and gives the number of bytes to expect,
	// which is smaller than asked if the object ends first.
	Get(ctx context.Context, key string, r Range) (io.ReadCloser, int64, error)

	// List gives one page of the objects under a folder such as "journal/", in
	// no promised order. The first token is empty, and so is the last.
	List(ctx context.Context, folder, token string) (page []Object, next string, err error)

	// Delete removes up to MaxDelete keys. An absent key is not an error.
	Delete(ctx context.Context, keys []string) error

	// Now reads the store's own clock, without writing an object.
	Now(ctx context.Context) (time.Time, error)

	// Close releases connections.
	Close() error
}

// Seeker is a driver whose listings can begin in the middle of a folder.
type Seeker interface {
	// TokenAfter gives the token that lists the keys greater than one.
	TokenAfter(key string) string
}

// MaxDelete is the most keys that one Driver.Delete takes.
const MaxDelete = 1000

// Range is the bytes [Start, Start+Size) of an object. The zero Range is the
// whole object.
type Range struct{ Start, Size int64 }

// Clip gives the part of the range that an object of the given size holds.
func (r Range) Clip(size int64) Range {
	if r == (Range{}) {
		return Range{Size: size}
	}
	start := min(r.Start, size)
	return Range{Start: start, Size: min(r.Size, size-start)}
}

// Object is one row of a listing.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time // by the store's clock; zero if it keeps none
}
