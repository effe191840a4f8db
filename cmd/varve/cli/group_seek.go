package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

const seekHelp = `Move a group's committed offsets. Its consumers must be stopped first.

--to takes one position, as consume's --offset does: start, end, 47, -10, @-1h
or a date. As in rpk, a number of 10, 13 or 19 digits is a Unix time. It moves
the topics for which the group has commits, or those named by --topics.

A file has a line "TOPIC PARTITION OFFSET" for each partition. An offset outside
its partition becomes the nearer end.`

// seek is the flags of `group seek`.
type seek struct {
	to              *position
	toGroup, toFile string
	topics          []string
	allowNew        bool
}

func newGroupSeek() *cobra.Command {
	cmd := page{"seek GROUP", seekHelp, `varve group seek billing --to @-1h --dry-run
varve group seek billing --to end --topics orders
varve group seek audit --to start --topics orders --allow-new-topics
varve group seek billing-v2 --to-group billing`}.command(cobra.ExactArgs(1))
	var k seek
	k.to = parsedFlag(cmd, "to", "", "", "`position` to move to", func(text string) (position, error) {
		if _, isTime := parseUnixTime(text); isTime {
			text = "@" + text
		}
		return parsePoint(text)
	})
	cmd.Flags().StringVar(&k.toGroup, "to-group", "", "move to the commits of this `group`")
	cmd.Flags().StringVar(&k.toFile, "to-file", "", "move to the offsets in this `file`")
	cmd.Flags().StringSliceVar(&k.topics, "topics", nil, "move only these `topics`")
	cmd.Flags().BoolVar(&k.allowNew, "allow-new-topics", false, "let --to move a topic for which the group has no commits")
	dryRun := dryRunFlag(cmd, "")
	cmd.MarkFlagsOneRequired("to", "to-group", "to-file")
	cmd.MarkFlagsMutuallyExclusive("to", "to-group", "to-file")
	c := runs(cmd, func(s *session, args []string) error {
		name := args[0]
		g, err := s.describeGroup(name)
		if err != nil && !errors.Is(err, errNoGroup) {
			return err
		}
		prior, err := s.committed(name)
		if err != nil {
			return err
		}
		moves, err := k.plan(s, name, topicsOf(prior))
		if err != nil {
			return err
		}
		if len(g.members) > 0 {
			busy := fmt.Errorf("group %q has %s; stop its consumers before moving it", name, plural(len(g.members), "member"))
			if !*dryRun {
				return busy
			}
			warn(cmd, "%v", busy)
		}
		return s.commitMoves(name, moves, prior, *dryRun)
	})
	cmd.ValidArgsFunction = c.groups()
	completeFlag(cmd, "to-group", c.groups())
	completeFlag(cmd, "topics", c.topics())
	suggest(cmd, "to", "start", "end")
	return cmd
}

// plan is given the topics for which the group has commits.
func (k *seek) plan(s *session, group string, known []string) ([]move, error) {
	switch {
	case s.cmd.Flags().Changed("to-file"):
		return s.movesInFile(k.toFile, k.topics)
	case s.cmd.Flags().Changed("to-group"):
		offsets, err := s.committed(k.toGroup)
		if err != nil {
			return nil, err
		} else if len(offsets) == 0 {
			return nil, fmt.Errorf("group %q has no commits to copy", k.toGroup)
		}
		return s.movesOf(offsets, fmt.Sprintf("group %q", k.toGroup), k.topics)
	case len(k.topics) == 0 && len(known) == 0:
		return nil, fmt.Errorf("group %q has no commits; to give it some, add --topics and --allow-new-topics", group)
	case len(k.topics) == 0:
		return s.movesTo(*k.to, known, nil)
	}
	for _, topic := range k.topics {
		if !k.allowNew && !slices.Contains(known, topic) {
			return nil, fmt.Errorf("group %q has no commits for topic %q; add --allow-new-topics", group, topic)
		}
	}
	return s.movesTo(*k.to, distinct(k.topics), nil)
}

func (s *session) commitMoves(group string, moves []move, prior map[partitionID]int64, dryRun bool) (err error) {
	var results kadm.OffsetResponses
	if !dryRun {
		var offsets kadm.Offsets
		for _, m := range moves {
			offsets.AddOffset(m.topic, m.number, m.clamp(m.to), -1)
		}
		if results, err = s.admin.CommitOffsets(s.ctx, group, offsets); err != nil {
			return err
		}
	}
	o := newOutcomes(dryRun, "topic", "partition", "prior_offset", "new_offset")
	for _, m := range moves {
		var before any
		if offset, had := prior[m.partitionID]; had {
			before = offset
		}
		o.add(results[m.topic][m.number].Err, m.topic, m.number, before, m.clamp(m.to))
	}
	return s.printOutcomes(o)
}
