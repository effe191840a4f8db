package results

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPartialRunChangesOnlyItsOwnRowsOfThePage(t *testing.T) {
	docs := t.TempDir()
	page, file := filepath.Join(docs, "performance.md"), filepath.Join(docs, "bench", "results.json")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	save := func(name string, ours ...float64) {
		must(Save(file, []string{"a", "b<c"}, name, []Row{{name, "Produce", "MB/s",
			[]Series{{"Varve", ours}, {"Kafka", []float64{100}}}, []Goal{{"Kafka", AtLeast, 2}, {"absent", AtLeast, 0}}}}))
		must(Publish(docs))
	}
	must(os.WriteFile(page, []byte("before\n"+beginMarker+"\nstale\n"+endMarker+"\nafter\n"), 0o644))
	save("b<c", 1)
	save("a", 300, 150, 250)
	save("b<c", 50)

	got, err := os.ReadFile(page)
	must(err)
	want := "before\n" + beginMarker + "\n\n### Produce (MB/s)\n\n![Produce, as bars](bench/produce.svg)\n\n" +
		"| Scenario | Varve | Kafka | Ratio (target) |\n|---|---|---|---|\n" +
		"| `a` | 250 (150–300) | 100 | 2.50× Kafka (≥ 2) |\n" +
		"| `b<c` | 50.0 | 100 | **0.50× Kafka (≥ 2)** |\n\n" + endMarker + "\nafter\n"
	if string(got) != want {
		t.Errorf("the page is\n%s\nwant\n%s", got, want)
	}
	chart, err := os.ReadFile(filepath.Join(docs, "bench", "produce.svg"))
	must(err)
	must(xml.Unmarshal(chart, new(struct{})))
	if n := strings.Count(string(chart), "missed</text>"); n != 1 {
		t.Errorf("the chart marks %d rows as missed, want 1", n)
	}
}

func TestPageWithoutMarkersIsRefused(t *testing.T) {
	docs := t.TempDir()
	if err := os.WriteFile(filepath.Join(docs, "performance.md"), []byte(beginMarker+"\nprose\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := Publish(docs); err == nil || !strings.Contains(err.Error(), endMarker) {
		t.Errorf("got %v, want an error that names the missing line", err)
	}
}
