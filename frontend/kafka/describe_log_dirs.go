package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
)

// logDir is the name of the one log directory, which stands for the bucket.
const logDir = "bucket"

// describeLogDirs answers DescribeLogDirs. A bucket has no capacity to report.
// Null topics means all, and partitions that do not exist are left out.
//
//	v2 flexible · v4 capacity · v5 cordoning
func (c *call) describeLogDirs(req *kmsg.DescribeLogDirsRequest) (kmsg.Response, error) {
	topics, err := c.client.AllTopics(c.link.Context)
	if err != nil {
		return nil, err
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
	return &kmsg.DescribeLogDirsResponse{Version: req.Version, Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}, nil
}
