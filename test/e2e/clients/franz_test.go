//go:build e2e

package clients

import (
	"bytes"
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// kgoPackage is read from the module cache, at the version in go.mod.
const kgoPackage = "github.com/twmb/franz-go/pkg/kgo"

var etlRecords = flag.Int("etl-records", 50_000, "records in franz-go's ETL tests; its own default is 500,000")

// leftOut are the tests of franz-go that are not run, and why.
var leftOut = map[string]string{
	"TestSCRAMAuth":                      "run by TestFranzGoPassesItsSCRAMTests",
	"TestSCRAMAuthBadCredentials":        "run by TestFranzGoPassesItsSCRAMTests",
	"TestOAuthAuth":                      "its tokens are unsigned, which Varve never accepts",
	"TestShareGroup":                     "share groups",
	"TestShareGroupETL":                  "share groups",
	"TestShareGroupAckOnClose":           "share groups",
	"TestShareGroupOffsetsAdmin":         "share groups",
	"TestConsumeRegexShareSkipsInternal": "share groups",
}

// skipThemselves are the tests that may do so. Any other that does has missed a feature.
var skipThemselves = map[string]string{
	"TestIssueProduceBrokerTooOldFailsRecords": "Produce v0 is advertised, as Kafka does for librdkafka's sake",
}

func TestFranzGoPassesItsIntegrationTests(t *testing.T) {
	// Two tests of patterns need an internal topic, and count on finding this one. Varve does not make it.
	check{t}.must(cluster.CreateTopic(t.Context(), "__consumer_offsets", 1))
	chosen := slices.DeleteFunc(check{t}.integrationTests(), func(name string) bool { return leftOut[name] != "" })
	cmd := exec.CommandContext(t.Context(), "go", "test", "-json", "-count=1", "-vet=off", "-parallel=8", "-timeout=15m",
		"-run=^("+strings.Join(chosen, "|")+")$", kgoPackage)
	cmd.Env = append(os.Environ(), "KGO_SEEDS="+cluster.KafkaAddr, "KGO_TEST_RF=1", "KGO_LOG_LEVEL=none",
		"KGO_TEST_RECORDS="+strconv.Itoa(*etlRecords))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	events, runErr := cmd.Output()
	verdicts, logs, err := readVerdicts(events)
	check{t}.must(err)

	t.Logf("%d passed, %d failed, %d skipped %v, %d left out %v",
		len(verdicts["pass"]), len(verdicts["fail"]), len(verdicts["skip"]), verdicts["skip"], len(leftOut), leftOut)
	for _, name := range verdicts["fail"] {
		t.Errorf("%s failed:\n%s", name, ending(logs[name]))
	}
	for name, log := range logs {
		if strings.Contains(log, "--- SKIP") && skipThemselves[name] == "" {
			t.Errorf("%s skipped itself, or a part:\n%s", name, ending(log))
		}
	}
	for _, name := range []string{"TestGroupETL", "TestTxnEtl"} {
		if !slices.Contains(verdicts["pass"], name) {
			t.Errorf("%s did not pass", name)
		}
	}
	if runErr != nil {
		t.Errorf("go test: %v\n%s%s", runErr, &stderr, ending(logs[""]))
	}
}

// integrationTests gives the tests that come to read KGO_SEEDS, directly or
// through helpers. The rest prove nothing about a broker, and some dial fixed ports.
func (c check) integrationTests() []string {
	c.Helper()
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", kgoPackage).Output()
	c.must(err)
	paths, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "*_test.go"))
	c.must(err)
	callers := make(map[string][]string)
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		c.must(err)
		var function string
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				function = node.Name.Name
			case *ast.CallExpr:
				if callee, ok := node.Fun.(*ast.Ident); ok {
					callers[callee.Name] = append(callers[callee.Name], function)
				}
			}
		}
	}
	reached := []string{"getSeedBrokers"}
	for i := 0; i < len(reached); i++ {
		for _, caller := range callers[reached[i]] {
			if !slices.Contains(reached, caller) {
				reached = append(reached, caller)
			}
		}
	}
	tests := slices.DeleteFunc(reached, func(name string) bool { return !strings.HasPrefix(name, "Test") })
	if len(tests) == 0 {
		c.Fatalf("no test in %s calls getSeedBrokers", dir)
	}
	return tests
}

// readVerdicts gives the top-level tests by outcome, and what each printed with
// its subtests. One that never ended has failed.
func readVerdicts(events []byte) (verdicts map[string][]string, logs map[string]string, err error) {
	outcomes := make(map[string]string)
	verdicts, logs = make(map[string][]string), make(map[string]string)
	for line := range bytes.Lines(events) {
		var event struct{ Action, Test, Output string }
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, nil, err
		}
		name, _, isSubtest := strings.Cut(event.Test, "/")
		logs[name] += event.Output
		if name == "" || isSubtest {
			continue
		}
		switch event.Action {
		case "run":
			outcomes[name] = "fail"
		case "pass", "fail", "skip":
			outcomes[name] = event.Action
		}
	}
	for _, name := range slices.Sorted(maps.Keys(outcomes)) {
		verdicts[outcomes[name]] = append(verdicts[outcomes[name]], name)
	}
	return verdicts, logs, nil
}
