package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
)

// offsetFetch answers OffsetFetch. A partition with no committed offset, even one
// that does not exist, gets -1 and no error.
//
//	v2 null topics mean all · v5 leader epoch · v6 flexible · v7 only stable offsets · v8 several groups ·
//	v9 member epoch · v10 topic ids
func (c *call) offsetFetch(req *kmsg.OffsetFetchRequest) (kmsg.Response, error) {
	groups := req.Groups
	if req.Version < 8 {
		groups = []kmsg.OffsetFetchRequestGroup{asGroupOfMany(req)}
	}
	queries := make([]broker.OffsetsQuery, len(groups))
	for i, g := range groups {
		queries[i] = broker.OffsetsQuery{Committer: broker.Committer{Group: g.Group, Epoch: g.MemberEpoch}, All: g.Topics == nil, Stable: req.RequireStable}
		queries[i].Member = orEmpty(g.MemberID)
		for _, t := range g.Topics {
			for _, number := range t.Partitions {
				queries[i].Partitions = append(queries[i].Partitions, partitionRef(t.Topic, t.TopicID, number))
			}
		}
	}
	answers, err := c.client.FetchOffsets(c.link.Context, queries)
	if err != nil {
		return nil, err
	}
	resp := &kmsg.OffsetFetchResponse{Version: req.Version}
	for i, answer := range answers {
		resp.Groups = append(resp.Groups, kmsg.OffsetFetchResponseGroup{
			Group: groups[i].Group, ErrorCode: c.code(answer.Err), Topics: c.offsetsByTopic(answer.Offsets),
		})
	}
	if req.Version < 8 {
		asOnlyGroup(resp)
	}
	if req.Version < 2 && resp.ErrorCode != 0 {
		refuseEach(req, resp)
	}
	return resp, nil
}

func (c *call) offsetsByTopic(offsets []broker.GroupOffset) (topics []kmsg.OffsetFetchResponseGroupTopic) {
	for i, o := range offsets {
		ref := o.Partition.Topic
		if i == 0 || ref != offsets[i-1].Partition.Topic {
			topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: ref.Name, TopicID: ref.UUID})
		}
		row := kmsg.OffsetFetchResponseGroupTopicPartition{Partition: o.Partition.Number, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: &o.Metadata}
		if err := byID(o.Err, ref.UUID); errors.Is(err, errTopicID) || errors.Is(err, broker.ErrUnstableOffset) || errors.Is(err, broker.ErrForbidden) {
			row.ErrorCode = c.code(err)
		}
		topic := &topics[len(topics)-1]
		topic.Partitions = append(topic.Partitions, row)
	}
	return topics
}

// refuseEach repeats the group's error for each partition, since before v2 there
// is nowhere else for it.
func refuseEach(req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	for _, t := range req.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, number := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition{Partition: number, Offset: -1, Metadata: new(""), ErrorCode: resp.ErrorCode})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// asGroupOfMany restates a request from before v8.
func asGroupOfMany(req *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	g := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil || req.Version < 2 {
		g.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, t := range req.Topics {
		g.Topics = append(g.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	return g
}

// asOnlyGroup restates an answer for before v8.
func asOnlyGroup(resp *kmsg.OffsetFetchResponse) {
	g := resp.Groups[0]
	resp.ErrorCode = g.ErrorCode
	for _, t := range g.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
}
