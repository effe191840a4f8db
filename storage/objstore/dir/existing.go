package dir

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"varve/storage/objstore"
)

// OpenExisting uses root as a store for reading, and changes nothing in it. It
// may be on a read-only mount, or a copy of a bucket with no temporary folder.
func OpenExisting(root string) (*Driver, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	d := &Driver{root: root, pageSize: defaultPageSize, sync: syncIfWritable}
	d.checkRoot = d.checkNotEmpty
	return d, nil
}

// syncIfWritable passes over a file system that has nothing to sync.
func syncIfWritable(f *os.File) error {
	if err := f.Sync(); !errors.Is(err, syscall.EROFS) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

func (d *Driver) checkNotEmpty() error {
	root, err := os.Open(d.root)
	if err == nil {
		_, err = root.Readdirnames(1)
		_ = root.Close()
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("it has no files")
	}
	if err != nil {
		return &objstore.SetupError{Advice: "the directory is missing, empty or unreadable; check the path, or mount it", Err: err}
	}
	return nil
}
