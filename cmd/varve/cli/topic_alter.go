package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func newTopicAlter() *cobra.Command {
	cmd := page{"alter TOPIC...", `Change topics' settings, or their number of partitions.

The changes to one topic's settings apply together or not at all. Sizes may be
written 10GiB, and durations 7d.`, `varve topic alter orders --set retention.ms=7d
varve topic alter orders --delete retention.ms
varve topic alter orders --append cleanup.policy=compact --dry-run
varve topic alter orders --partitions 12`}.command(cobra.MinimumNArgs(1), "alter-config")
	f := cmd.Flags()
	operations := []struct {
		flag  string
		op    kadm.IncrementalOp
		texts *[]string
	}{
		{"set", kadm.SetConfig, f.StringArrayP("set", "s", nil, "set `name=value`; may repeat")},
		{"delete", kadm.DeleteConfig, f.StringArrayP("delete", "d", nil, "return the setting of this `name` to its default; may repeat")},
		{"append", kadm.AppendConfig, f.StringArray("append", nil, "add to a list, as `name=value`; may repeat")},
		{"subtract", kadm.SubtractConfig, f.StringArray("subtract", nil, "take from a list, as `name=value`; may repeat")},
	}
	total := f.Int32P("partitions", "p", 0, "grow to this `number` of partitions")
	dryRun := dryRunFlag(cmd, "")
	cmd.MarkFlagsOneRequired("set", "delete", "append", "subtract", "partitions")
	cmd.ValidArgsFunction = runs(cmd, func(s *session, topics []string) (err error) {
		var changes []kadm.AlterConfig
		for _, operation := range operations {
			for _, text := range *operation.texts {
				change := kadm.AlterConfig{Op: operation.op, Name: strings.TrimSpace(text)}
				if change.Op != kadm.DeleteConfig {
					change.Value = new(string)
					if change.Name, *change.Value, err = cutPair(operation.flag, text); err != nil {
						return err
					}
				}
				changes = append(changes, change)
			}
		}
		o := newOutcomes(*dryRun, "topic", "change")
		if len(changes) > 0 {
			err = s.alterSettings(o, changes, distinct(topics), *dryRun)
		}
		if err == nil && f.Changed("partitions") {
			grow := s.admin.UpdatePartitions
			if *dryRun {
				grow = s.admin.ValidateUpdatePartitions
			}
			err = s.growTopics(o, grow, *total, topics)
		}
		return errors.Join(s.printOutcomes(o), err)
	}).topics()
	return cmd
}

func (s *session) alterSettings(o *outcomes, changes []kadm.AlterConfig, topics []string, dryRun bool) error {
	alter := s.admin.AlterTopicConfigs
	if dryRun {
		alter = s.admin.ValidateAlterTopicConfigs
	}
	altered, err := alter(s.ctx, changes, topics...)
	for _, t := range altered {
		o.add(explained(t.Err, t.ErrMessage), t.Name, "settings")
	}
	return err
}

func (s *session) growTopics(o *outcomes, grow func(context.Context, int, ...string) (kadm.CreatePartitionsResponses, error), n int32, topics []string) error {
	grown, err := grow(s.ctx, int(n), distinct(topics)...)
	for _, t := range grown.Sorted() {
		o.add(explained(t.Err, t.ErrMessage), t.Topic, "partitions")
	}
	return err
}

func newTopicAddPartitions() *cobra.Command {
	cmd := page{"add-partitions TOPIC... --num N", `Add partitions to topics.

Most keys then map to another partition than before.`, `varve topic add-partitions orders --num 6`}.command(cobra.MinimumNArgs(1))
	num := cmd.Flags().Int32P("num", "n", 0, "`number` of partitions to add")
	cmd.ValidArgsFunction = runs(cmd, func(s *session, topics []string) error {
		if *num < 1 {
			return errors.New("--num must be 1 or more")
		}
		o := newOutcomes(false, "topic", "change")
		if err := s.growTopics(o, s.admin.CreatePartitions, *num, topics); err != nil {
			return err
		}
		return s.printOutcomes(o)
	}).topics()
	return cmd
}
