// Package console is the web console: its pages, which hold no data, and the
// views that they ask for. A view reaches the cluster only through the caller's
// broker.Client, and changes nothing.
package console

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"varve/frontend/broker"
	"varve/frontend/budget"
	"varve/frontend/service"
)

const (
	// pageRows is the most rows of a listing in one answer.
	pageRows = 50
	// rowBytes is about what a row takes until its page has been chosen.
	rowBytes = 512
)

// policy lets a page load and ask only this origin, and make no markup from a string.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var assets embed.FS

// contentTypes spares the process the system's table, which may also be wrong.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// ServeFile answers with one of the console's files, or for no name with its page.
func ServeFile(w http.ResponseWriter, r *http.Request, name string) {
	if name == "" {
		name = "index.html"
	}
	content, err := fs.ReadFile(assets, "assets/"+name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	for header, value := range map[string]string{
		"Content-Type": contentTypes[path.Ext(name)], "Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff",
		"Referrer-Policy": "no-referrer", "Cache-Control": "no-cache", "ETag": fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)),
	} {
		w.Header().Set(header, value)
	}
	http.ServeContent(w, r, name, time.Time{}, strings.NewReader(string(content)))
}

// Query is what a view is asked for.
type Query struct {
	Topic, Group string
	Filter       string // a part of a name, in any case
	Sort         string // a numeric column, largest first; by default rows go by name
	Page         int64  // from zero
	Partition    int64  // -1 if not given
	TimeMillis   int64  // -1 if not given
	// Memory is the answer's one hold. A second could wait for the first for ever.
	Memory *budget.Hold
}

// afford waits for the memory to work on so many rows.
func (q Query) afford(ctx context.Context, rows int) error {
	return service.Unavailable(q.Memory.Reserve(ctx, rows*rowBytes))
}

func (q Query) matches(name string) bool {
	return strings.Contains(strings.ToLower(name), strings.ToLower(strings.TrimSpace(q.Filter)))
}

// A View gives something to encode as JSON.
type View func(context.Context, *broker.Client, Query) (any, error)

// listing is one page of rows.
type listing[Row any] struct {
	Rows  []Row `json:"rows"`
	Total int   `json:"total"` // on all pages
	Page  int   `json:"page"`
	Size  int   `json:"size"`
}

// pageOf gives the last page for one beyond it, since rows may have gone meanwhile.
func pageOf[Row any](rows []Row, page int64) listing[Row] {
	n := int(min(page, int64(max(len(rows)-1, 0)/pageRows)))
	return listing[Row]{append([]Row{}, rows[n*pageRows:min((n+1)*pageRows, len(rows))]...), len(rows), n, pageRows}
}

// sortRows puts the largest in the column first. With no column it keeps the order.
func sortRows[Row any](rows []Row, column string, columns map[string]func(*Row) int64) error {
	value := columns[column]
	if column == "" {
		return nil
	} else if value == nil {
		return fmt.Errorf("%w: these rows cannot be sorted by %.60q", service.ErrInvalid, column)
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(value(&b), value(&a)) })
	return nil
}

// Session says who the caller is.
func Session(_ context.Context, c *broker.Client, _ Query) (any, error) {
	return map[string]string{"user": c.Identity().User, "cluster": c.ClusterID()}, nil
}
