package objstore

import (
	"context"
	"fmt"
)

// ErrReadOnly answers every write to a store that was opened read-only.
var ErrReadOnly = fmt.Errorf("%w: the store is open for reading only", ErrInvalid)

// ReadOnly reports whether the store refuses writes.
func (s *Store) ReadOnly() bool { return s.options.ReadOnly }

// readOnly stands between a Store and its driver, so that no write gets out
// whatever the code above does and whatever the credentials allow.
type readOnly struct{ Driver }

func (readOnly) Put(context.Context, string, Body) error    { return ErrReadOnly }
func (readOnly) Create(context.Context, string, Body) error { return ErrReadOnly }
func (readOnly) Delete(context.Context, []string) error     { return ErrReadOnly }
