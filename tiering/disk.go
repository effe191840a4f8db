package tiering

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"varve/index"
	"varve/storage/segment"
)

const (
	// maxCachedFiles bounds the descriptors that the cache holds open.
	maxCachedFiles = 2048
	// The cache leaves free a tenth of the disk, up to this much.
	maxReserve = 2 << 30
)

// worth orders cached files by how much losing them would cost.
type worth uint8

const (
	settled     worth = iota // only readers of history want it
	unmerged                 // tailing consumers and the next merge want it
	uncommitted              // not evicted
)

// disk is the local tier: whole segments in files, within a byte budget. Nothing
// depends on it, so its files are not synced and its failures are only logged.
type disk struct {
	dir      string
	budget   int64
	log      *zap.Logger
	complain rate.Sometimes

	mu    sync.Mutex // guards the rest, and the files' fields
	files map[segment.ID]*cachedFile
	order []*cachedFile // oldest first
	// suspect is not cached again: if the fault is the object's own, only a read
	// that bypasses the disk can tell.
	suspect map[segment.ID]bool
	bytes   int64 // of files, and of those being written
}

type cachedFile struct {
	*os.File
	id    segment.ID
	size  int64
	worth worth
	users int  // a file that is in use is closed by its last user
	gone  bool // no longer listed
}

func newDisk(dir string, budget int64, log *zap.Logger) *disk {
	return &disk{
		dir: dir, budget: budget, log: log, complain: rate.Sometimes{Interval: time.Minute},
		files: map[segment.ID]*cachedFile{}, suspect: map[segment.ID]bool{},
	}
}

// add caches a segment, if there is room, and reports whether it did.
func (d *disk) add(id segment.ID, w worth, parts [][]byte) bool {
	f := &cachedFile{id: id, worth: w}
	for _, part := range parts {
		f.size += int64(len(part))
	}
	if !d.reserve(id, f.size) {
		return false
	}
	var err error
	f.File, err = writeFile(d.dir, strings.ReplaceAll(id.Key(), "/", "-")+"-", parts)
	if err != nil {
		d.fail(err)
	}

	d.mu.Lock()
	if err != nil {
		d.bytes -= f.size
		d.mu.Unlock()
		return false
	}
	replaced := d.unlist(d.files[id])
	d.files[id], d.order = f, append(d.order, f)
	d.mu.Unlock()
	discard(replaced)
	return true
}

func (d *disk) fail(err error) {
	d.complain.Do(func() {
		d.log.Error("the local disk is full or failing; nothing is lost, but reads go to the bucket", zap.Error(err))
	})
}

func writeFile(dir, prefix string, parts [][]byte) (*os.File, error) {
	f, err := os.CreateTemp(dir, prefix)
	if err != nil {
		return nil, err
	}
	out := bufio.NewWriterSize(f, 64<<10)
	for _, part := range parts {
		if len(part) >= 16<<10 {
			if err = out.Flush(); err == nil {
				_, err = f.Write(part)
			}
		} else {
			_, err = out.Write(part)
		}
		if err != nil {
			break
		}
	}
	if err = errors.Join(err, out.Flush()); err != nil {
		return nil, errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	return f, nil
}

// reserve makes room for a file, evicting the least worthy and oldest first.
func (d *disk) reserve(id segment.ID, size int64) bool {
	spare, err := d.spare()
	if err != nil {
		d.fail(err)
		return false
	}
	var evicted []*cachedFile
	defer func() { discard(evicted...) }()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.suspect[id] {
		return false
	}
	limit := min(d.budget, d.bytes+spare)
	fits := func() bool { return d.bytes+size <= limit && len(d.files) < maxCachedFiles }
	for w := settled; w < uncommitted && size <= d.budget; w++ {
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
		return false
	}
	d.bytes += size
	return true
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

func discard(files ...*cachedFile) {
	for _, f := range files {
		if f != nil {
			_, _ = f.Close(), os.Remove(f.Name()) // the next start removes what is left
		}
	}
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
		f.worth = w
	}
}

// review drops dead segments, and notes those that have settled.
func (d *disk) review(ix *index.Index) {
	var ids []segment.ID
	d.mu.Lock()
	for _, f := range d.order {
		if f.worth != uncommitted {
			ids = append(ids, f.id)
		}
	}
	d.mu.Unlock()
	for _, id := range ids {
		switch row, err := ix.Segment(id); {
		case err != nil:
			return
		case row == nil || row.Dead():
			d.drop(id)
		case row.Level == index.Settled:
			d.setWorth(id, settled)
		}
	}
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
