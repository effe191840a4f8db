package dir

import (
	"fmt"
	"os"
	"syscall"
)

// reopenDirect goes by descriptor, since the name may be gone or another file's by now.
func reopenDirect(f *os.File, flag int) (*os.File, error) {
	return os.OpenFile(fmt.Sprint("/proc/self/fd/", f.Fd()), flag|syscall.O_DIRECT, 0)
}
