// Command bench measures the varve binary on MinIO and on simulated S3, beside a
// bare upload and download in the same run, and prints each figure with its target.
// The scenarios named kafka/ set it on a directory bucket against Apache Kafka.
// It needs Linux. Run it with `make bench`, on a machine that is otherwise idle.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"varve/cmd/varve/workload"
	"varve/test/rig"
)

const publishedResults = "docs/bench/results.json"

type scenario struct {
	name       string
	partitions int32
	run        func(*session) error
}

// compares tells the cases of the comparison with Kafka, which mostly need no MinIO.
func (s scenario) compares() bool { return strings.HasPrefix(s.name, "kafka/") }

var scenarios = []scenario{
	{"bare", 0, reportBare},
	{"burst/1", 1, burst},
	{"burst/16", 16, burst},
	{"burst/256", 256, burst},
	{"latency/minio/1", 1, latencyOnMinIO},
	{"latency/minio/16", 16, latencyOnMinIO},
	{"latency/minio/256", 256, latencyOnMinIO},
	{"latency/s3/256", 256, latencyOnS3},
	{"idle", 256, idle},
	{"puts/saturated", 256, putsAtSaturation},
	{"puts/10MBps", 256, putsAtTenMBPerSecond},
	{"replay/1", 1, replay},
	{"replay/64", 64, replay},
	{"seek", 1, seek},
	{"live-during-replay", 64, liveDuringReplay},
	{"tail/10000", 10_000, tailIdle},
	{"sustained/1", 1, sustained},
	{"sustained/256", 256, sustained},
	{"native/calls/1", 1, nativeCalls},
	{"native/calls/16", 16, nativeCalls},
	{"native/pipelined", 1, nativePipelined},
	{"http/protobuf/16", 16, httpProtobuf},
	{"http/json/16", 16, httpJSON},
	{"acls", 256, aclCost},
	{"console", 10_000, consoleScreens},
	{"compaction", 1, compaction},
	{"tls", 16, overTLS},
	{"quota", 16, underQuota},
	{"cli/produce", 16, produceCommand},
	{"cli/consume", 16, consumeCommand},
	{"cli/replay", 16, replayCommand},
	{"cli/memory", 256, consumeMemory},
	{"cluster/failover/minio", 16, failoverOnMinIO},
	{"cluster/failover/s3", 16, failoverOnS3},
	{"cluster/roll", 16, rollingRestart},
	{"cluster/start", 256, start},
	{"cluster/latency/etcd", 256, latencyWithEtcd},
	{"cluster/latency/s3", 256, latencyWithBucket},
	{"groups/settle/classic", 2000, settleClassic},
	{"groups/settle/consumer", 2000, settleConsumer},
	{"groups/commits", 256, commitsOnBusyCluster},
	{"transactions/end/1", 1, entriesToEnd},
	{"transactions/end/100", 100, entriesToEnd},
	{"transactions/rate/1", 1, transactionRates},
	{"transactions/rate/16", 16, transactionRates},
}

// bench is what the scenarios of one run share.
type bench struct {
	scale       float64
	seed        uint64
	flags       []string
	profileDir  string
	profileTime time.Duration
	systems     []string
	runs        int
	resultsPath string

	binary   string
	payloads workload.Payloads
	kafka    *kafkaNode // started by the first case that needs it
	bare     *bareRates // measured by the first scenario that needs it
}

func main() {
	var b bench
	pattern := flag.String("run", ".", "run the scenarios that match this `regexp`")
	flags := flag.String("flags", "", "more flags for varve serve")
	flag.Float64Var(&b.scale, "scale", 1, "multiply sizes and durations; targets are meant for 1")
	flag.Uint64Var(&b.seed, "seed", 1, "seed of the payloads and the simulated delays")
	flag.StringVar(&b.profileDir, "profile", "", "write a CPU profile of the broker for each scenario to this `directory`")
	flag.DurationVar(&b.profileTime, "profile-time", 3*time.Second, "length of each profile, from the start of the load")
	systems := flag.String("systems", "varve,fsync,defaults", "what the kafka/ scenarios run: varve, and Kafka with fsync or with its defaults")
	flag.IntVar(&b.runs, "runs", 3, "runs of each kafka/ scenario, after one to warm up")
	flag.StringVar(&b.resultsPath, "results", "", "update the rows of the kafka/ scenarios that run in this `file` (default: "+publishedResults+", unless a flag changes the method)")
	flag.Parse()
	b.flags = strings.Fields(*flags)

	if err := b.run(*pattern, *systems); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func choose(pattern string) ([]scenario, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	var chosen []scenario
	var names []string
	for _, s := range slices.Concat(scenarios, comparisons) {
		names = append(names, s.name)
		if wanted.MatchString(s.name) {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-run %q matches none of %s", pattern, strings.Join(names, ", "))
	}
	return chosen, nil
}

func (b *bench) run(pattern, systems string) error {
	chosen, err := choose(pattern)
	if err != nil {
		return err
	}
	if b.scale < 0.01 || b.scale > 10 {
		return fmt.Errorf("-scale is %v, want 0.01 to 10", b.scale)
	}
	if b.runs < 1 || b.runs > 5 {
		return fmt.Errorf("-runs is %d, want 1 to 5", b.runs)
	}
	if b.systems, err = parseSystems(systems); err != nil {
		return err
	}
	if b.resultsPath == "" && len(b.systems) == 3 && b.runs >= 3 && b.scale == 1 && len(b.flags) == 0 && b.profileDir == "" {
		b.resultsPath = publishedResults
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	dir, err := os.MkdirTemp("", "varve-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if b.binary, err = rig.Build(dir); err != nil {
		return err
	}
	b.payloads = workload.Random(b.seed, recordSize)
	defer b.closeKafka() //nolint:errcheck // only a temporary directory is at stake

	printHeader(b.scale)
	var failures []error
	for _, s := range chosen {
		if err := b.play(ctx, s); err != nil {
			fmt.Fprintf(os.Stderr, "%s FAILED: %v\n", s.name, err)
			failures = append(failures, fmt.Errorf("%s failed", s.name))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return errors.Join(failures...)
}

func (b *bench) scaled(d time.Duration) time.Duration { return time.Duration(float64(d) * b.scale) }

// records gives the number of records in so many GiB, scaled.
func (b *bench) records(gibs float64) int { return int(gibs * b.scale * gib / recordSize) }
