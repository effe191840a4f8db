package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/cmd/varve/workload"
	"varve/protocol/quantity"
)

const benchHelp = `Measure a cluster, or any other Kafka-compatible broker.

It runs the named workloads, or all four, in this order:

  produce  --producers write as fast as the broker acknowledges
  replay   one consumer reads all of that from the start
  latency  the time to an acknowledgement, at a fixed --rate
  tail     the time until each of --groups has a record, at that rate

Times count from when a record was due to be sent. Producers use acks=all and
idempotence, and every record is read back and checked. The load goes to a new
topic, which is deleted afterwards, and competes with the cluster's other clients.`

const (
	// maxBenchTimes bounds the times that are kept for percentiles, at 8 bytes each.
	maxBenchTimes = 20_000_000
	// benchAdminTimeout is for making or deleting the topic, which a signal does not cut short.
	benchAdminTimeout = 2 * time.Minute
)

var benchWorkloads = []string{"produce", "replay", "latency", "tail"}

// benchmark is the flags of `bench`, and what its workloads share.
type benchmark struct {
	duration                            *time.Duration
	maxBytes                            *int64
	size                                *int32
	partitions, producers, rate, groups *int
	replicas                            *int16
	pairs                               *[]string
	codec, prefix                       *string
	seed                                *uint64

	*session
	topic   *workload.Topic
	cursor  *workload.Cursor
	joined  []string // the groups that it has made
	figures *table
}

func newBenchCommand() *cobra.Command {
	var b benchmark
	cmd := page{"bench [WORKLOAD...]", benchHelp, `varve bench
varve bench produce replay -p 256 --record-size 100B -z zstd
varve bench tail --rate 5000 --groups 10 --brokers kafka:9092 -c flush.messages=1`}.command(func(_ *cobra.Command, args []string) error { return b.check(args) })
	cmd.ValidArgsFunction = cobra.FixedCompletions(benchWorkloads, cobra.ShellCompDirectiveNoFileComp)
	f := cmd.Flags()
	b.duration = parsedFlag(cmd, "duration", "d", "10s", "how long each workload sends, as a `duration`", durationWithin(10*time.Millisecond, 24*time.Hour))
	b.maxBytes = parsedFlag(cmd, "max-bytes", "", "4GiB", "`size` at which produce ends early", quantity.ParseSize)
	b.size = parsedFlag(cmd, "record-size", "s", "1KiB", "`size` of each value", sizeWithin(workload.MinSize, 900<<10))
	b.partitions = parsedFlag(cmd, "partitions", "p", "16", "`number` of partitions", countUpTo(100_000))
	b.producers = parsedFlag(cmd, "producers", "", "4", "`number` of clients that produce runs", countUpTo(1000))
	b.rate = parsedFlag(cmd, "rate", "", "1000", "`records` a second for latency and tail", countUpTo(1_000_000))
	b.groups = parsedFlag(cmd, "groups", "", "1", "`number` of groups that tail", countUpTo(100))
	b.codec = choice(cmd, "compression", "z", "`codec` of batches; with one, values are JSON in place of random bytes", "none", "snappy", "gzip", "lz4", "zstd")
	b.seed = f.Uint64("seed", 1, "`number` from which the values are made")
	b.prefix = f.String("prefix", "varve-bench", "`text` that begins the names of the topic and the groups")
	b.replicas = f.Int16P("replicas", "r", -1, "the topic's replication `factor`; -1 is the cluster's default")
	b.pairs = f.StringArrayP("topic-config", "c", nil, "a setting of the topic, as `name=value`; may repeat")
	var c *connection
	c = runs(cmd, func(s *session, args []string) error {
		b.session = s
		return b.run(c, args)
	})
	return cmd
}

func countUpTo(most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.NewReplacer(",", "", "_", "").Replace(text))
		if err != nil || n < 1 || n > most {
			return 0, fmt.Errorf("must be a whole number from 1 to %d", most)
		}
		return n, nil
	}
}

// wants reports whether the arguments ask for a workload.
func wants(args []string, name string) bool {
	return len(args) == 0 || slices.ContainsFunc(args, func(arg string) bool { return strings.EqualFold(arg, name) })
}

func (b *benchmark) check(args []string) error {
	for _, arg := range args {
		if !slices.Contains(benchWorkloads, strings.ToLower(arg)) {
			return fmt.Errorf("workload %q: want any of %s", arg, strings.Join(benchWorkloads, ", "))
		}
	}
	if *b.maxBytes < int64(*b.size) {
		return fmt.Errorf("--max-bytes is less than one record of %v", byteCount(*b.size))
	}
	if wants(args, "latency") && b.paced() > maxBenchTimes || wants(args, "tail") && b.paced()**b.groups > maxBenchTimes {
		return fmt.Errorf("more than %d records would be timed: lower --rate, --duration or --groups", maxBenchTimes)
	}
	return nil
}

// paced gives the number of records in a workload with a fixed rate.
func (b *benchmark) paced() int { return max(1, int(float64(*b.rate)*b.duration.Seconds())) }

func (b *benchmark) run(c *connection, args []string) (err error) {
	if err := b.createTopic(c); err != nil {
		return err
	}
	b.figures = newTable("workload", "records", "records_per_second", "bytes_per_second", "p50", "p99", "max")
	err = b.measure(args)
	if len(b.figures.rows) > 0 {
		err = cmp.Or(err, b.printList(b.figures))
	}
	if b.ctx.Err() != nil {
		err = ErrInterrupted
	}
	return errors.Join(err, b.cleanUp())
}

// createTopic fails if the name is taken, so the topic that cleanUp deletes is its own.
func (b *benchmark) createTopic(c *connection) error {
	settings, err := topicSettingPairs(*b.pairs)
	if err != nil {
		return err
	}
	payloads := workload.Events
	if *b.codec == "none" {
		payloads = workload.Random
	}
	b.topic = &workload.Topic{
		Name: *b.prefix + "-" + strings.ToLower(rand.Text()[:12]), Partitions: int32(*b.partitions),
		Payloads: payloads(*b.seed, int(*b.size)), Sent: workload.NewTally(),
		Connect: func(opts ...kgo.Opt) (*kgo.Client, error) {
			cl, err := c.open(b.ctx, opts...)
			if err != nil {
				return nil, err
			}
			return cl.Client, nil
		},
	}
	b.cursor = b.topic.Start()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.ctx), benchAdminTimeout)
	defer cancel()
	b.admin.SetTimeoutMillis(int32(benchAdminTimeout.Milliseconds()))
	if created, err := b.admin.CreateTopic(ctx, b.topic.Partitions, *b.replicas, settings, b.topic.Name); err != nil {
		return fmt.Errorf("create topic %q: %w", b.topic.Name, explained(err, created.ErrMessage))
	}
	warn(b.cmd, "Measuring on the new topic %s.", b.topic.Name)
	return nil
}

func (b *benchmark) cleanUp() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.ctx), benchAdminTimeout)
	defer cancel()
	for _, group := range b.joined {
		if _, err := b.admin.DeleteGroup(ctx, group); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			warn(b.cmd, "Group %s is left to expire: %v", group, err)
		}
	}
	if deleted, err := b.admin.DeleteTopic(ctx, b.topic.Name); err != nil {
		return fmt.Errorf("topic %q is left behind: %w", b.topic.Name, explained(err, deleted.ErrMessage))
	}
	return nil
}

func (b *benchmark) measure(args []string) error {
	if err := b.topic.AwaitLeaders(b.ctx); err != nil {
		return err
	}
	opts := []kgo.Opt{compression(*b.codec)}
	if wants(args, "produce") || wants(args, "replay") {
		wrote, err := b.topic.Flood(b.ctx, workload.Flood{Records: int(*b.maxBytes / int64(*b.size)), Length: *b.duration, Producers: *b.producers, Options: opts})
		if err != nil {
			return err
		}
		read, err := b.cursor.CatchUp(b.ctx)
		if err != nil {
			return err
		}
		if wants(args, "produce") {
			b.enter("produce", wrote)
		}
		if wants(args, "replay") {
			b.enter("replay", read)
		}
	}
	if wants(args, "latency") {
		times, err := b.topic.Pace(b.ctx, *b.rate, func() error { return workload.Sleep(b.ctx, *b.duration) }, opts...)
		if err != nil {
			return err
		}
		if _, err := b.cursor.CatchUp(b.ctx); err != nil {
			return err
		}
		b.enterTimes("latency", times)
	}
	if wants(args, "tail") {
		for i := range *b.groups {
			b.joined = append(b.joined, fmt.Sprint(b.topic.Name, "-", i))
		}
		times, err := b.cursor.Tail(b.ctx, workload.Tail{Groups: b.joined, PerSecond: *b.rate, Records: b.paced(), Options: opts})
		if err != nil {
			return err
		}
		b.enterTimes("tail", times)
	}
	return nil
}

// microseconds is a cell that JSON shows as a number.
type microseconds int64

func (n microseconds) String() string { return fmt.Sprintf("%.2f ms", float64(n)/1000) }

func (b *benchmark) enter(name string, t workload.Transfer) {
	b.figures.add(name, t.Records, int64(float64(t.Records)/t.Took.Seconds()), byteCount(t.BytesPerSecond()), nil, nil, nil)
}

// enterTimes shows no rate, since that was given and not measured.
func (b *benchmark) enterTimes(name string, times []time.Duration) {
	at := func(percent int) microseconds {
		return microseconds(workload.Percentile(times, percent).Microseconds())
	}
	b.figures.add(name, len(times), nil, nil, at(50), at(99), at(100))
}
