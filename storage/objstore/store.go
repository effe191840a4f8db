package objstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
)

var (
	// ErrShort means that an object ends before the range that was asked for.
	ErrShort = errors.New("object is too short")

	// ErrInvalid means that no retry can make the request succeed: its key is
	// malformed or its object too large.
	ErrInvalid = errors.New("invalid request")
)

const (
	// MaxReadSize is the largest object that [Store.Read] loads.
	MaxReadSize = 256 << 20

	defaultMaxObjectSize = 5 << 30 // S3's limit for one PUT
)

// Options configures a [Store]. The zero value works.
type Options struct {
	Name          string // "bucket" or "journal": the label in metrics and logs
	Location      string // the URL for messages, with no secret in it
	Log           *zap.Logger
	Metrics       *Metrics
	MaxObjectSize int64 // 0 means 5 GiB
	ReadOnly      bool  // every write gives ErrReadOnly, and none reaches the driver
}

// Store waits out a driver's failures. Each method retries until the store
// gives a definite answer or the context ends; the error then wraps the
// context's and names the last failure. It is safe for concurrent use.
type Store struct {
	driver  Driver
	seeker  Seeker // the driver, if it is one
	options Options
	log     *zap.Logger
	outage  outage
	creates createTimes
	bill    bill
}

// New wraps a driver, which the Store then owns.
func New(d Driver, o Options) *Store {
	o.Name = cmp.Or(o.Name, "bucket")
	o.Location = cmp.Or(o.Location, o.Name)
	o.MaxObjectSize = cmp.Or(o.MaxObjectSize, defaultMaxObjectSize)
	seeker, _ := d.(Seeker)
	if o.ReadOnly {
		d = readOnly{d}
	}
	log := cmp.Or(o.Log, zap.NewNop()).With(zap.String("store", o.Name))
	return &Store{driver: d, seeker: seeker, options: o, log: log, outage: outage{log: log}}
}

// String is the store's location, fit for messages.
func (s *Store) String() string { return s.options.Location }

// MaxObjectSize is the largest body that Put and Create take.
func (s *Store) MaxObjectSize() int64 { return s.options.MaxObjectSize }

// Close releases the driver's connections.
func (s *Store) Close() error { return s.driver.Close() }

// Put writes an object, replacing any that has its key.
func (s *Store) Put(ctx context.Context, key string, body Body) error {
	if err := s.checkWrite(key, body); err != nil {
		return err
	}
	return s.retry(ctx, request{opPut, key, body.Size()}, func(ctx context.Context) error {
		return s.write(ctx, opPut, s.driver.Put, key, body)
	})
}

// write makes one attempt, after which the driver can no longer read the body.
func (s *Store) write(ctx context.Context, op operation, call func(context.Context, string, Body) error, key string, body Body) error {
	lent, revoke := body.lend()
	defer revoke()
	return s.measure(ctx, op, func() (int64, error) { return body.Size(), call(ctx, key, lent) })
}

// Read loads a whole object of up to [MaxReadSize] bytes.
func (s *Store) Read(ctx context.Context, key string) ([]byte, error) {
	var data []byte
	err := s.get(ctx, key, Range{}, func(size int64) ([]byte, error) {
		if size < 0 || size > MaxReadSize {
			return nil, fmt.Errorf("%w: the object has %d bytes, and at most %d are read whole", ErrInvalid, size, MaxReadSize)
		}
		data = make([]byte, size)
		return data, nil
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

// ReadAt fills buf from position start of an object, or gives [ErrShort].
// An empty buf costs no request.
func (s *Store) ReadAt(ctx context.Context, key string, buf []byte, start int64) error {
	if start < 0 {
		return fmt.Errorf("%w: read %q at position %d", ErrInvalid, key, start)
	}
	want := int64(len(buf))
	if want == 0 {
		return nil
	}
	return s.get(ctx, key, Range{start, want}, func(size int64) ([]byte, error) {
		if size < want {
			return nil, fmt.Errorf("%w: it has %d of the %d bytes at position %d", ErrShort, size, want, start)
		}
		return buf, nil
	})
}

// get fills the buffer that destination gives once the size is known.
func (s *Store) get(ctx context.Context, key string, r Range, destination func(size int64) ([]byte, error)) error {
	if err := checkKey(key); err != nil {
		return err
	}
	return s.retry(ctx, request{opGet, key, r.Size}, func(ctx context.Context) error {
		return s.measure(ctx, opGet, func() (int64, error) {
			content, size, err := s.driver.Get(ctx, key, r)
			if err != nil {
				return 0, err
			}
			defer func() { _ = content.Close() }()
			buf, err := destination(size)
			if err != nil {
				return 0, err
			}
			_, err = io.ReadFull(content, buf)
			return size, err
		})
	})
}

// List yields every object at any depth under a folder such as "journal/", in
// no promised order. An error is the last thing yielded.
func (s *Store) List(ctx context.Context, folder string) iter.Seq2[Object, error] {
	return s.ListAfter(ctx, folder, "")
}

// ListAfter is List for the keys greater than one. With a [Seeker], the others cost little.
func (s *Store) ListAfter(ctx context.Context, folder, key string) iter.Seq2[Object, error] {
	if folder != "" {
		folder = strings.TrimSuffix(folder, "/") + "/"
	}
	first := ""
	if s.seeker != nil && key != "" {
		first = s.seeker.TokenAfter(key)
	}
	return func(yield func(Object, error) bool) {
		for token, more := first, true; more; more = token != "" {
			var page []Object
			var next string
			err := s.retry(ctx, request{op: opList, subject: folder}, s.measured(opList, func(ctx context.Context) (err error) {
				page, next, err = s.driver.List(ctx, folder, token)
				return err
			}))
			if err != nil {
				yield(Object{}, err)
				return
			}
			for _, object := range page {
				if (key == "" || object.Key > key) && !yield(object, nil) {
					return
				}
			}
			token = next
		}
	}
}

// Delete removes any number of objects. An absent key is not an error.
func (s *Store) Delete(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		if err := checkKey(key); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(keys, MaxDelete) {
		err := s.retry(ctx, request{op: opDelete, subject: batch[0]}, s.measured(opDelete, func(ctx context.Context) error {
			return s.driver.Delete(ctx, batch)
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

// Now reads the store's own clock, which S3 gives to the second.
func (s *Store) Now(ctx context.Context) (now time.Time, err error) {
	err = s.retry(ctx, request{op: opNow, subject: "clock"}, s.measured(opNow, func(ctx context.Context) (err error) {
		now, err = s.driver.Now(ctx)
		return err
	}))
	return now, err
}

func (s *Store) checkWrite(key string, body Body) error {
	if body.Size() > s.MaxObjectSize() {
		return fmt.Errorf("%w: %q has %d bytes, and %s takes at most %d", ErrInvalid, key, body.Size(), s, s.MaxObjectSize())
	}
	return checkKey(key)
}

// checkKey keeps a key from reaching outside the store's prefix or directory.
func checkKey(key string) error {
	if key == "." || !fs.ValidPath(key) {
		return fmt.Errorf("%w: key %q is not a clean relative path", ErrInvalid, key)
	}
	return nil
}
