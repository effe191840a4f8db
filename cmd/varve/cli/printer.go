package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const printBufferSize = 128 << 10

const templateHelp = `A template has %t topic, %k key, %v value, %p partition, %o offset, %d time,
%h{%k=%v } headers, and \t, \n and \xNN. %K and %V are lengths, and modifiers
follow in braces: %v{hex}, %v{base64}, %V{big32}, %d{go[15:04:05]}.`

// printer writes records in a format.
type printer struct {
	out    io.Writer
	format func(dst []byte, p *kgo.FetchPartition, r *kgo.Record) []byte
	buffer []byte
}

// jsonStyle varies the json format.
type jsonStyle struct{ pretty, metaOnly bool }

func newPrinter(out io.Writer, format string, style jsonStyle) (*printer, error) {
	p := &printer{out: out}
	switch name := strings.ToLower(format); {
	case name == jsonFormat:
		p.format = style.format
	case style != jsonStyle{}:
		return nil, fmt.Errorf("--pretty-print and --meta-only are for the format json, not %q", format)
	case name == linesFormat && IsTerminal(out):
		p.format = func(dst []byte, _ *kgo.FetchPartition, r *kgo.Record) []byte {
			return append(appendPrintable(dst, r.Value, true), '\n')
		}
	case name == linesFormat:
		p.format = func(dst []byte, _ *kgo.FetchPartition, r *kgo.Record) []byte {
			return append(append(dst, r.Value...), '\n')
		}
	default:
		if err := checkTemplate(format); err != nil {
			return nil, err
		}
		template, err := kgo.NewRecordFormatter(format)
		if err != nil {
			return nil, fmt.Errorf("format %q: %w", format, err)
		}
		p.format = template.AppendPartitionRecord
	}
	return p, nil
}

func (s jsonStyle) format(dst []byte, _ *kgo.FetchPartition, r *kgo.Record) []byte {
	if !s.pretty {
		return append(appendRecordJSON(dst, r, s.metaOnly), '\n')
	}
	indented := bytes.NewBuffer(dst)
	_ = json.Indent(indented, appendRecordJSON(nil, r, s.metaOnly), "", "  ") // the JSON is valid
	return append(indented.Bytes(), '\n')
}

func (p *printer) write(from *kgo.FetchPartition, r *kgo.Record) error {
	if p.buffer = p.format(p.buffer, from, r); len(p.buffer) >= printBufferSize {
		return p.flush()
	}
	return nil
}

func (p *printer) flush() (err error) {
	if len(p.buffer) > 0 {
		_, err = p.out.Write(p.buffer)
		p.buffer = p.buffer[:0]
	}
	return err
}
