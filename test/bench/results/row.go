// Package results keeps the figures of the comparison with Kafka in one file,
// and draws the manual's charts and tables from it.
package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Row is one measure of one case, for each system that ran.
type Row struct {
	Case    string   `json:"case"`
	Measure string   `json:"measure"`
	Unit    string   `json:"unit"`
	Series  []Series `json:"series"` // the first is the one that is judged
	Goals   []Goal   `json:"goals"`  // any one of them is enough
}

// Series is the figure that one system gave in each run.
type Series struct {
	Name string    `json:"name"`
	Runs []float64 `json:"runs"`
}

// Goal compares a row's first series with another. With no sign it sets no bound.
type Goal struct {
	Against string  `json:"against"`
	Sign    string  `json:"sign,omitempty"` // AtLeast or AtMost
	Bound   float64 `json:"bound,omitempty"`
}

// The signs of a goal.
const (
	AtLeast = "≥"
	AtMost  = "≤"
)

// Median gives the middle run, or the mean of the middle two.
func (s Series) Median() float64 {
	runs := slices.Sorted(slices.Values(s.Runs))
	return (runs[(len(runs)-1)/2] + runs[len(runs)/2]) / 2
}

// String gives the median and, in brackets, the lowest and highest run.
func (s Series) String() string {
	if len(s.Runs) == 1 {
		return figure(s.Runs[0])
	}
	return fmt.Sprintf("%s (%s–%s)", figure(s.Median()), figure(slices.Min(s.Runs)), figure(slices.Max(s.Runs)))
}

// figure writes about three digits, and no exponent.
func figure(x float64) string {
	switch {
	case x >= 99.95 || x == 0:
		return fmt.Sprintf("%.0f", x)
	case x >= 9.995:
		return fmt.Sprintf("%.1f", x)
	case x >= 0.1:
		return fmt.Sprintf("%.2f", x)
	}
	return fmt.Sprintf("%.3f", x)
}

func (r Row) series(name string) (Series, bool) {
	i := slices.IndexFunc(r.Series, func(s Series) bool { return s.Name == name })
	if i < 0 {
		return Series{}, false
	}
	return r.Series[i], true
}

// Verdict gives the ratios of medians, each beside its target, and whether the
// row has targets and misses them all. A goal whose series did not run is left out.
func (r Row) Verdict() (text string, missed bool) {
	var parts []string
	var bounded, met bool
	for _, goal := range r.Goals {
		other, ran := r.series(goal.Against)
		if !ran || other.Name == r.Series[0].Name {
			continue
		}
		ratio := r.Series[0].Median() / other.Median()
		part := fmt.Sprintf("%s× %s", figure(ratio), other.Name)
		if goal.Sign != "" {
			part += fmt.Sprintf(" (%s %v)", goal.Sign, goal.Bound)
			bounded, met = true, met || goal.Sign == AtLeast && ratio >= goal.Bound || goal.Sign == AtMost && ratio <= goal.Bound
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; "), bounded && !met
}

// Load reads a file of rows. A missing file has none.
func Load(path string) (rows []Row, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &rows); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, r := range rows {
		if len(r.Series) == 0 || slices.ContainsFunc(r.Series, func(s Series) bool { return len(s.Runs) == 0 }) {
			return nil, fmt.Errorf("%s: %s of %s lacks figures", path, r.Measure, r.Case)
		}
	}
	return rows, nil
}

// Save replaces the rows of one case in a file. It keeps those of the other
// cases, in the order given, and drops those of cases that are no more.
func Save(path string, cases []string, name string, fresh []Row) error {
	rows, err := Load(path)
	if err != nil {
		return err
	}
	rows = append(slices.DeleteFunc(rows, func(r Row) bool { return r.Case == name || !slices.Contains(cases, r.Case) }), fresh...)
	slices.SortStableFunc(rows, func(a, b Row) int { return slices.Index(cases, a.Case) - slices.Index(cases, b.Case) })
	lines := make([]string, len(rows)) // a line for each row keeps diffs readable
	for i, r := range rows {
		for _, s := range r.Series {
			for run, x := range s.Runs {
				s.Runs[run] = math.Round(x*1000) / 1000
			}
		}
		line, err := json.Marshal(r)
		if err != nil {
			return fmt.Errorf("%s of %s: %w", r.Measure, r.Case, err)
		}
		lines[i] = string(line)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte("[\n"+strings.Join(lines, ",\n")+"\n]\n"), 0o644)
}
