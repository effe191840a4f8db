package index

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"varve/storage/codec"
)

// capture is every row that was unsaved at one moment. It includes the rows of
// all earlier captures that had not been written yet.
type capture struct {
	state   *state
	epoch   uint64
	changes []row
}

// capture needs ix.mu held for writing.
func (s *state) capture() capture {
	c := capture{state: s, epoch: s.epoch}
	for _, t := range s.tables {
		c.changes = t.capture(c.changes)
	}
	s.epoch++
	return c
}

func (ix *Index) saveBehind(ctx context.Context) {
	ticks := time.NewTicker(saveInterval)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
		if err := ix.save(); err != nil {
			ix.log.Error("cannot write the local index, and keep its changes in memory meanwhile; check the disk of the data directory", zap.Error(err))
		}
	}
}

// save writes the unsaved rows, unless a snapshot is about to.
func (ix *Index) save() error {
	ix.file <- struct{}{}
	defer func() { <-ix.file }()
	ix.mu.Lock()
	if ix.snapshots > 0 {
		ix.mu.Unlock()
		return nil
	}
	c := ix.state.capture()
	ix.mu.Unlock()
	return ix.write(c)
}

// write needs ix.file held.
func (ix *Index) write(c capture) error {
	if len(c.changes) == 0 {
		return nil
	}
	if err := c.state.db.write(c.changes, 0.7); errors.Is(err, codec.ErrCorrupt) {
		c.state.noteDamage(err)
		return err
	} else if err != nil {
		return err
	}
	ix.mu.Lock()
	defer ix.mu.Unlock()
	for _, t := range c.state.tables {
		t.saved(c.epoch)
	}
	return nil
}

const sealFile = "index.seal"

var sealFormat = codec.Format{Magic: "VRVI", Version: 1}

// seal is left beside the database by a clean shutdown. Its checksum covers the
// whole file, so it also catches a disk that lost or changed anything since.
type seal struct {
	Checksum uint32
	Head     []byte
}

func (s *seal) Code(c *codec.Codec) {
	codec.Uint(c, &s.Checksum)
	codec.Bytes(c, &s.Head)
}

func writeSeal(dir string, head []byte) error {
	sum, err := checksumFile(filepath.Join(dir, databaseFile))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, sealFile), sealFormat.Seal(nil, &seal{sum, head}), 0o600)
}

// takeSeal checks and removes the seal, and gives the head in it.
func takeSeal(dir string) ([]byte, error) {
	path := filepath.Join(dir, sealFile)
	b, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var s seal
	if err := errors.Join(os.Remove(path), sealFormat.Open(b, &s)); err != nil {
		return nil, err
	}
	sum, err := checksumFile(filepath.Join(dir, databaseFile))
	if err == nil && sum != s.Checksum {
		err = fmt.Errorf("%w: %s changed after shutdown", codec.ErrCorrupt, databaseFile)
	}
	return s.Head, err
}

func checksumFile(path string) (uint32, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	_, err = io.Copy(sum, f)
	return sum.Sum32(), errors.Join(err, f.Close())
}
