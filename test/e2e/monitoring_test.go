//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.yaml.in/yaml/v3"

	"varve/protocol/api"
	"varve/protocol/client"
	"varve/test/certs"
	"varve/test/rig"
)

const (
	alertsFile    = "../../deploy/prometheus/alerts.yaml"
	dashboardFile = "../../deploy/grafana/varve.json"
)

type alert struct {
	Alert, Expr string
	Annotations struct{ Summary, Runbook string }
}

func (w *world) fileText(path string) string {
	w.Helper()
	text, err := os.ReadFile(path)
	w.must(err)
	return string(text)
}

func (w *world) alerts() (alerts []alert) {
	var file struct{ Groups []struct{ Rules []alert } }
	w.must(yaml.Unmarshal([]byte(w.fileText(alertsFile)), &file))
	for _, group := range file.Groups {
		alerts = append(alerts, group.Rules...)
	}
	if len(alerts) == 0 {
		w.Fatal("found no alerts")
	}
	return alerts
}

// A query is an expression and the text that shows its labels.
type query struct {
	Expr   string
	Legend string `json:"legendFormat"`
}

func (w *world) dashboardQueries() (queries []query) {
	var dashboard struct{ Panels []struct{ Targets []query } }
	w.must(json.Unmarshal([]byte(strings.ReplaceAll(w.fileText(dashboardFile), "$__rate_interval", "1m")), &dashboard))
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
	}
	if len(queries) == 0 {
		w.Fatal("found no queries")
	}
	return queries
}

// scraped is what a frontend exports.
type scraped struct {
	families []string
	// labels has the values of each label, by the name that a query uses.
	labels map[string]map[string][]string
}

func (w *world) parseScrape(page []byte) scraped {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	w.must(err)
	s := scraped{labels: map[string]map[string][]string{}}
	for name, family := range families {
		labels := map[string][]string{}
		for _, series := range family.GetMetric() {
			for _, pair := range series.GetLabel() {
				labels[pair.GetName()] = append(labels[pair.GetName()], pair.GetValue())
			}
		}
		if s.families = append(s.families, name); family.GetMetric()[0].GetHistogram() != nil {
			name, labels["le"] = name+"_bucket", []string{"+Inf"}
		}
		s.labels[name] = labels
	}
	return s
}

// scrapeBusyFrontend uses every listener, well and badly, since a series with
// labels is absent until it has something to count.
func (w *world) scrapeBusyFrontend() scraped {
	pair := certs.New(w).Server("127.0.0.1")
	f := w.serve(w.bucketURL("file"), "--tls-cert", pair.CertFile, "--tls-key", pair.KeyFile, "--tls-except", "kafka,native,http")
	kafka, err := kgo.NewClient(kgo.SeedBrokers(f.KafkaAddr), kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("t"))
	w.must(err)
	defer kafka.Close()
	w.must(kafka.ProduceSync(w.ctx, &kgo.Record{}, &kgo.Record{}, &kgo.Record{}).FirstErr())
	var offsets kadm.Offsets
	offsets.AddOffset("t", 0, 1, -1)
	w.must(kadm.NewClient(kafka).CommitAllOffsets(w.ctx, "g", offsets))
	_, err = kafka.SeedBrokers()[0].Request(w.ctx, &kmsg.HeartbeatRequest{Group: "g", MemberID: "stranger"})
	w.must(err)

	reply, err := http.Post("http://"+f.HTTPAddr+"/v1/topics/t/records", "text/plain", strings.NewReader("hello"))
	w.must(err)
	w.must(reply.Body.Close())
	w.failNatively(f)

	page, err := f.Get("/metrics")
	w.must(err)
	for _, line := range []string{
		`varve_ready 1`,
		`varve_groups{state="empty"} 1`,
		`varve_group_lag_offsets{group="g",topic="t"} 3`,
		`varve_group_lag_max_offsets{state="empty"} 3`,
		`varve_group_lag_max_offsets{state="active"} 0`,
		`varve_kafka_errors_total{api="Heartbeat",code="UNKNOWN_MEMBER_ID"} 1`,
		`varve_http_request_duration_seconds_count{request="publish"} 1`,
	} {
		if !bytes.Contains(page, []byte("\n"+line+"\n")) {
			w.Errorf("/metrics lacks %s", line)
		}
	}
	return w.parseScrape(page)
}

func (w *world) failNatively(f *rig.Frontend) {
	native := client.New(f.NativeAddr, client.Options{})
	defer native.Close()
	if _, err := native.DeleteTopic(w.ctx, &api.DeleteTopicRequest{}); err == nil {
		w.Fatal("deleted a topic with no name")
	}
}

var (
	selectorPattern = regexp.MustCompile(`\b((?:varve|process|go)_\w+)(\{[^}]*\})?`)
	matcherPattern  = regexp.MustCompile(`(\w+)(=~|!~|!=|=)"([^"]*)"`)
	groupingPattern = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)|\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
	// Prometheus adds these itself.
	targetLabels = []string{"namespace", "job", "instance"}
)

// faultsOf lists the metrics, labels and exact values that a query names in vain.
func (s scraped) faultsOf(q query) (faults []string) {
	known := slices.Clone(targetLabels)
	selectors := selectorPattern.FindAllStringSubmatch(q.Expr, -1)
	if selectors == nil {
		return []string{"no metric"}
	}
	for _, selector := range selectors {
		labels, found := s.labels[selector[1]]
		if !found {
			faults = append(faults, selector[1])
		}
		for label := range labels {
			known = append(known, label)
		}
		for _, m := range matcherPattern.FindAllStringSubmatch(selector[2], -1) {
			if values := labels[m[1]]; !slices.Contains(targetLabels, m[1]) && (values == nil || m[2] == "=" && !slices.Contains(values, m[3])) {
				faults = append(faults, m[0])
			}
		}
	}
	for _, use := range groupingPattern.FindAllStringSubmatch(q.Expr+q.Legend, -1) {
		for _, label := range strings.Fields(strings.ReplaceAll(use[1]+use[2], ",", " ")) {
			if !slices.Contains(known, label) {
				faults = append(faults, label)
			}
		}
	}
	return faults
}

func TestMonitoringNamesOnlyWhatAFrontendExports(t *testing.T) {
	w := newWorld(t)
	s := w.scrapeBusyFrontend()
	queries := w.dashboardQueries()
	for _, a := range w.alerts() {
		queries = append(queries, query{a.Expr, a.Annotations.Summary})
	}
	for _, q := range queries {
		if faults := s.faultsOf(q); faults != nil {
			t.Errorf("a frontend has no %q, which are in %s", faults, q.Expr)
		}
	}

	wrong := query{`sum by (colour) (varve_groups{state="lost", size!="1"} + varve_nothing)`, "{{shape}}"}
	if faults := s.faultsOf(wrong); !slices.Equal(faults, []string{`state="lost"`, `size!="1"`, "varve_nothing", "colour", "shape"}) {
		t.Errorf("in a wrong query the check found %q", faults)
	}

	manual := w.fileText("../../docs/metrics.md")
	for _, name := range s.families {
		if strings.HasPrefix(name, "varve_") && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/metrics.md lacks %s", name)
		}
	}
}

func TestMonitoringExplainsAndTriesEveryAlert(t *testing.T) {
	w := newWorld(t)
	manual, trials := w.fileText("../../docs/operations.md"), w.fileText("../../deploy/prometheus/alerts_test.yaml")
	for _, a := range w.alerts() {
		if !strings.Contains(manual, "\n### "+a.Alert+"\n") || a.Annotations.Runbook != "docs/operations.md#"+strings.ToLower(a.Alert) {
			t.Errorf("%s needs a section in docs/operations.md, and a link to it", a.Alert)
		}
		if !strings.Contains(trials, `"`+a.Alert+`"`) {
			t.Errorf("%s has no case in alerts_test.yaml", a.Alert)
		}
	}
}

func TestPromtoolAcceptsTheAlertsAndTheDashboard(t *testing.T) {
	w := newWorld(t)
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, q := range w.dashboardQueries() {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, q.Expr)
	}
	asRules := filepath.Join(w.rig.Dir, "dashboard.yaml")
	w.must(os.WriteFile(asRules, []byte(rules), 0o644))
	w.outputOf(".", w.tool("promtool"), "check", "rules", alertsFile, asRules)
	w.outputOf(filepath.Dir(alertsFile), w.tool("promtool"), "test", "rules", "alerts_test.yaml")
}
