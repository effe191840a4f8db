package results

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The lines of a page between which Publish writes.
const (
	beginMarker = "<!-- Generated from bench/results.json: go run ./test/bench/draw -->"
	endMarker   = "<!-- End of what is generated. -->"
)

// section is the rows of one measure.
type section []Row

func sections(rows []Row) (all []section) {
	for _, r := range rows {
		i := slices.IndexFunc(all, func(s section) bool { return s[0].Measure == r.Measure })
		if i < 0 {
			i, all = len(all), append(all, nil)
		}
		all[i] = append(all[i], r)
	}
	return all
}

func (s section) title() string { return s[0].Measure + " (" + s[0].Unit + ")" }

var notWord = regexp.MustCompile(`[^a-z0-9]+`)

func (s section) file() string {
	return notWord.ReplaceAllString(strings.ToLower(s[0].Measure), "-") + ".svg"
}

// names gives every series, in the order first seen.
func (s section) names() (names []string) {
	for _, r := range s {
		for _, series := range r.Series {
			if !slices.Contains(names, series.Name) {
				names = append(names, series.Name)
			}
		}
	}
	return names
}

// charted leaves a lone row with no target to its table.
func (s section) charted() bool { return len(s) > 1 || len(s[0].Goals) > 0 && s[0].Goals[0].Sign != "" }

func (s section) markdown(out *strings.Builder) {
	names := s.names()
	fmt.Fprintf(out, "### %s\n\n", s.title())
	if s.charted() {
		fmt.Fprintf(out, "![%s, as bars](bench/%s)\n\n", s[0].Measure, s.file())
	}
	fmt.Fprintf(out, "| Scenario | %s | Ratio (target) |\n|%s\n", strings.Join(names, " | "), strings.Repeat("---|", len(names)+2))
	for _, r := range s {
		fmt.Fprintf(out, "| `%s` |", r.Case)
		for _, name := range names {
			if series, ran := r.series(name); ran {
				fmt.Fprintf(out, " %s", series)
			}
			out.WriteString(" |")
		}
		verdict, missed := r.Verdict()
		if missed {
			verdict = "**" + verdict + "**"
		}
		fmt.Fprintf(out, " %s |\n", verdict)
	}
	out.WriteString("\n")
}

// Publish reads bench/results.json in the manual's directory, replaces the charts
// beside it, and rewrites the marked part of performance.md.
func Publish(docs string) error {
	source, pagePath := filepath.Join(docs, "bench", "results.json"), filepath.Join(docs, "performance.md")
	rows, err := Load(source)
	if err != nil {
		return err
	}
	page, err := os.ReadFile(pagePath)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	_, after, marked := strings.Cut(rest, endMarker)
	if !marked {
		return fmt.Errorf("%s lacks the line %s, followed by %s", pagePath, beginMarker, endMarker)
	}
	old, err := filepath.Glob(filepath.Join(docs, "bench", "*.svg"))
	for _, path := range old {
		err = errors.Join(err, os.Remove(path))
	}
	var tables strings.Builder
	for _, s := range sections(rows) {
		if s.markdown(&tables); s.charted() {
			err = errors.Join(err, os.WriteFile(filepath.Join(docs, "bench", s.file()), s.chart(), 0o644))
		}
	}
	return errors.Join(err, os.WriteFile(pagePath, []byte(before+beginMarker+"\n\n"+tables.String()+endMarker+after), 0o644))
}
