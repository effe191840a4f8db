//go:build e2e

package differential

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const manual = "docs/compatibility.md"

// listing is one step that the manual names, with the cells of its row.
type listing struct {
	steps        string // a pattern, as in path.Match
	kafka, varve string
}

// covers requires each cell to quote every word of that side's summary, so a
// listed step cannot come to differ in another way unnoticed.
func (l listing) covers(d difference) bool {
	matches, _ := path.Match(l.steps, d.step) // a bad pattern matches nothing, which is reported
	return matches && quotes(l.kafka, d.kafka) && quotes(l.varve, d.varve)
}

func quotes(cell string, words []string) bool {
	for _, word := range words {
		if !strings.Contains(cell, "`"+word+"`") {
			return false
		}
	}
	return true
}

// readListed gives, by scenario, the rows "| `scenario: step`, … | Kafka | Varve | Why |".
func readListed(t *testing.T) map[string][]listing {
	page, err := os.ReadFile("../../../" + manual)
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Differences from Kafka\n")
	section, _, _ = strings.Cut(section, "\n## ")
	names := regexp.MustCompile("`([a-z*-]+): ([^`]+)`")
	listed := map[string][]listing{}
	for line := range strings.Lines(section) {
		if !strings.HasPrefix(line, "| `") {
			continue
		}
		cells := strings.Split(line, "|")
		if len(cells) != 6 || strings.TrimSpace(cells[4]) == "" {
			t.Fatalf("%s: want steps, two answers and a reason in %q", manual, line)
		}
		for _, name := range names.FindAllStringSubmatch(cells[1], -1) {
			for _, scenario := range scenariosLike(name[1]) {
				listed[scenario] = append(listed[scenario], listing{name[2], cells[2], cells[3]})
			}
		}
	}
	return listed
}

// scenariosLike gives the pattern itself if it matches nothing, to be reported.
func scenariosLike(pattern string) (names []string) {
	for _, scenario := range slices.Concat(scenarios, guardedScenarios) {
		if matches, _ := path.Match(pattern, scenario.name); matches {
			names = append(names, scenario.name)
		}
	}
	if names == nil {
		return []string{pattern}
	}
	return names
}
