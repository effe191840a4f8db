// Package password reads passwords and tokens from files as people write them.
// Its errors quote nothing of what was read.
package password

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
)

// maxBytes is room for the longest token.
const maxBytes = 60 << 10

// OnlyLine gives a text's first line without what editors add around it, or
// nothing if more text follows. Spaces stay, since a password may end in one.
func OnlyLine(text string) string {
	line, rest, _ := strings.Cut(strings.TrimPrefix(text, "\ufeff"), "\n")
	if strings.TrimSpace(rest) != "" {
		return ""
	}
	return strings.TrimRight(line, "\r")
}

// Read gives the one line that r holds.
func Read(r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return "", withoutPath(err)
	}
	if bytes.IndexByte(text, 0) >= 0 { // as in UTF-16, which Windows PowerShell writes
		return "", errors.New("it holds a zero byte; save it as UTF-8, not UTF-16")
	}
	line := OnlyLine(string(text))
	if line == "" || len(text) > maxBytes {
		return "", errors.New("want one line of at most 60 KiB, and nothing else")
	}
	return line, nil
}

// ReadFile is Read for a file.
func ReadFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", withoutPath(err)
	}
	defer f.Close()
	return Read(f)
}

// withoutPath keeps a password that was given in place of a file's name out of the error.
func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}
