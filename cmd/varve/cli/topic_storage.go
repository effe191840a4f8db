package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/kafkawire"
)

func newTopicStorage() *cobra.Command {
	cmd := page{"storage TOPIC...", `Show which offsets are local, fresh in the bucket, or archived.

Every record is in shared storage. A row's tier says where a read would find
the offsets from START up to, but without, END:

  local     copied in the memory or on the disk of the frontend that answered
  fresh     only in shared storage, in a segment that awaits merging
  archived  only in the bucket, merged
  mixed     short runs of several tiers, joined to keep the answer small`, `varve topic storage orders
varve topic storage orders -p 0,1 --format json`}.command(cobra.MinimumNArgs(1), "describe-storage")
	regex := regexFlag(cmd)
	numbers := cmd.Flags().Int32SliceP("partitions", "p", nil, "`numbers` of the partitions to show (default: all)")
	cmd.ValidArgsFunction = runs(cmd, func(s *session, args []string) error {
		topics, err := s.existing(args, *regex)
		if err != nil {
			return err
		}
		t := newTable("topic", "local", "fresh", "archived", "runs")
		for _, topic := range topics {
			if err := s.describeStorage(t, topic, *numbers); err != nil {
				return err
			}
		}
		return s.printPages(t)
	}).topics()
	return cmd
}

func (s *session) describeStorage(t *table, topic string, numbers []int32) error {
	partitions, err := s.partitions(s.ctx, []string{topic}, numbers, false)
	if err != nil {
		return err
	}
	stored, err := s.logDir(partitions, true)
	if err != nil {
		return err
	}
	var local, fresh, archived int64
	runs := newTable("partition", "start", "end", "tier", "size")
	for _, p := range partitions {
		stretches, err := stretchesOf(stored[p.partitionID])
		if err != nil {
			return fmt.Errorf("%v: %w", p.partitionID, err)
		}
		for _, r := range stretches {
			local, fresh, archived = local+r.Local, fresh+r.Fresh, archived+r.Archived
			size, tier := r.Local+r.Fresh+r.Archived, "mixed"
			switch size {
			case r.Local:
				tier = "local"
			case r.Fresh:
				tier = "fresh"
			case r.Archived:
				tier = "archived"
			}
			runs.add(p.number, r.Base, r.Next, tier, byteCount(size))
		}
	}
	t.add(topic, byteCount(local), byteCount(fresh), byteCount(archived), runs)
	return nil
}

type storedPartition = kmsg.DescribeLogDirsResponseDirTopicPartition

func stretchesOf(p storedPartition) (stretches []kafkawire.Stretch, err error) {
	err = errors.New("the broker does not say where it is stored; it was deleted just now, or this is not Varve")
	p.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == kafkawire.StretchesTag {
			stretches, err = kafkawire.ParseStretches(value)
		}
	})
	return stretches, err
}

// logDir describes partitions of one topic. It asks a broker directly, since the
// client would split the request and drop its tag.
func (s *session) logDir(partitions []partition, withStretches bool) (map[partitionID]storedPartition, error) {
	topic := kmsg.DescribeLogDirsRequestTopic{Topic: partitions[0].topic}
	for _, p := range partitions {
		topic.Partitions = append(topic.Partitions, p.number)
	}
	req := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{topic}}
	if withStretches {
		req.UnknownTags.Set(kafkawire.StretchesTag, nil)
	}
	answer, err := s.broker(0).RetriableRequest(s.ctx, req)
	if err != nil {
		return nil, err
	}
	resp := answer.(*kmsg.DescribeLogDirsResponse)
	stored := map[partitionID]storedPartition{}
	for _, dir := range resp.Dirs {
		for _, t := range dir.Topics {
			for _, p := range t.Partitions {
				stored[partitionID{t.Topic, p.Partition}] = p
			}
		}
	}
	return stored, kerr.ErrorForCode(resp.ErrorCode)
}
