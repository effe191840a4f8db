// Package limits checks the figures of docs/limits.md against the code's constants.
package limits

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"varve/frontend/budget"
	"varve/frontend/listener"
)

// rows gives, for the start of a row, the constants whose values it must state.
var rows = map[string]string{
	"A batch;":                      "index.MaxBatchSize",
	"A batch, decompressed":         "protocol/batch.MaxDecompressedBytes",
	"Headers of a record":           "protocol/batch.MaxHeaders",
	"Partitions in a cluster":       "index.MaxPartitions",
	"A setting's value":             "index.maxSettingBytes",
	"Pairs of":                      "index.MaxProducers",
	"A silent pair":                 "tiering.producerLife tiering.crowdedProducerLife",
	"Transactional ids":             "index.MaxTransactionalIDs",
	"A transactional id":            "index.MaxNameSize",
	"`transaction.timeout.ms`":      "frontend/broker.MaxTransactionTimeout",
	"Groups in one transaction":     "index.maxEnlistedGroups",
	"Groups in a cluster":           "index.MaxGroups",
	"A group's id":                  "index.MaxNameSize",
	"Members of a group":            "frontend/group.maxMembers frontend/group.maxGroupBytes",
	"A member's subscription":       "frontend/group.maxMemberBytes",
	"An instance id":                "frontend/group.maxIDSize",
	"A regular expression":          "frontend/group.maxRegexSize",
	"Committed offsets":             "index.MaxOffsets index.offsetWeightBytes",
	"An offset's metadata":          "frontend/broker.maxOffsetMetadata",
	"Offsets in one OffsetFetch":    "frontend/broker.maxFetchedOffsets frontend/broker.offsetSize",
	"Series of lag":                 "frontend/broker.maxLagSeries",
	"Users |":                       "index.MaxUsers",
	"A user's name":                 "index.MaxUserNameBytes index.MaxSaltBytes index.MinIterations index.MaxIterations",
	"Before a log-in":               "frontend/broker.MaxLoginBytes frontend/broker.LoginTimeout",
	"Log-ins that wait":             "frontend/broker.maxGuesses frontend/broker.maxHashing",
	"ACLs |":                        "index.MaxACLs",
	"Filters in one":                "frontend/broker.maxACLFilters",
	"Quotas |":                      "index.MaxQuotas",
	"A quota's user":                "index.MaxQuotaNameBytes",
	"Produce |":                     "protocol/kafkawire.MaxProduceBytes protocol/kafkawire.MaxProduceElements",
	"Fetch, ":                       "protocol/kafkawire.MaxCountedBytes protocol/kafkawire.MaxElements",
	"Any other request":             "protocol/kafkawire.MaxRequestBytes",
	"Records in a fetch":            "frontend/broker.MaxFetchBytes",
	"A frame's message":             "protocol/api.MaxCallBytes",
	"Items in a list":               "protocol/api.MaxItems protocol/api.maxParts",
	"A consume's answer":            "protocol/api.MaxItems frontend/service.maxConsumeBytes",
	"Unanswered calls":              "frontend/native.maxCalls",
	"The sum of":                    "frontend/native.maxConsumingBytes frontend/native.smallConsumeBytes",
	"HTTP requests in flight":       "frontend/web.maxRequests frontend/web.maxStreams frontend/web.maxParked",
	"Partitions in one stream":      "frontend/web.maxFollowed",
	"Rows in one of":                "frontend/web/console.pageRows",
	"HTTP connections":              "frontend/web.maxConnections",
	"A PROXY header":                "frontend/listener.proxyHeaderTimeout",
	"A TLS handshake":               "frontend/listener.maxHandshakeBytes frontend/listener.HandshakeTimeout",
	"Sending a request":             "frontend/web.transferTimeout",
	"The same, while":               "frontend/budget.StrideBytes frontend/budget.Patience",
	"A long poll":                   "frontend/broker.maxFetchWait",
	"Unanswered writes":             "frontend/listener.maxUnanswered",
	"Connections: ":                 "frontend/listener.SeatBytes",
	"Requests and answers of up to": "frontend/budget.SmallBytes",
}

func TestThePageStatesTheCodesLimits(t *testing.T) {
	page, err := os.ReadFile("../../docs/limits.md")
	if err != nil {
		t.Fatal(err)
	}
	expect := func(row, source string, value int64) {
		text := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(row) + `.*`).Find(page)
		if !slices.Contains(figures(string(text)), value) {
			t.Errorf("the row %q does not state %s, which is %d", row, source, value)
		}
	}
	code := source{importer.Default(), map[string]*types.Package{}}
	for row, names := range rows {
		for name := range strings.FieldsSeq(names) {
			expect(row, name, code.constant(t, name))
		}
	}
	defaults, memory := listener.Config{}.WithDefaults(), budget.Within(440<<20)
	expect("Kafka connections", "MaxConnections", int64(defaults.MaxConnections))
	expect("Silence between", "IdleTimeout", int64(defaults.IdleTimeout))
	expect("Sending a request", "TransferTimeout", int64(defaults.TransferTimeout))
	expect("Connections: ", "ConnectionBytes", memory.ConnectionBytes())
	expect("Connections: ", "their number", memory.ConnectionBytes()/listener.SeatBytes)
	expect("Requests, as", "RequestBytes", memory.RequestBytes())
}

var (
	figure = regexp.MustCompile(`(\d+(?:,\d{3})*)(?: (KiB|MiB|second|minute|hour))?`)
	units  = map[string]int64{"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "second": int64(time.Second), "minute": int64(time.Minute), "hour": int64(time.Hour)}
)

func figures(text string) (values []int64) {
	for _, match := range figure.FindAllStringSubmatch(text, -1) {
		n, _ := strconv.ParseInt(strings.ReplaceAll(match[1], ",", ""), 10, 64)
		values = append(values, n*units[match[2]])
	}
	return values
}

// source evaluates constants, exported or not, that need only packages time and math.
type source struct {
	standard types.Importer
	packages map[string]*types.Package
}

func (s source) Import(path string) (*types.Package, error) {
	if path != "time" && path != "math" {
		return nil, fmt.Errorf("%s is not needed", path)
	}
	return s.standard.Import(path)
}

func (s source) constant(t *testing.T, qualified string) int64 {
	dir, name, _ := strings.Cut(qualified, ".")
	if s.packages[dir] == nil {
		positions, files := token.NewFileSet(), []*ast.File{}
		paths, _ := filepath.Glob(filepath.Join("../..", dir, "*.go"))
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			file, err := parser.ParseFile(positions, path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
		}
		s.packages[dir], _ = (&types.Config{Importer: s, IgnoreFuncBodies: true, Error: func(error) {}}).Check(dir, positions, files, nil)
	}
	c, ok := s.packages[dir].Scope().Lookup(name).(*types.Const)
	if !ok {
		t.Fatalf("there is no constant %s", qualified)
	}
	value, _ := constant.Int64Val(c.Val())
	return value
}
