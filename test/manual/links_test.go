// Package manual checks that the manual's pages lead to each other.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const root = "../.."

var (
	fenced  = regexp.MustCompile("(?ms)^```.*?^```")
	quoted  = regexp.MustCompile("`[^`\n]*`")
	link    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	dropped = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksLeadToFilesAndHeadings(t *testing.T) {
	for _, page := range append(pages(t, "*.md"), pages(t, "docs/*.md")...) {
		for _, target := range links(t, page) {
			file, anchor, _ := strings.Cut(target, "#")
			if file == "" {
				file = filepath.Base(page)
			}
			file = filepath.Join(filepath.Dir(page), file)
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if anchor != "" && !slices.Contains(anchors(t, file), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, target)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	readme := prose(t, filepath.Join(root, "README.md"))
	_, table, _ := strings.Cut(readme, "\n## Documentation\n")
	table, _, _ = strings.Cut(table, "\n## ")
	for _, page := range pages(t, "docs/*.md") {
		if name := filepath.Base(page); !strings.Contains(table, "](docs/"+name+")") {
			t.Errorf("the README's table of documentation lacks %s", name)
		}
	}
}

func pages(t *testing.T, pattern string) []string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(root, pattern))
	if err != nil || len(found) == 0 {
		t.Fatalf("no pages match %s (error: %v)", pattern, err)
	}
	return found
}

// prose is a page without its blocks of code.
func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return fenced.ReplaceAllString(string(text), "")
}

// links returns the targets of a page's relative links and images.
func links(t *testing.T, page string) []string {
	t.Helper()
	var targets []string
	for _, match := range link.FindAllStringSubmatch(quoted.ReplaceAllString(prose(t, page), ""), -1) {
		if !strings.Contains(match[1], "://") {
			targets = append(targets, match[1])
		}
	}
	return targets
}

// anchors names a page's headings as GitHub does, which numbers the repeats.
func anchors(t *testing.T, page string) []string {
	t.Helper()
	var names []string
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		name := strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		repeats := seen[name]
		seen[name]++
		if repeats > 0 {
			name += "-" + strconv.Itoa(repeats)
		}
		names = append(names, name)
	}
	return names
}
