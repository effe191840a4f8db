package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func newTopicTrim() *cobra.Command {
	cmd := page{"trim [TOPIC]", `Delete the records before an offset or a time.

--offset takes one position, as consume does: 47, end, -10, @-7d or a date.
A file has a line "TOPIC PARTITION OFFSET" for each partition.`, `varve topic trim orders -o 1000 -p 0
varve topic trim orders -o @-30d --dry-run
varve topic trim orders -o end --no-confirm
varve topic trim --from-file offsets.txt`}.command(cobra.MaximumNArgs(1), "trim-prefix")
	at := parsedFlag(cmd, "offset", "o", "", "`position` of the first record to keep", parsePoint)
	numbers := cmd.Flags().Int32SliceP("partitions", "p", nil, "`numbers` of the partitions to trim (default: all)")
	file := cmd.Flags().StringP("from-file", "f", "", "`file` with an offset for each partition; TOPIC picks from it")
	dryRun := dryRunFlag(cmd, "")
	destroys(cmd)
	cmd.MarkFlagsOneRequired("offset", "from-file")
	cmd.MarkFlagsMutuallyExclusive("offset", "from-file")
	cmd.MarkFlagsMutuallyExclusive("partitions", "from-file")
	cmd.ValidArgsFunction = runs(cmd, func(s *session, topic []string) (err error) {
		var moves []move
		switch {
		case at.anchor == unset:
			moves, err = s.movesInFile(*file, topic)
		case len(topic) == 0:
			err = errors.New("name the topic to trim")
		default:
			moves, err = s.movesTo(*at, topic, *numbers)
		}
		if err != nil {
			return err
		}
		return s.trim(moves, *dryRun)
	}).topics()
	return cmd
}

func (s *session) trim(moves []move, dryRun bool) error {
	var wanted kadm.Offsets
	var doomed int64
	for _, m := range moves {
		if m.to <= m.end {
			wanted.Add(kadm.Offset{Topic: m.topic, Partition: m.number, At: m.clamp(m.to)})
			doomed += m.clamp(m.to) - m.start
		}
	}
	var trimmed kadm.DeleteRecordsResponses
	if !dryRun && len(wanted) > 0 {
		err := s.confirm(fmt.Sprintf("delete %s of %s", plural(doomed, "offset"), naming("topic", wanted.TopicsSet().Topics())))
		if err != nil {
			return err
		}
		if trimmed, err = s.admin.DeleteRecords(s.ctx, wanted); err != nil {
			return err
		}
	}
	o := newOutcomes(dryRun, "topic", "partition", "prior_start_offset", "new_start_offset")
	for _, m := range moves {
		switch result, sent := trimmed.Lookup(m.topic, m.number); {
		case m.to > m.end:
			o.add(fmt.Errorf("offset %d lies beyond the partition's end, %d", m.to, m.end), m.topic, m.number, m.start, nil)
		case !sent:
			o.add(nil, m.topic, m.number, m.start, m.clamp(m.to))
		case result.Err != nil:
			o.add(againstPolicy(result.Err, "the frontend is read-only, or the topic's cleanup.policy lacks delete"), m.topic, m.number, m.start, nil)
		default:
			o.add(nil, m.topic, m.number, m.start, result.LowWatermark)
		}
	}
	return s.printOutcomes(o)
}
