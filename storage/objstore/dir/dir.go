// Package dir keeps objects as files under one directory.
//
// A write fills a temporary file, syncs it, links or renames it to its key and
// syncs that directory. So a key never shows a partial object, and link's
// refusal to replace a name is create-if-absent, across processes too.
package dir

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"varve/storage/objstore"
)

const (
	tempFolder = ".tmp"

	// staleAfter is the age at which a temporary file must have lost its writer.
	// Younger ones may belong to another process.
	staleAfter = time.Hour

	// defaultPageSize is large because each page reads the whole folder.
	defaultPageSize = 1 << 20
)

// Driver implements [objstore.Driver].
type Driver struct {
	root     string
	pageSize int
	sync     func(*os.File) error
	durable  sync.Map // folders whose own names are known to be synced
	// checkRoot keeps a deleted or unmounted directory from passing for an empty one.
	checkRoot func() error
}

// Open uses root as a store, and makes it if it is missing.
func Open(root string) (*Driver, error) { return open(root, (*os.File).Sync) }

func open(root string, sync func(*os.File) error) (*Driver, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	d := &Driver{root: root, pageSize: defaultPageSize, sync: sync}
	d.checkRoot = d.checkTempFolder
	if err := d.makeTree(d.path(tempFolder)); err != nil {
		return nil, fmt.Errorf("prepare the directory: %w", err)
	}
	d.sweep()
	return d, nil
}

func (d *Driver) path(key string) string { return filepath.Join(d.root, filepath.FromSlash(key)) }

// makeTree is os.MkdirAll, made durable.
func (d *Driver) makeTree(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if parent := filepath.Dir(dir); parent != dir {
		if err := d.makeTree(parent); err != nil {
			return err
		}
	}
	return d.makeDir(dir)
}

func (d *Driver) makeDir(dir string) error {
	if err := os.Mkdir(dir, 0o750); err != nil {
		if info, statErr := os.Stat(dir); statErr != nil {
			return err
		} else if !info.IsDir() {
			return &fs.PathError{Op: "mkdir", Path: dir, Err: syscall.ENOTDIR}
		}
	}
	return d.syncDir(filepath.Dir(dir))
}

// makeFolder syncs a folder's name even if it exists, because whoever made it
// may not have got that far.
func (d *Driver) makeFolder(folder string) error {
	if _, known := d.durable.Load(folder); known || folder == "." {
		return nil
	}
	if err := d.makeFolder(path.Dir(folder)); err != nil {
		return err
	}
	if err := d.makeDir(d.path(folder)); err != nil {
		return err
	}
	d.durable.Store(folder, nil)
	return nil
}

func (d *Driver) syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.sync(f), f.Close())
}

// sweep removes what crashed writers left. What it cannot remove only takes
// space, and the next sweep tries again.
func (d *Driver) sweep() {
	entries, _ := os.ReadDir(d.path(tempFolder))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > staleAfter {
			_ = os.Remove(d.path(path.Join(tempFolder, entry.Name())))
		}
	}
}

// Put implements [objstore.Driver].
func (d *Driver) Put(ctx context.Context, key string, body objstore.Body) error {
	return d.write(ctx, key, body, os.Rename)
}

// Create implements [objstore.Driver].
func (d *Driver) Create(ctx context.Context, key string, body objstore.Body) error {
	return d.write(ctx, key, body, os.Link)
}

func (d *Driver) write(ctx context.Context, key string, body objstore.Body, publish func(from, to string) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := d.makeFolder(path.Dir(key)); err != nil {
		return err
	}
	temp := d.path(path.Join(tempFolder, rand.Text()))
	defer func() { _ = os.Remove(temp) }()
	if err := d.fill(temp, body); err != nil {
		return err
	}
	err := publish(temp, d.path(key))
	taken := errors.Is(err, fs.ErrExist)
	if err != nil && !taken {
		return err
	}
	// A loser syncs too: it is about to act on the winner's object.
	if err := d.syncDir(d.path(path.Dir(key))); err != nil {
		return err
	}
	if taken {
		return objstore.ErrExists
	}
	return nil
}

func (d *Driver) fill(name string, body objstore.Body) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	if err = writeContent(f, body); err == nil {
		err = d.sync(f)
	}
	return errors.Join(err, f.Close())
}

// Get implements [objstore.Driver].
func (d *Driver) Get(ctx context.Context, key string, r objstore.Range) (io.ReadCloser, int64, error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	f, err := d.openFile(key)
	if err != nil {
		return nil, 0, err
	}
	// A name shows before its writer has synced it, and a reader must not act on
	// what a power cut could take back. Ranges are only read from objects that
	// something durable already names.
	if r == (objstore.Range{}) {
		if err := d.syncDir(d.path(path.Dir(key))); err != nil {
			_ = f.Close()
			return nil, 0, err
		}
	}
	r = r.Clip(f.size)
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(f, r.Start, r.Size), f}, r.Size, nil
}

func (d *Driver) openFile(key string) (*file, error) {
	f, err := os.Open(d.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(d.checkRoot(), objstore.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil || info.IsDir() {
		_ = f.Close()
		return nil, cmp.Or(err, objstore.ErrNotFound)
	}
	return &file{File: f, size: info.Size()}, nil
}

func (d *Driver) checkTempFolder() error {
	if _, err := os.Stat(d.path(tempFolder)); err != nil {
		return &objstore.SetupError{Advice: "the store's directory is gone; mount or restore it", Err: err}
	}
	return nil
}

// OpenFile serves [objstore.Store.OpenFile].
func (d *Driver) OpenFile(key string) (objstore.File, error) { return d.openFile(key) }

// List implements [objstore.Driver]. A token is the last key of its page.
func (d *Driver) List(ctx context.Context, folder, token string) (page []objstore.Object, next string, err error) {
	var keys []string
	err = fs.WalkDir(os.DirFS(d.root), path.Clean(folder), func(key string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case key == tempFolder:
			return fs.SkipDir
		case !entry.IsDir() && key > token:
			keys = append(keys, key)
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, "", err
	}
	slices.Sort(keys)
	if len(keys) > d.pageSize {
		keys = keys[:d.pageSize]
		next = keys[d.pageSize-1]
	}
	for _, key := range keys {
		info, err := os.Stat(d.path(key))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, "", err
		}
		page = append(page, objstore.Object{Key: key, Size: info.Size(), Modified: info.ModTime()})
	}
	return page, next, d.checkRoot()
}

// TokenAfter implements [objstore.Seeker].
func (d *Driver) TokenAfter(key string) string { return key }

// Delete implements [objstore.Driver]. It leaves folders, which a concurrent
// write may be about to use.
func (d *Driver) Delete(ctx context.Context, keys []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	changed := map[string]bool{}
	for _, key := range keys {
		if err := os.Remove(d.path(key)); err == nil {
			changed[path.Dir(key)] = true
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for folder := range changed {
		if err := d.syncDir(d.path(folder)); err != nil {
			return err
		}
	}
	d.sweep()
	return d.checkRoot()
}

// Now implements [objstore.Driver] with this machine's clock.
func (d *Driver) Now(ctx context.Context) (time.Time, error) { return time.Now(), ctx.Err() }

// Close implements [objstore.Driver].
func (d *Driver) Close() error { return nil }
