package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"go.uber.org/zap"

	"varve/storage/cluster"
)

// A data directory holds
//
//	lock                       held by the process that uses the directory
//	cluster-<id>/index.db      the index, with index.seal after a clean shutdown
//	cluster-<id>/scratch-<n>/  one process's cached segments and spool files
//	cluster-<id>/groups/       a read-only frontend's own groups and offsets
//	read-only/                 all of the above, for a read-only frontend
//
// Another cluster's folder is left alone, and so is whatever else is there.
const (
	clusterPrefix = "cluster-"
	scratchPrefix = "scratch-"
	groupsFolder  = "groups"
	readOnlyRoot  = "read-only"
)

type dataDir struct {
	path     string
	lock     *os.File
	cluster  cluster.ID
	scratch  string
	sweeping sync.WaitGroup
}

func lockDataDir(path string) (*dataDir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory (--data-dir): %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(path, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the data directory (--data-dir): %w", err)
	}
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = errors.New("it is in use by another process; give each frontend its own --data-dir")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("lock the data directory %s: %w", path, err), lock.Close())
	}
	return &dataDir{path: path, lock: lock}, nil
}

// state is the cluster's own folder.
func (d *dataDir) state() string { return filepath.Join(d.path, clusterPrefix+d.cluster.String()) }

// claim prepares the cluster's folder. Segments cached by an earlier process
// were never synced, so they are removed, without holding up the start.
func (d *dataDir) claim(id cluster.ID, log *zap.Logger) (err error) {
	d.cluster = id
	if err := os.MkdirAll(d.state(), 0o700); err != nil {
		return err
	}
	for _, folder := range foldersIn(d.path, clusterPrefix) {
		if folder != d.state() {
			log.Warn("leaving aside the local data of another cluster; it is safe to delete", zap.String("path", folder))
		}
	}
	stale := foldersIn(d.state(), scratchPrefix)
	d.sweeping.Go(func() {
		for _, folder := range stale {
			if err := os.RemoveAll(folder); err != nil {
				log.Warn("could not remove old cached segments", zap.Error(err))
			}
		}
	})
	d.scratch, err = os.MkdirTemp(d.state(), scratchPrefix)
	return err
}

func foldersIn(dir, prefix string) (folders []string) {
	entries, _ := os.ReadDir(dir) // what cannot be listed is not tidied
	for _, e := range entries {
		if e.IsDir() && strings.HasPrefix(e.Name(), prefix) {
			folders = append(folders, filepath.Join(dir, e.Name()))
		}
	}
	return folders
}

func (d *dataDir) close() error {
	d.sweeping.Wait()
	return errors.Join(os.RemoveAll(d.scratch), d.lock.Close())
}
