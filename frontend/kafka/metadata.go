package kafka

import (
	"errors"

	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
)

// metadata answers Metadata with one broker for each advertised address. Every
// frontend spreads the partitions over them in the same way.
//
//	v0 an empty list means all topics; later, null does · v4 may forbid creating
//	topics · v7 leader epoch · v9 flexible · v10 topic ids
func (c *call) metadata(req *kmsg.MetadataRequest) (kmsg.Response, error) {
	resp := req.ResponseKind().(*kmsg.MetadataResponse)
	resp.ClusterID, resp.ControllerID = new(c.broker.ClusterID()), nodeID(0)
	if req.IncludeClusterAuthorizedOperations {
		var err error
		if resp.AuthorizedOperations, err = c.clusterOperations(); err != nil {
			return nil, err
		}
	}
	for i, a := range c.advertise {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: nodeID(i), Host: a.Host, Port: a.Port})
	}
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		topics, err := c.client.AllTopics(c.link.Context)
		size := 0
		for _, t := range topics {
			size += describedBytes(t)
		}
		if err = cmp.Or(err, c.answer.Reserve(c.link.Context, size)); err != nil {
			return nil, err
		}
		for _, t := range topics {
			resp.Topics = append(resp.Topics, c.describeTopic(t, req))
		}
		return resp, err
	}

	// Answering repeats would let a small request ask for a huge response.
	var refs []broker.TopicRef
	seen := map[broker.TopicRef]bool{}
	for _, t := range req.Topics {
		if ref := topicRef(t.Topic, t.TopicID); !seen[ref] {
			refs, seen[ref] = append(refs, ref), true
		}
	}
	results, err := c.client.Topics(c.link.Context, refs, req.Version < 4 || req.AllowAutoTopicCreation)
	size := 0
	for _, result := range results {
		if result.Err == nil {
			size += describedBytes(result.Topic)
		}
	}
	if err = cmp.Or(err, c.answer.Reserve(c.link.Context, size)); err != nil {
		return nil, err
	}
	for i, result := range results {
		if result.Err == nil {
			resp.Topics = append(resp.Topics, c.describeTopic(result.Topic, req))
			continue
		}
		t := kmsg.NewMetadataResponseTopic()
		t.TopicID, t.ErrorCode = refs[i].UUID, c.code(byID(result.Err, refs[i].UUID))
		if t.TopicID == [16]byte{} || req.Version < 12 {
			t.Topic = &refs[i].Name
		}
		if req.IncludeTopicAuthorizedOperations && refs[i].Name != "" && !errors.Is(result.Err, broker.ErrForbidden) {
			t.AuthorizedOperations = c.operations(broker.OfTopic(refs[i].Name))
		}
		resp.Topics = append(resp.Topics, t)
	}
	return resp, nil
}

// describedBytes is about what describeTopic and its encoding take.
func describedBytes(t *index.Topic) int { return 2*len(t.Name) + 200*(1+int(t.Partitions)) }

// topicRef prefers the id, as Kafka does.
func topicRef(name *string, id [16]byte) broker.TopicRef {
	if name == nil || id != [16]byte{} {
		return broker.TopicRef{UUID: id}
	}
	return broker.TopicRef{Name: *name}
}

func (c *call) describeTopic(t *index.Topic, req *kmsg.MetadataRequest) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.TopicID, described.IsInternal = &t.Name, t.UUID, isInternal(t.Name)
	if req.IncludeTopicAuthorizedOperations {
		described.AuthorizedOperations = c.operations(broker.OfTopic(t.Name))
	}
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, t.Partitions)
	leaders := make([]int32, t.Partitions)
	for i := range leaders {
		leaders[i] = c.leader(t, i)
		described.Partitions[i] = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: leaders[i], LeaderEpoch: batch.LeaderEpoch,
			Replicas: leaders[i : i+1], ISR: leaders[i : i+1],
		}
	}
	return described
}

// isInternal knows Kafka's own topics by name, as Kafka does. Varve needs none,
// but a lag monitor that asks for one creates it, and patterns must not match it.
func isInternal(topic string) bool {
	return topic == "__consumer_offsets" || topic == "__transaction_state" || topic == "__share_group_state"
}

func (c *call) leader(t *index.Topic, partition int) int32 {
	return nodeID((int(t.ID) + partition) % len(c.advertise))
}
