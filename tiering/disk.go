package tiering

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"varve/index"
	"varve/storage/objstore"
	"varve/storage/segment"
)

const (
	// maxCachedFiles bounds the descriptors that the cache holds open.
	maxCachedFiles = 2048
	// The cache leaves free a tenth of the disk, up to this much.
	maxReserve = 2 << 30
	// reuseTime is how long a dead segment's file waits to be written over.
	reuseTime = 5 * time.Second
)

// disk is the local tier: whole segments in files, within a byte budget. Nothing
// depends on it, so its files are not synced and its failures are only logged.
type disk struct {
	dir      string
	budget   int64
	log      *zap.Logger
	complain rate.Sometimes
	names    atomic.Uint64 // files made

	mu    sync.Mutex // guards the rest, and the files' fields
	files map[segment.ID]*cachedFile
	order []*cachedFile // oldest first
	// suspect is not cached again: if the fault is the object's own, only a read
	// that bypasses the disk can tell.
	suspect map[segment.ID]bool
	bytes   int64 // of files, and of those being written
}

func newDisk(dir string, budget int64, log *zap.Logger) *disk {
	return &disk{
		dir: dir, budget: budget, log: log, complain: rate.Sometimes{Interval: time.Minute},
		files: map[segment.ID]*cachedFile{}, suspect: map[segment.ID]bool{},
	}
}

// add caches a segment, if there is room, and reports whether it did.
func (d *disk) add(id segment.ID, w worth, body objstore.Body) bool {
	name := fmt.Sprintf("%s-%d", strings.ReplaceAll(id.Key(), "/", "-"), d.names.Add(1))
	f := &cachedFile{path: filepath.Join(d.dir, name), id: id, worth: w, size: body.Size()}
	return d.admit(f, func(reused *cachedFile) error { return f.write(reused, body) })
}

// borrow is add for a segment that is already a file, in a bucket that keeps files.
func (d *disk) borrow(id segment.ID, w worth, size int64, bucket *objstore.Store) bool {
	f := &cachedFile{id: id, worth: w, size: size}
	return d.admit(f, func(reused *cachedFile) (err error) {
		discard(reused)
		f.File, err = bucket.OpenFile(id.Key())
		return err
	})
}

// admit makes room for a file, has it opened, and lists it.
func (d *disk) admit(f *cachedFile, open func(reused *cachedFile) error) bool {
	reused, reserved := d.reserve(f.id, f.size)
	if !reserved {
		return false
	}
	err := open(reused)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) { // an orphan may be collected before it is borrowed
		d.fail(err)
	}

	d.mu.Lock()
	if err != nil {
		d.bytes -= f.size
		d.mu.Unlock()
		return false
	}
	replaced := d.unlist(d.files[f.id])
	d.files[f.id], d.order = f, append(d.order, f)
	d.mu.Unlock()
	discard(replaced)
	return true
}

func (d *disk) fail(err error) {
	d.complain.Do(func() {
		d.log.Error("the local disk is full or failing; nothing is lost, but reads go to the bucket", zap.Error(err))
	})
}

// reserve makes room for a file, evicting the least worthy and oldest first. It
// may give one of those to be written over.
func (d *disk) reserve(id segment.ID, size int64) (reused *cachedFile, reserved bool) {
	spare, err := d.spare()
	if err != nil {
		d.fail(err)
		return nil, false
	}
	var evicted []*cachedFile
	defer func() { discard(evicted...) }()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.suspect[id] || size > d.budget {
		return nil, false
	}
	limit := min(d.budget, d.bytes+spare)
	if f := d.deadLike(size); f != nil {
		evicted = append(evicted, d.unlist(f))
	}
	fits := func() bool { return d.bytes+size <= limit && len(d.order) < maxCachedFiles }
	for w := dead; w < uncommitted; w++ {
		for i := 0; i < len(d.order) && !fits(); {
			if f := d.order[i]; f.worth == w && f.users == 0 {
				evicted = append(evicted, d.unlist(f))
			} else {
				i++
			}
		}
	}
	if !fits() {
		if limit < d.budget {
			d.fail(fmt.Errorf("%s has too little free space", d.dir))
		}
		return nil, false
	}
	if d.bytes += size; len(evicted) > 0 && !evicted[0].borrowed() {
		reused, evicted = evicted[0], evicted[1:]
	}
	return reused, true
}

// deadLike gives the dead file that is nearest to a size, if there is one.
func (d *disk) deadLike(size int64) (best *cachedFile) {
	distance := func(f *cachedFile) int64 { return max(f.size-size, size-f.size) }
	for _, f := range d.order {
		if f.worth == dead && f.users == 0 && !f.borrowed() && (best == nil || distance(f) < distance(best)) {
			best = f
		}
	}
	return best
}

// spare is how much more of the disk the cache may take; it may be negative.
func (d *disk) spare() (int64, error) {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(d.dir, &fs); err != nil {
		return 0, fmt.Errorf("free space of %s: %w", d.dir, err)
	}
	free, total := fs.Bavail*uint64(fs.Bsize), fs.Blocks*uint64(fs.Bsize)
	return int64(free) - int64(min(total/10, maxReserve)), nil
}

// unlist forgets a file, which may be nil, and gives it if it is to be discarded now.
func (d *disk) unlist(f *cachedFile) *cachedFile {
	if f == nil || f.gone {
		return nil
	}
	f.gone, d.bytes = true, d.bytes-f.size
	delete(d.files, f.id)
	i := slices.Index(d.order, f)
	d.order = slices.Delete(d.order, i, i+1)
	if f.users > 0 {
		return nil
	}
	return f
}

// open gives a segment's file, or nil. The caller must call done.
func (d *disk) open(id segment.ID) *cachedFile {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.files[id]
	if f != nil {
		f.users++
	}
	return f
}

func (d *disk) done(f *cachedFile) {
	d.mu.Lock()
	f.users--
	last := f.gone && f.users == 0
	d.mu.Unlock()
	if last {
		discard(f)
	}
}

func (d *disk) has(id segment.ID) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.files[id] != nil
}

// distrust drops a segment whose file could not be read or failed a checksum.
func (d *disk) distrust(id segment.ID, err error) {
	d.log.Warn("a cached segment is damaged; reading it from the bucket instead", zap.String("segment", id.Key()), zap.Error(err))
	d.mu.Lock()
	if len(d.suspect) >= maxCachedFiles {
		clear(d.suspect)
	}
	d.suspect[id] = true
	d.mu.Unlock()
	d.drop(id)
}

func (d *disk) drop(id segment.ID) {
	d.mu.Lock()
	f := d.unlist(d.files[id])
	d.mu.Unlock()
	discard(f)
}

// committed lets a segment be evicted, now that its commit is answered or given up.
func (d *disk) committed(id segment.ID) { d.setWorth(id, unmerged) }

func (d *disk) setWorth(id segment.ID, w worth) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.files[id]; f != nil {
		f.worth, f.since = w, time.Now()
	}
}

// review notes the segments that have died or settled.
func (d *disk) review(ix *index.Index) {
	var ids []segment.ID
	d.mu.Lock()
	for _, f := range d.order {
		if f.worth != uncommitted && f.worth != dead {
			ids = append(ids, f.id)
		}
	}
	d.mu.Unlock()
	for _, id := range ids {
		switch row, err := ix.Segment(id); {
		case err != nil:
			return
		case row == nil || row.Dead():
			d.setWorth(id, dead)
		case row.Level == index.Settled:
			d.setWorth(id, settled)
		}
	}
}

// expire drops the dead files that nothing was written over.
func (d *disk) expire() {
	var expired []*cachedFile
	d.mu.Lock()
	for _, f := range slices.Clone(d.order) {
		if f.worth == dead && time.Since(f.since) > reuseTime {
			expired = append(expired, d.unlist(f))
		}
	}
	d.mu.Unlock()
	discard(expired...)
}

func (d *disk) size() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.bytes
}

func (d *disk) close() {
	for len(d.order) > 0 {
		d.drop(d.order[0].id)
	}
}
