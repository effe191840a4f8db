package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

func newTopicDescribe() *cobra.Command {
	cmd := page{"describe TOPIC...", `Show topics' settings and partitions.

With none of -s, -c and -p, it shows everything.`, `varve topic describe orders
varve topic describe orders -p --format json`}.command(cobra.MinimumNArgs(1), "info")
	regex := regexFlag(cmd)
	summary := cmd.Flags().BoolP("print-summary", "s", false, "show the summary, without the tables")
	configs := cmd.Flags().BoolP("print-configs", "c", false, "show the settings")
	partitions := cmd.Flags().BoolP("print-partitions", "p", false, "show the partitions")
	all := cmd.Flags().BoolP("print-all", "a", false, "show everything")
	cmd.ValidArgsFunction = runs(cmd, func(s *session, args []string) error {
		topics, failures := s.existing(args, *regex)
		if failures != nil {
			return failures
		}
		everything := *all || !*summary && !*configs && !*partitions
		t := newTable("name", "id", "partition_count", "size", "configs", "partitions")
		for _, topic := range topics {
			if err := s.describeTopic(t, topic, everything || *configs, everything || *partitions); s.ctx.Err() != nil {
				return err
			} else if err != nil {
				failures = errors.Join(failures, err)
			}
		}
		return errors.Join(s.printPages(t), failures)
	}).topics()
	return cmd
}

func (s *session) describeTopic(t *table, topic string, withConfigs, withPartitions bool) error {
	stable, err := s.partitions(s.ctx, []string{topic}, nil, true)
	if err != nil {
		return err
	}
	ends, err := s.listOffsets(s.ctx, stable, false, latest)
	if err != nil {
		return err
	}
	stored, err := s.logDir(stable, false)
	sized := !errors.Is(err, kerr.ClusterAuthorizationFailed) // The rest needs no right to the cluster.
	if err != nil && sized {
		return err
	}
	shown := func(size byteCount) any {
		if !sized {
			return nil
		}
		return size
	}
	var total byteCount
	partitions := newTable("partition", "log_start_offset", "last_stable_offset", "high_watermark", "size")
	for i, p := range stable {
		size := byteCount(stored[p.partitionID].Size)
		if total += size; withPartitions {
			partitions.add(p.number, p.start, p.end, ends[i][0], shown(size))
		}
	}
	configs := newTable("key", "value", "source")
	if withConfigs {
		settings, err := s.topicSettings(s.ctx, topic)
		if err != nil {
			return err
		}
		for _, c := range settings {
			configs.add(c.Key, c.MaybeValue(), c.Source.String())
		}
	}
	t.add(topic, base64.RawURLEncoding.EncodeToString(stable[0].topicID[:]), len(stable), shown(total), configs, partitions)
	return nil
}

// topicSettings gives a topic's settings, by name.
func (cl *client) topicSettings(ctx context.Context, topic string) ([]kadm.Config, error) {
	described, err := cl.admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return nil, err
	}
	found, err := described.On(topic, nil)
	slices.SortFunc(found.Configs, func(a, b kadm.Config) int { return cmp.Compare(a.Key, b.Key) })
	return found.Configs, topicError(topic, cmp.Or(err, found.Err))
}
