package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"varve/frontend/broker"
)

func newGroupCommand() *cobra.Command {
	return page{"group", "Inspect, move and delete consumer groups.", `varve group describe billing
varve group seek billing --to @-1h --dry-run`}.parent(newGroupList(), newGroupDescribe(), newGroupSeek(), newGroupDelete())
}

func newGroupList() *cobra.Command {
	cmd := page{"list", "List groups.", `varve group list
varve group list --states empty --format json`}.command(cobra.NoArgs, "ls")
	states := cmd.Flags().StringSliceP("states", "s", nil, "list only groups in these `states`, such as stable or empty")
	runs(cmd, func(s *session, _ []string) error {
		groups, err := s.admin.ListGroups(s.ctx, *states...)
		if err != nil {
			return err
		}
		t := newTable("group", "state", "type")
		for _, g := range groups.Sorted() {
			t.add(g.Group, g.State, g.GroupType)
		}
		return s.printList(t)
	})
	return cmd
}

func newGroupDelete() *cobra.Command {
	cmd := page{"delete GROUP...", `Delete groups and their committed offsets.

A group that has members is refused.`, `varve group delete billing
varve group delete old-1 old-2 --no-confirm`}.command(cobra.MinimumNArgs(1), "rm")
	destroys(cmd)
	cmd.ValidArgsFunction = runs(cmd, func(s *session, args []string) error {
		groups := distinct(args)
		if err := s.confirm("delete the offsets of " + naming("group", groups)); err != nil {
			return err
		}
		deleted, err := s.admin.DeleteGroups(s.ctx, groups...)
		if err != nil {
			return err
		}
		o := newOutcomes(false, "group")
		for _, g := range deleted.Sorted() {
			o.add(explained(g.Err, g.ErrMessage), g.Group)
		}
		return s.printOutcomes(o)
	}).groups()
	return cmd
}

// group is a group of either protocol.
type group struct {
	state, balancer string
	members         []member
}

type member struct {
	id, clientID, host string
	assigned           kadm.TopicsSet
}

var errNoGroup = errors.New("does not exist")

// describeGroup tries the classic protocol, which answers "not found" for a group of the newer one.
func (s *session) describeGroup(name string) (g group, err error) {
	classics, err := s.admin.DescribeGroups(s.ctx, name)
	classic := classics[name]
	if err = cmp.Or(err, classic.Err); errors.Is(err, kerr.GroupIDNotFound) {
		g, err = s.describeConsumerGroup(name)
	} else {
		g.state, g.balancer = classic.State, classic.Protocol
		for _, m := range classic.Members {
			var assigned kadm.TopicsSet
			if assignment, ok := m.Assigned.AsConsumer(); ok {
				for _, t := range assignment.Topics {
					assigned.Add(t.Topic, t.Partitions...)
				}
			}
			g.members = append(g.members, member{m.MemberID, m.ClientID, m.ClientHost, assigned})
		}
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return g, fmt.Errorf("group %q %w", name, errNoGroup)
	} else if err != nil {
		return g, fmt.Errorf("describe group %q: %w", name, err)
	}
	return g, nil
}

func (s *session) describeConsumerGroup(name string) (group, error) {
	described, err := s.admin.DescribeConsumerGroups(s.ctx, name)
	g := group{state: described[name].State, balancer: described[name].AssignorName}
	for _, m := range described[name].Members {
		g.members = append(g.members, member{m.MemberID, m.ClientID, m.ClientHost, m.Assignment})
	}
	return g, cmp.Or(err, described[name].Err)
}

func (s *session) committed(group string) (map[partitionID]int64, error) {
	fetched, err := s.admin.FetchOffsets(s.ctx, group)
	if err = cmp.Or(err, fetched.Error()); err != nil {
		return nil, fmt.Errorf("read the offsets of group %q: %w", group, err)
	}
	offsets := map[partitionID]int64{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			offsets[partitionID{o.Topic, o.Partition}] = o.At
		}
	})
	return offsets, nil
}

func newGroupDescribe() *cobra.Command {
	cmd := page{"describe GROUP...", `Show groups' members, committed offsets and lag.

Lag is the number of offsets that a partition holds after the group's commit,
or in all if the group has none there.`, `varve group describe billing
varve group describe -r '.*' --print-summary
varve group describe billing --format json | jq '.[0].total_lag'`}.command(cobra.MinimumNArgs(1))
	regex := regexFlag(cmd)
	summary := cmd.Flags().BoolP("print-summary", "s", false, "show the summary, without the partitions")
	cmd.ValidArgsFunction = runs(cmd, func(s *session, args []string) (failures error) {
		names := distinct(args)
		if *regex {
			listed, err := s.admin.ListGroups(s.ctx)
			if err == nil {
				names, err = matching(listed.Groups(), args)
			}
			if err != nil {
				return err
			} else if len(names) == 0 {
				return fmt.Errorf("no group matches %s", strings.Join(args, " or "))
			}
		}
		t := newTable("group", "state", "balancer", "members", "total_lag", "partitions")
		for _, name := range names {
			if err := s.describeLag(t, name, !*summary); s.ctx.Err() != nil {
				return err
			} else if err != nil {
				failures = errors.Join(failures, err)
			}
		}
		return errors.Join(s.printPages(t), failures)
	}).groups()
	return cmd
}

func (s *session) describeLag(t *table, name string, withPartitions bool) error {
	g, err := s.describeGroup(name)
	if err != nil {
		return err
	}
	commits, err := s.committed(name)
	if err != nil {
		return err
	}
	owners := map[partitionID]member{}
	for _, m := range g.members {
		m.assigned.Each(func(topic string, number int32) { owners[partitionID{topic, number}] = m })
	}
	// A member keeps its share of a deleted topic until the next rebalance.
	existing, err := s.admin.ListTopicsWithInternal(s.ctx)
	if err != nil {
		return err
	}
	topics := slices.DeleteFunc(distinct(append(topicsOf(commits), topicsOf(owners)...)), func(topic string) bool { return !existing.Has(topic) })
	partitions, err := s.partitions(s.ctx, topics, nil, false)
	if err != nil {
		return err
	}
	var total int64
	rows := newTable("topic", "partition", "current_offset", "log_start_offset", "log_end_offset", "lag", "member_id", "client_id", "host")
	for _, p := range partitions {
		var current any
		offset, isCommitted := commits[p.partitionID]
		owner, isOwned := owners[p.partitionID]
		if isCommitted {
			current = offset
		} else if !isOwned {
			continue
		}
		lag := broker.Lag(offset, p.start, p.end)
		if total += lag; withPartitions {
			rows.add(p.topic, p.number, current, p.start, p.end, lag, owner.id, owner.clientID, owner.host)
		}
	}
	t.add(name, g.state, g.balancer, len(g.members), total, rows)
	return nil
}
