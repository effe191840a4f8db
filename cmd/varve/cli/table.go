package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kerr"
)

// table is an answer, as text or as JSON. A cell is a string, a number, a bool,
// a byteCount, nil for "none", or a table of its own.
type table struct {
	columns []string // as JSON names them
	rows    [][]any
}

type byteCount int64

func (n byteCount) String() string { return humanize.IBytes(uint64(n)) }

func newTable(columns ...string) *table { return &table{columns: columns} }

func (t *table) add(cells ...any) { t.rows = append(t.rows, cells) }

// appendJSON writes an array with an object for each row.
func (t *table) appendJSON(dst []byte) []byte {
	dst = append(dst, '[')
	for i := range t.rows {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = t.appendRowJSON(dst, i)
	}
	return append(dst, ']')
}

func (t *table) appendRowJSON(dst []byte, row int) []byte {
	dst = append(dst, '{')
	for i, cell := range t.rows[row] {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch name := t.columns[i]; cell := cell.(type) {
		case nil:
			dst = appendJSONBytes(dst, name, nil)
		case string:
			dst = appendJSONBytes(dst, name, []byte(cell))
		case *table:
			dst = cell.appendJSON(fmt.Appendf(dst, "%q:", name))
		case bool:
			dst = fmt.Appendf(dst, "%q:%t", name, cell)
		default:
			dst = fmt.Appendf(dst, "%q:%d", name, cell)
		}
	}
	return append(dst, '}')
}

func heading(column string) string { return strings.ToUpper(strings.ReplaceAll(column, "_", "-")) }

func cellText(cell any) string {
	if cell == nil || cell == "" {
		return "-"
	}
	return Printable(fmt.Sprint(cell))
}

// writeColumns writes a line for each row.
func (t *table) writeColumns(out *bytes.Buffer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	cells := make([]string, len(t.columns))
	for i, column := range t.columns {
		cells[i] = heading(column)
	}
	_, _ = io.WriteString(w, strings.Join(cells, "\t")+"\n")
	for _, row := range t.rows {
		for i, cell := range row {
			cells[i] = cellText(cell)
		}
		_, _ = io.WriteString(w, strings.Join(cells, "\t")+"\n")
	}
	_ = w.Flush() // a buffer never fails
}

// writePages writes each row as a line for each cell, and then its tables.
func (t *table) writePages(out *bytes.Buffer) {
	for n, row := range t.rows {
		if n > 0 {
			out.WriteByte('\n')
		}
		w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		var sections bytes.Buffer
		for i, cell := range row {
			if section, ok := cell.(*table); !ok {
				_, _ = fmt.Fprintf(w, "%s\t%s\n", heading(t.columns[i]), cellText(cell))
			} else if len(section.rows) > 0 {
				sections.WriteByte('\n')
				section.writeColumns(&sections)
			}
		}
		_ = w.Flush() // a buffer never fails
		out.Write(sections.Bytes())
	}
}

// printList prints a table whose cells are not tables.
func (s *session) printList(t *table) error { return s.print(t.appendJSON, t.writeColumns) }

// printPages prints a table whose rows each describe something.
func (s *session) printPages(t *table) error { return s.print(t.appendJSON, t.writePages) }

func (s *session) print(asJSON func([]byte) []byte, asText func(*bytes.Buffer)) error {
	var out bytes.Buffer
	if !s.asJSON {
		asText(&out)
	} else if err := json.Indent(&out, append(asJSON(nil), '\n'), "", "  "); err != nil {
		return err
	}
	_, err := out.WriteTo(s.cmd.OutOrStdout())
	return err
}

// outcomes is a table of attempts, whose last column is their status.
type outcomes struct {
	*table
	success  string
	failures int
	first    error
}

func newOutcomes(dryRun bool, columns ...string) *outcomes {
	o := &outcomes{table: newTable(append(columns, "status")...), success: "OK"}
	if dryRun {
		o.success = "OK (dry run)"
	}
	return o
}

// add enters an attempt on what its first cell names.
func (o *outcomes) add(err error, cells ...any) {
	status := o.success
	if err != nil {
		if status = err.Error(); o.failures == 0 {
			o.first = fmt.Errorf("%v: %w", cells[0], err)
		}
		o.failures++
	}
	o.table.add(append(cells, status)...)
}

// printOutcomes fails if any attempt did.
func (s *session) printOutcomes(o *outcomes) error {
	err := s.printList(o.table)
	switch {
	case err != nil || o.failures == 0:
		return err
	case len(o.rows) == 1:
		return o.first
	}
	return fmt.Errorf("%d of %d failed; %w", o.failures, len(o.rows), o.first)
}

// explained prefers the broker's own words to the stock description of its code.
func explained(err error, message string) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok && message != "" {
		return fmt.Errorf("%s: %s", code.Message, message)
	}
	return err
}

// againstPolicy gives the reason for a POLICY_VIOLATION that reaches us with no message.
func againstPolicy(err error, reason string) error {
	if errors.Is(err, kerr.PolicyViolation) {
		return explained(err, reason)
	}
	return err
}
