// Package contract is the test suite that every [objstore.Driver] must pass.
package contract

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"varve/storage/objstore"
)

// Run checks a driver. Each call of open must give an empty store, such as a
// new prefix of one bucket; the suite closes it.
func Run(t *testing.T, open func(t *testing.T) objstore.Driver) {
	// SDKs turn to multipart above 16 MiB, and drop conditions.
	run(t, kind{largeSize: 17 << 20, bucket: true}, open)
}

// RunJournalOnly is Run for a store that cannot be the bucket: its objects are
// limited in size, it has no clock, and its listings give keys only.
func RunJournalOnly(t *testing.T, maxObjectSize int64, open func(t *testing.T) objstore.Driver) {
	run(t, kind{largeSize: maxObjectSize}, open)
}

type kind struct {
	largeSize int64
	bucket    bool
}

func run(t *testing.T, k kind, open func(t *testing.T) objstore.Driver) {
	for _, c := range []struct {
		name string
		test func(subject)
	}{
		{"objects come back as written", subject.roundTrip},
		{"a large file is created in one piece", subject.largeFile},
		{"an absent key is not found", subject.absent},
		{"ranges are clipped to the object", subject.ranges},
		{"create never replaces", subject.createOnce},
		{"racing creates have one winner", subject.race},
		{"listings keep to their folder", subject.folders},
		{"long listings and deletes are complete", subject.manyKeys},
		{"a cancelled call fails", subject.cancelled},
		{"the clock is near ours", subject.clock},
		{"the start-up checks pass and leave nothing", subject.startUp},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			driver := open(t)
			s := subject{t, k, ctx, driver, objstore.New(driver, objstore.Options{})}
			c.test(s)
			s.must(driver.Close())
		})
	}
}

type subject struct {
	*testing.T
	kind
	ctx    context.Context
	driver objstore.Driver
	store  *objstore.Store
}

func (s subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s subject) put(key string, parts ...[]byte) {
	s.Helper()
	s.must(s.driver.Put(s.ctx, key, objstore.NewBody(parts...)))
}

func (s subject) expect(key string, r objstore.Range, want []byte) {
	s.Helper()
	content, size, err := s.driver.Get(s.ctx, key, r)
	s.must(err)
	got, err := io.ReadAll(content)
	s.must(errors.Join(err, content.Close()))
	if size != int64(len(want)) || !bytes.Equal(got, want) {
		s.Fatalf("get %q %+v: promised %d bytes and gave %d (%.20q), want %d (%.20q)", key, r, size, len(got), got, len(want), want)
	}
}

func (s subject) expectKeys(folder string, want ...string) {
	s.Helper()
	s.expectListed(s.store.List(s.ctx, folder), want)
}

func (s subject) expectListed(listing iter.Seq2[objstore.Object, error], want []string) {
	s.Helper()
	var got []string
	for o, err := range listing {
		s.must(err)
		got = append(got, o.Key)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.Fatalf("the listing gave %d keys, want %d: %.200s", len(got), len(want), fmt.Sprint(got))
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func (s subject) roundTrip() {
	data := noise(1 << 20)
	for _, key := range []string{"top", "a/b/c", "odd/a b+c%2F&é=?#"} {
		s.put(key, slices.Collect(slices.Chunk(data, 37))...)
		s.expect(key, objstore.Range{}, data)
		s.put(key, nil, []byte("\x00\n"), nil)
		s.expect(key, objstore.Range{}, []byte("\x00\n"))
		s.put(key)
		s.expect(key, objstore.Range{}, nil)
	}
	s.expectKeys("", "a/b/c", "odd/a b+c%2F&é=?#", "top")
}

func (s subject) largeFile() {
	size := s.largeSize
	data := noise(int(size) + 100)
	name := filepath.Join(s.TempDir(), "body")
	s.must(os.WriteFile(name, data, 0o600))
	f, err := os.Open(name)
	s.must(err)
	defer func() { s.must(f.Close()) }()
	body, err := objstore.FileBody(f, size)
	s.must(err)
	s.must(s.driver.Create(s.ctx, "large", body))
	if err := s.store.Create(s.ctx, "large", objstore.NewBody(data[100:])); !errors.Is(err, objstore.ErrExists) {
		s.Fatalf("second create gave %v", err)
	}
	s.expect("large", objstore.Range{}, data[:size])
}

func (s subject) absent() {
	s.put("folder/there", []byte("x"))
	for _, key := range []string{"nothing", "folder/nothing", "no/folder", "folder"} {
		for _, r := range []objstore.Range{{}, {Start: 5, Size: 5}} {
			if _, _, err := s.driver.Get(s.ctx, key, r); !errors.Is(err, objstore.ErrNotFound) {
				s.Errorf("get %q %+v gave %v", key, r, err)
			}
		}
	}
	s.must(s.driver.Delete(s.ctx, []string{"nothing", "folder/there", "no/folder"}))
	s.expectKeys("")
}

func (s subject) ranges() {
	s.put("digits", []byte("0123456789"))
	for r, want := range map[objstore.Range]string{
		{Size: 1}: "0", {Size: 10}: "0123456789", {Size: 99}: "0123456789", {Start: 3, Size: 4}: "3456",
		{Start: 9, Size: 5}: "9", {Start: 10, Size: 1}: "", {Start: 99, Size: 1}: "",
	} {
		s.expect("digits", r, []byte(want))
	}
	if err := s.store.ReadAt(s.ctx, "digits", make([]byte, 3), 8); !errors.Is(err, objstore.ErrShort) {
		s.Errorf("reading past the end gave %v", err)
	}
}

func (s subject) createOnce() {
	s.must(s.driver.Create(s.ctx, "j/1", objstore.NewBody([]byte("first"))))
	for _, again := range []string{"first", "second"} {
		if err := s.store.Create(s.ctx, "j/1", objstore.NewBody([]byte(again))); !errors.Is(err, objstore.ErrExists) {
			s.Fatalf("creating %q over an object gave %v", again, err)
		}
	}
	s.expect("j/1", objstore.Range{}, []byte("first"))
	s.must(s.driver.Delete(s.ctx, []string{"j/1"}))
	s.must(s.driver.Create(s.ctx, "j/1", objstore.NewBody([]byte("third"))))
	s.expect("j/1", objstore.Range{}, []byte("third"))
}

// race allows a round with no known winner, whose reply was lost or raced.
func (s subject) race() {
	for round := range 20 {
		key := fmt.Sprint("race/", round)
		var outcomes [6]error
		var racers errgroup.Group
		for i := range outcomes {
			racers.Go(func() error {
				if outcomes[i] = s.store.Create(s.ctx, key, objstore.NewBody([]byte{byte(i)})); errors.Is(outcomes[i], objstore.ErrExists) {
					return nil
				}
				return outcomes[i]
			})
		}
		s.must(racers.Wait())
		_, err := s.store.Read(s.ctx, key)
		s.must(err)
		for i, outcome := range outcomes {
			if outcome == nil {
				s.expect(key, objstore.Range{}, []byte{byte(i)})
			}
		}
	}
}

func (s subject) folders() {
	for _, key := range []string{"a/1", "a/deep/2", "ab/3", "a.b"} {
		s.put(key, []byte("12345"))
	}
	s.expectKeys("a/", "a/1", "a/deep/2")
	s.expectKeys("none/")
	page, next, err := s.driver.List(s.ctx, "ab/", "")
	s.must(err)
	if len(page) != 1 || next != "" || s.bucket && page[0].Size != 5 {
		s.Fatalf("got %+v and token %q", page, next)
	}
	if modified := page[0].Modified; !modified.IsZero() && time.Since(modified).Abs() > time.Hour {
		s.Errorf("modified at %v", modified)
	}
}

func (s subject) manyKeys() {
	keys := make([]string, objstore.MaxDelete+10)
	var writers errgroup.Group
	writers.SetLimit(8)
	for i := range keys {
		keys[i] = fmt.Sprintf("many/%04d", i)
		writers.Go(func() error { return s.store.Put(s.ctx, keys[i], objstore.NewBody([]byte("x"))) })
	}
	s.must(writers.Wait())
	s.expectKeys("many/", keys...)
	s.expectListed(s.store.ListAfter(s.ctx, "many/", keys[3]), keys[4:])
	s.must(s.store.Delete(s.ctx, keys[1:]...))
	s.expectKeys("many/", keys[0])
}

func (s subject) cancelled() {
	s.put("there", []byte("x"))
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	_, _, getErr := s.driver.Get(ctx, "absent", objstore.Range{})
	_, _, listErr := s.driver.List(ctx, "", "")
	for op, err := range map[string]error{
		"get": getErr, "list": listErr,
		"create": s.driver.Create(ctx, "there", objstore.Body{}),
		"delete": s.driver.Delete(ctx, []string{"there"}),
	} {
		if err == nil || errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrExists) {
			s.Errorf("%s gave %v", op, err)
		}
	}
}

func (s subject) clock() {
	now, err := s.driver.Now(s.ctx)
	if !s.bucket {
		if !errors.Is(err, objstore.ErrInvalid) {
			s.Errorf("a store with no clock gave %v, %v", now, err)
		}
		return
	}
	s.must(err)
	if time.Since(now).Abs() > time.Hour {
		s.Errorf("the store's time is %v", now)
	}
	s.expectKeys("")
}

func (s subject) startUp() {
	s.must(s.store.CheckAccess(s.ctx))
	s.must(s.store.CheckCreate(s.ctx))
	s.must(s.store.CheckLifecycle(s.ctx))
	s.expectKeys("")
}
