//go:build !linux

package dir

import (
	"errors"
	"os"
)

func reopenDirect(*os.File, int) (*os.File, error) { return nil, errors.ErrUnsupported }
