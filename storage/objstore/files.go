package objstore

import (
	"errors"
	"io"
)

// File is an object that is open for reading.
type File interface {
	io.ReaderAt
	io.Closer
}

// fileKeeper is a driver whose objects are files of this machine.
type fileKeeper interface {
	OpenFile(key string) (File, error)
}

// KeepsFiles reports whether OpenFile works, so that a local copy of an object
// would only be a second file with the same bytes.
func (s *Store) KeepsFiles() bool {
	_, keeps := s.driver.(fileKeeper)
	return keeps
}

// OpenFile opens an object's own file for reading. It makes one attempt.
func (s *Store) OpenFile(key string) (File, error) {
	keeper, keeps := s.driver.(fileKeeper)
	if !keeps {
		return nil, errors.ErrUnsupported
	}
	if err := checkKey(key); err != nil {
		return nil, err
	}
	return keeper.OpenFile(key)
}
