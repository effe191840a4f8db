package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const replayHelp = `Read a topic straight from the bucket, with no cluster.

It needs only credentials that can read, writes nothing to the bucket, and stops
at the topic's present end. --offset applies to each partition:

` + spanHelp + `

It prints committed records as consume does. With --to-topic it copies them into
the cluster at --brokers instead, with their keys, headers, timestamps and
partitions. A topic that is missing there is made with as many partitions.`

// replay is the flags of `replay`.
type replay struct {
	*reading
	stores storeFlags

	target      string
	repartition bool
	compression *string
	connection  *connection
}

func newReplayCommand(cfg Config) *cobra.Command {
	cmd := page{"replay TOPIC", replayHelp, `varve replay --bucket 's3://my-bucket/varve?region=eu-west-1' orders -f json > orders.json
varve replay orders -o 2025-03-01:2025-03-02
varve replay --bucket s3://backup/varve orders -o @-1d --to-topic orders-restored`}.command(cobra.ExactArgs(1))
	var p replay
	f := cmd.Flags()
	p.stores.defaultBucket = cfg.DefaultBucket
	p.stores.declare(cmd)
	p.reading = readingFlags(cmd)
	f.StringVar(&p.target, "to-topic", "", "copy the records into this `topic` (also --to)")
	repartitionFlag(cmd, &p.repartition)
	p.compression = compressionFlag(cmd)
	p.connection = connectionFlags(cmd)
	f.SetNormalizeFunc(func(f *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "to" {
			return "to-topic"
		}
		return normalizeFlag(f, name)
	})
	cmd.MarkFlagsMutuallyExclusive("to-topic", "format")
	completeFlag(cmd, "to-topic", p.connection.topics())
	cmd.RunE = func(cmd *cobra.Command, topic []string) error {
		if p.span.to.anchor == unset {
			p.span.to.anchor = fromEnd
		}
		forCopying := []string{"to-topic", "repartition", "compression", "brokers", "config-opt"}
		p.connection.flags.VisitAll(func(own *pflag.Flag) { forCopying = append(forCopying, own.Name) })
		for _, name := range forCopying {
			if f.Changed(name) && p.target == "" {
				return fmt.Errorf("--%s is for copying, which needs --to-topic TOPIC", name)
			}
		}
		if p.target != "" {
			return orInterrupted(cmd.Context(), p.run(cmd, cfg, topic))
		}
		return p.untilUnwanted(cmd.Context(), func() error { return p.run(cmd, cfg, topic) })
	}
	return cmd
}

func (p *replay) run(cmd *cobra.Command, cfg Config, topic []string) (err error) {
	out, err := p.printer(cmd)
	if err != nil {
		return err
	}
	bucket, journal := p.stores.urls(cmd)
	dial, stop, err := cfg.OpenReadOnly(cmd.Context(), bucket, journal, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	// It has no flags, so variables that are meant for a cluster do not apply to it.
	source, err := (&connection{brokers: []string{"bucket:9092"}, flags: new(pflag.FlagSet), dial: dial}).open(cmd.Context())
	if err != nil {
		return err
	}
	defer source.Close()
	r, cursors, err := p.newReader(cmd, source, topic)
	if err == nil {
		err = warnOfOpenTransactions(r, cursors)
	}
	switch {
	case err != nil:
		return err
	case p.target == "":
		return r.print(cursors, out)
	}
	s, err := openSender(cmd.Context(), p.connection, false, nil, compression(*p.compression))
	if err != nil {
		return err
	}
	if err = p.prepareTarget(r, s, cursors); err == nil {
		r.showProgress("Copying", cursors)
		r.add(cursors)
		err = r.run(cmd.Context(), &copier{s, p.target, p.repartition})
	}
	if err = cmp.Or(s.finish(), orInterrupted(cmd.Context(), err)); err != nil {
		return fmt.Errorf("%w (%s copied)", err, plural(s.acknowledged.Load(), "record"))
	}
	warn(cmd, "Copied %s to %s.", plural(s.acknowledged.Load(), "record"), p.target)
	return nil
}

// warnOfOpenTransactions says where the range is cut short. With the cluster
// stopped, nothing ever decides a transaction, and all behind it stays hidden.
func warnOfOpenTransactions(r *reader, cursors []*cursor) error {
	var cut []partition
	for _, c := range cursors {
		if to := r.span.to; c.stop == c.end && (to.anchor != atOffset || to.n > c.end) {
			cut = append(cut, c.partition)
		}
	}
	// In this order, records that arrive between the two are not taken for hidden ones.
	ends, err := r.listOffsets(r.cmd.Context(), cut, false, latest)
	if err != nil {
		return err
	}
	stable, err := r.listOffsets(r.cmd.Context(), cut, true, latest)
	if err != nil {
		return err
	}
	var hidden int64
	var first partition
	for i, p := range cut {
		if stable[i][0] == p.end && ends[i][0] > p.end {
			hidden, first = hidden+ends[i][0]-p.end, cmp.Or(first, p)
		}
	}
	if hidden > 0 {
		warn(r.cmd, "Open transactions hide the topic's last %s, such as offset %d of %v. Only a running cluster can end them.",
			plural(hidden, "offset"), first.end, first.partitionID)
	}
	return nil
}

// prepareTarget makes the topic if need be, and fails before the first record if it is too narrow.
func (p *replay) prepareTarget(r *reader, s *sender, cursors []*cursor) error {
	ctx, source := r.cmd.Context(), cursors[0].topic
	details, err := r.admin.ListTopics(ctx, source)
	if err != nil {
		return err
	}
	settings, err := r.topicSettings(ctx, source)
	if err != nil {
		return err
	}
	// Other settings stay behind: retention, for one, would delete old records as they arrive.
	kept := map[string]*string{}
	for _, setting := range settings {
		if setting.Key == maxMessageBytes && setting.Source == kmsg.ConfigSourceDynamicTopicConfig {
			kept[setting.Key] = setting.Value
		}
	}
	created, err := s.admin.CreateTopic(ctx, int32(len(details[source].Partitions)), -1, kept, p.target)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("create topic %q: %w", p.target, explained(err, created.ErrMessage))
	}
	d, err := s.destination(p.target)
	if err != nil || p.repartition {
		return err
	}
	return d.check(cursors[len(cursors)-1].number)
}

// copier is the sink that produces.
type copier struct {
	*sender
	topic       string
	repartition bool
}

func (c *copier) write(_ *kgo.FetchPartition, r *kgo.Record) error {
	from, offset := partitionID{r.Topic, r.Partition}, r.Offset
	*r = kgo.Record{Topic: c.topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}
	if c.repartition {
		r.Partition = anyPartition
	}
	if err := c.send(r); err != nil {
		return fmt.Errorf("offset %d in %v: %w", offset, from, err)
	}
	return nil
}

// flush does not wait: the sender's finish does.
func (*copier) flush() error { return nil }
