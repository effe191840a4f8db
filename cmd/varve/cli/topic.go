package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

func newTopicCommand() *cobra.Command {
	return page{"topic", "Create, inspect, change and delete topics.", `varve topic create orders -p 6
varve topic describe orders`}.parent(
		newTopicCreate(), newTopicList(), newTopicDescribe(), newTopicAlter(), newTopicAddPartitions(), newTopicDelete(),
		newTopicTrim(), newTopicStorage(), newProduceCommand(), newConsumeCommand(),
	)
}

func regexFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("regex", "r", false, "read the names as regular expressions, each of which matches a whole name")
}

func dryRunFlag(cmd *cobra.Command, letter string) *bool {
	return cmd.Flags().BoolP("dry-run", letter, false, "show what would happen, and change nothing")
}

// topicSettingPairs reads the values of --topic-config.
func topicSettingPairs(pairs []string) (map[string]*string, error) {
	settings := map[string]*string{}
	for _, pair := range pairs {
		name, value, err := cutPair("topic-config", pair)
		if err != nil {
			return nil, err
		}
		settings[name] = &value
	}
	return settings, nil
}

func newTopicCreate() *cobra.Command {
	cmd := page{"create TOPIC...", "Create topics.", `varve topic create orders -p 6
varve topic create clicks views -c retention.ms=7d
varve topic create users -c cleanup.policy=compact --if-not-exists`}.command(cobra.MinimumNArgs(1))
	partitions := cmd.Flags().Int32P("partitions", "p", -1, "`number` of partitions; -1 is the cluster's default")
	replicas := cmd.Flags().Int16P("replicas", "r", -1, "replication `factor`; any is accepted, since the bucket keeps the copies")
	pairs := cmd.Flags().StringArrayP("topic-config", "c", nil, "a setting, as `name=value`; may repeat")
	mayExist := cmd.Flags().Bool("if-not-exists", false, "succeed if a topic already exists, and leave it as it is")
	dryRun := dryRunFlag(cmd, "d")
	runs(cmd, func(s *session, topics []string) error {
		settings, err := topicSettingPairs(*pairs)
		if err != nil {
			return err
		}
		create := s.admin.CreateTopics
		if *dryRun {
			create = s.admin.ValidateCreateTopics
		}
		created, err := create(s.ctx, *partitions, *replicas, settings, distinct(topics)...)
		if err != nil {
			return err
		}
		o := newOutcomes(*dryRun, "topic")
		for _, t := range created.Sorted() {
			if *mayExist && errors.Is(t.Err, kerr.TopicAlreadyExists) {
				o.table.add(t.Topic, "OK (exists)")
			} else {
				o.add(explained(t.Err, t.ErrMessage), t.Topic)
			}
		}
		return s.printOutcomes(o)
	})
	return cmd
}

func newTopicList() *cobra.Command {
	cmd := page{"list [TOPIC...]", "List topics.", `varve topic list
varve topic list -r 'orders-.*' --format json`}.command(cobra.ArbitraryArgs, "ls")
	regex := regexFlag(cmd)
	internal := cmd.Flags().BoolP("internal", "i", false, "also list topics with the names of Kafka's internal ones")
	cmd.ValidArgsFunction = runs(cmd, func(s *session, args []string) error {
		list := s.admin.ListTopics
		if *internal || len(args) > 0 && !*regex {
			list = s.admin.ListTopicsWithInternal
		}
		topics, err := list(s.ctx)
		if err != nil {
			return err
		}
		names := topics.Names()
		if len(args) > 0 && !*regex {
			names = distinct(args)
		} else if len(args) > 0 {
			if names, err = matching(names, args); err != nil {
				return err
			}
		}
		t, missing := topicTable(topics, names)
		return errors.Join(s.printList(t), missing)
	}).topics()
	return cmd
}

// topicTable lists the named topics, and fails for those that are missing.
func topicTable(topics kadm.TopicDetails, names []string) (t *table, err error) {
	t = newTable("name", "partitions", "replicas")
	for _, name := range names {
		if d, exists := topics[name]; exists {
			t.add(name, len(d.Partitions), d.Partitions.NumReplicas())
		} else {
			err = errors.Join(err, topicError(name, kerr.UnknownTopicOrPartition))
		}
	}
	return t, err
}

// existing gives the topics that arguments stand for, and fails if expressions match none.
func (s *session) existing(args []string, regex bool) ([]string, error) {
	topics, err := s.topicsNamed(s.ctx, args, regex)
	if err == nil && len(topics) == 0 {
		err = fmt.Errorf("no topic matches %s", strings.Join(args, " or "))
	}
	return topics, err
}

func newTopicDelete() *cobra.Command {
	cmd := page{"delete TOPIC...", "Delete topics and all their records.", `varve topic delete orders
varve topic delete -r 'test-.*' --no-confirm`}.command(cobra.MinimumNArgs(1), "rm")
	regex := regexFlag(cmd)
	destroys(cmd)
	cmd.ValidArgsFunction = runs(cmd, func(s *session, args []string) error {
		topics, err := s.existing(args, *regex)
		if err != nil {
			return err
		}
		if err := s.confirm("delete " + naming("topic", topics)); err != nil {
			return err
		}
		deleted, err := s.admin.DeleteTopics(s.ctx, topics...)
		if err != nil {
			return err
		}
		o := newOutcomes(false, "topic")
		for _, t := range deleted.Sorted() {
			o.add(explained(t.Err, t.ErrMessage), t.Topic)
		}
		return s.printOutcomes(o)
	}).topics()
	return cmd
}
