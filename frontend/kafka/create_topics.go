package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

// createTopics answers CreateTopics. Replication is the bucket's business, so
// any positive factor will do, and an assignment only counts the partitions.
//
//	v1 validate only, error message · v5 flexible, the resulting settings · v7 topic id
func (c *call) createTopics(req *kmsg.CreateTopicsRequest) (kmsg.Response, error) {
	topics, repeated := withoutRepeats(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	var specs []broker.TopicSpec
	refusals := make([]error, len(topics))
	for i, t := range topics {
		spec, err := topicSpec(t)
		if repeated[t.Topic] {
			err = errNamedTwice
		}
		if refusals[i] = err; err == nil {
			specs = append(specs, spec)
		}
	}
	results, err := c.client.CreateTopics(c.link.Context, specs, req.ValidateOnly)
	if err != nil {
		return nil, err
	}
	resp := &kmsg.CreateTopicsResponse{Version: req.Version}
	for i, t := range topics {
		result := broker.TopicResult{Err: refusals[i]}
		if result.Err == nil {
			result, results = results[0], results[1:]
		}
		a := kmsg.NewCreateTopicsResponseTopic()
		a.Topic = t.Topic
		if a.ErrorCode, a.ErrorMessage = c.explain(result.Err); result.Err == nil {
			a.TopicID = result.Topic.UUID
			if c.client.May(index.OpDescribeConfigs, broker.OfTopic(t.Topic)) {
				a.NumPartitions, a.ReplicationFactor, a.Configs = result.Topic.Partitions, 1, createdSettings(result.Topic)
			} else {
				a.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
			}
		}
		resp.Topics = append(resp.Topics, a)
	}
	return resp, nil
}

func topicSpec(t kmsg.CreateTopicsRequestTopic) (broker.TopicSpec, error) {
	spec := broker.TopicSpec{Name: t.Topic, Partitions: t.NumPartitions, Settings: map[string]string{}}
	if t.ReplicationFactor == 0 || t.ReplicationFactor < -1 {
		return spec, errReplicationFactor
	}
	if n := int32(len(t.ReplicaAssignment)); n > 0 {
		if t.NumPartitions != -1 || t.ReplicationFactor != -1 {
			return spec, fmt.Errorf("%w: with an assignment, partitions and replication factor must be -1", errRequest)
		}
		seen := make([]bool, n)
		for _, a := range t.ReplicaAssignment {
			if a.Partition < 0 || a.Partition >= n || seen[a.Partition] || len(a.Replicas) == 0 {
				return spec, errAssignment
			}
			seen[a.Partition] = true
		}
		spec.Partitions = n
	}
	for _, setting := range t.Configs {
		if setting.Value == nil {
			return spec, fmt.Errorf("%w: %q has no value", index.ErrInvalidSetting, setting.Name)
		}
		spec.Settings[setting.Name] = *setting.Value
	}
	return spec, nil
}

func createdSettings(t *index.Topic) (settings []kmsg.CreateTopicsResponseTopicConfig) {
	for _, config := range topicConfigs(t) {
		settings = append(settings, kmsg.CreateTopicsResponseTopicConfig{Name: config.Name, Value: config.Value, Source: int8(config.Source)})
	}
	return settings
}
