package tiering

import (
	"errors"
	"os"
	"time"

	"varve/storage/objstore"
	"varve/storage/segment"
)

// worth orders cached files by how much losing them would cost.
type worth uint8

const (
	dead        worth = iota // kept for a moment, to be written over
	settled                  // only readers of history want it
	unmerged                 // tailing consumers and the next merge want it
	uncommitted              // not evicted
)

// cachedFile is one segment in the local tier.
type cachedFile struct {
	objstore.File
	// A file with no path is borrowed: the bucket's own, never written over or removed.
	path  string
	id    segment.ID
	size  int64
	worth worth
	since time.Time // of its worth
	users int       // a file that is in use is closed by its last user
	gone  bool      // no longer listed
}

func (f *cachedFile) borrowed() bool { return f.path == "" }

// write fills a new file or, if it is given one, an old one. Writing over pages
// that the kernel already holds costs a third of having it free and find them.
func (f *cachedFile) write(reused *cachedFile, body objstore.Body) error {
	if reused != nil {
		_, _ = reused.Close(), os.Rename(reused.path, f.path) // or else the file is new
	}
	file, err := os.OpenFile(f.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	f.File = file
	if err = errors.Join(body.WriteToFile(file), file.Truncate(f.size)); err != nil {
		discard(f)
	}
	return err
}

func discard(files ...*cachedFile) {
	for _, f := range files {
		if f == nil {
			continue
		}
		if _ = f.Close(); !f.borrowed() {
			_ = os.Remove(f.path) // the next start removes what is left
		}
	}
}
