package kafka

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
)

// maxDescribedPartitions bounds a page, as Kafka's default does.
const maxDescribedPartitions = 2000

// describeTopicPartitions answers DescribeTopicPartitions: Metadata's topics by
// name, a page at a time. It creates none.
func (c *call) describeTopicPartitions(req *kmsg.DescribeTopicPartitionsRequest) (kmsg.Response, error) {
	resp := &kmsg.DescribeTopicPartitionsResponse{Version: req.Version}
	var from kmsg.DescribeTopicPartitionsRequestCursor
	if req.Cursor != nil {
		from = *req.Cursor
	}
	var names []string
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if from.Partition < 0 || req.Cursor != nil && len(names) > 0 && !slices.Contains(names, from.Topic) {
		for _, name := range names {
			resp.Topics = append(resp.Topics, c.topicPage(name, errRequest))
		}
		return resp, nil
	}
	names, topics, err := c.namedOrAllTopics(names)
	if err != nil {
		return nil, err
	}

	room := min(max(req.ResponsePartitionLimit, 1), maxDescribedPartitions)
	first, _ := slices.BinarySearch(names, from.Topic)
	for i := first; i < len(names) && resp.NextCursor == nil; i++ {
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: names[i]}
			break
		}
		page := c.topicPage(names[i], topics[i].Err)
		if t := topics[i].Topic; t != nil {
			var number int32
			if t.Name == from.Topic {
				number = from.Partition
			}
			for ; number < t.Partitions && room > 0; number, room = number+1, room-1 {
				page.Partitions = append(page.Partitions, c.pagedPartition(t, number))
			}
			if page.TopicID, page.IsInternal = t.UUID, isInternal(t.Name); number < t.Partitions {
				resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: t.Name, Partition: number}
			}
		}
		resp.Topics = append(resp.Topics, page)
	}
	return resp, nil
}

// namedOrAllTopics takes no names to mean every topic, and then gives theirs.
func (c *call) namedOrAllTopics(names []string) (_ []string, topics []broker.TopicResult, err error) {
	if len(names) == 0 {
		all, err := c.client.AllTopics(c.link.Context)
		for _, t := range all {
			names, topics = append(names, t.Name), append(topics, broker.TopicResult{Topic: t})
		}
		return names, topics, err
	}
	refs := make([]broker.TopicRef, len(names))
	for i, name := range names {
		refs[i].Name = name
	}
	topics, err = c.client.Topics(c.link.Context, refs, false)
	return names, topics, err
}

func (c *call) topicPage(name string, err error) kmsg.DescribeTopicPartitionsResponseTopic {
	page := kmsg.NewDescribeTopicPartitionsResponseTopic()
	if page.Topic, page.ErrorCode = &name, c.code(err); !errors.Is(err, errRequest) && !errors.Is(err, broker.ErrForbidden) {
		page.AuthorizedOperations = c.operations(broker.OfTopic(name))
	}
	return page
}

func (c *call) pagedPartition(t *index.Topic, number int32) kmsg.DescribeTopicPartitionsResponseTopicPartition {
	replicas := []int32{c.leader(t, int(number))}
	return kmsg.DescribeTopicPartitionsResponseTopicPartition{
		Partition: number, LeaderID: replicas[0], LeaderEpoch: batch.LeaderEpoch, Replicas: replicas, ISR: replicas,
		EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{},
	}
}
