package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	byteOrderMark = "\ufeff"
	// maxRecordText is the most input that one record may take: the largest batch, in base64.
	maxRecordText = 96 << 20
	lineBlockSize = 256 << 10
)

var errLongRecord = fmt.Errorf("it is longer than %v", byteCount(maxRecordText))

// A recordSource fills in the next record, or gives io.EOF. The record comes with
// the topic and partition that the command line names, if any.
type recordSource func(*kgo.Record) error

// The formats that have a name. Any other is a template.
const (
	linesFormat = "lines"
	jsonFormat  = "json"
)

func checkTemplate(format string) error {
	if !strings.Contains(format, "%") {
		return fmt.Errorf(`format %q: want lines, json or a template such as '%%k %%v\n'`, format)
	}
	return nil
}

// newSource reads nothing until the source is called.
func newSource(in io.Reader, format string) (recordSource, error) {
	switch strings.ToLower(format) {
	case linesFormat:
		return (&lineReader{in: &textReader{in: bufio.NewReader(in)}}).next, nil
	case jsonFormat:
		return newJSONSource(&textReader{in: bufio.NewReader(in)}), nil
	}
	if err := checkTemplate(format); err != nil {
		return nil, err
	}
	if strings.HasSuffix(format, `\n`) || strings.HasSuffix(format, "\n") {
		in = &lineEnder{in: in}
	}
	limited := &recordLimiter{Reader: in}
	reader, err := kgo.NewRecordReader(limited, format)
	if err != nil {
		return nil, fmt.Errorf("format %q: %w", format, err)
	}
	return func(r *kgo.Record) error {
		limited.reset()
		err := reader.ReadRecordInto(r)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the input ends before it matches the format %q", format)
		}
		return err
	}, nil
}

// textReader drops the byte order mark that some editors put before UTF-8, and
// refuses UTF-16, whose lines cannot be cut at a byte.
type textReader struct {
	in    *bufio.Reader
	begun bool
}

func (t *textReader) Read(p []byte) (int, error) {
	if !t.begun {
		t.begun = true
		// Looking further at any other first byte would hold up a short line.
		if first, err := t.in.Peek(1); err != nil {
			return 0, err
		} else if first[0] >= byteOrderMark[0] {
			switch mark, _ := t.in.Peek(len(byteOrderMark)); {
			case string(mark) == byteOrderMark:
				_, _ = t.in.Discard(len(mark)) // it is buffered
			case bytes.HasPrefix(mark, []byte{0xff, 0xfe}), bytes.HasPrefix(mark, []byte{0xfe, 0xff}):
				return 0, errors.New(`the input is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8', or keep its bytes with -f '%v\n'`)
			}
		}
	}
	return t.in.Read(p)
}

// lineReader makes a value of each line. Values point into blocks that are never
// used again, which spares a copy and an allocation for each.
type lineReader struct {
	in       io.Reader
	unread   []byte // its spare capacity is the rest of the block
	searched int    // bytes of unread that hold no line feed
	err      error
}

func (l *lineReader) next(r *kgo.Record) error {
	for {
		if at := bytes.IndexByte(l.unread[l.searched:], '\n'); at >= 0 {
			end := l.searched + at
			r.Value = bytes.TrimSuffix(l.unread[:end:end], []byte{'\r'})
			l.unread, l.searched = l.unread[end+1:], 0
			return nil
		}
		switch l.searched = len(l.unread); {
		case l.searched > maxRecordText:
			return errLongRecord
		case errors.Is(l.err, io.EOF) && l.searched > 0:
			r.Value, l.unread, l.searched = l.unread, nil, 0
			return nil
		case l.err != nil:
			return l.err
		case l.searched == cap(l.unread):
			l.unread = append(make([]byte, 0, max(lineBlockSize, 2*l.searched)), l.unread...)
		}
		var n int
		n, l.err = l.in.Read(l.unread[l.searched:cap(l.unread)])
		l.unread = l.unread[:l.searched+n]
	}
}

// lineEnder gives a last line the line feed that it lacks.
type lineEnder struct {
	in          io.Reader
	open, ended bool
}

func (l *lineEnder) Read(p []byte) (n int, err error) {
	if !l.ended {
		if n, err = l.in.Read(p); n > 0 {
			l.open = p[n-1] != '\n'
		}
		if l.ended = errors.Is(err, io.EOF); !l.ended {
			return n, err
		}
	}
	if l.open && n < len(p) {
		p[n], l.open = '\n', false
		n++
	}
	if l.open {
		return n, nil
	}
	return n, io.EOF
}

// recordLimiter keeps a decoder from holding input without end.
type recordLimiter struct {
	io.Reader
	taken int
}

func (l *recordLimiter) reset() { l.taken = 0 }

func (l *recordLimiter) Read(p []byte) (int, error) {
	if l.taken > maxRecordText {
		return 0, errLongRecord
	}
	n, err := l.Reader.Read(p)
	l.taken += n
	return n, err
}
