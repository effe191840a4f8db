package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/kafkawire"
)

// logDir is the name of the one log directory, which stands for the bucket.
const logDir = "bucket"

// describeLogDirs answers DescribeLogDirs. A bucket has no capacity to report.
// Null topics means all, and partitions that do not exist or are hidden are left out.
// A request with kafkawire.StretchesTag also learns which tiers hold each partition.
//
//	v2 flexible · v4 capacity · v5 cordoning
func (c *call) describeLogDirs(req *kmsg.DescribeLogDirsRequest) (kmsg.Response, error) {
	topics, err := c.client.AllTopics(c.link.Context)
	if err != nil {
		return nil, err
	}
	if refused := c.client.Authorize(index.OpDescribe, broker.Cluster); refused != nil {
		return &kmsg.DescribeLogDirsResponse{Version: req.Version, ErrorCode: c.code(refused)}, nil
	}
	asked := map[broker.PartitionRef]bool{}
	for _, t := range req.Topics {
		for _, number := range t.Partitions {
			asked[partitionRef(t.Topic, [16]byte{}, number)] = true
		}
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = logDir
	for _, t := range topics {
		described := kmsg.DescribeLogDirsResponseDirTopic{Topic: t.Name}
		for number := range t.Partitions {
			if req.Topics != nil && !asked[partitionRef(t.Name, [16]byte{}, number)] {
				continue
			}
			if size, err := c.client.StoredBytes(t, number); err == nil { // or else it was deleted just now
				described.Partitions = append(described.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: number, Size: size})
			}
		}
		if len(described.Partitions) > 0 {
			dir.Topics = append(dir.Topics, described)
		}
	}
	req.UnknownTags.Each(func(tag uint32, _ []byte) {
		if tag == kafkawire.StretchesTag {
			err = c.addStretches(dir.Topics)
		}
	})
	return &kmsg.DescribeLogDirsResponse{Version: req.Version, Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}, err
}

// addStretches tags each partition that still exists.
func (c *call) addStretches(topics []kmsg.DescribeLogDirsResponseDirTopic) error {
	var refs []broker.PartitionRef
	var tags []*kmsg.Tags
	for _, t := range topics {
		for i, p := range t.Partitions {
			refs, tags = append(refs, partitionRef(t.Topic, [16]byte{}, p.Partition)), append(tags, &t.Partitions[i].UnknownTags)
		}
	}
	results, err := c.client.Storage(c.link.Context, refs)
	for i, result := range results {
		if result.Err != nil {
			continue
		}
		var value []byte
		for _, s := range result.Stretches {
			value = kafkawire.AppendStretch(value, kafkawire.Stretch{
				Base: int64(s.Base), Next: int64(s.Next), Local: s.Local, Fresh: s.Fresh, Archived: s.Archived,
			})
		}
		tags[i].Set(kafkawire.StretchesTag, value)
	}
	return err
}
