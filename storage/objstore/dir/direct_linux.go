package dir

import (
	"os"

	"golang.org/x/sys/unix"
)

func setDirect(f *os.File, direct bool) error {
	flags := 0
	if direct {
		flags = unix.O_DIRECT
	}
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETFL, flags)
	return err
}
