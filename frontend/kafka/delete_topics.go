package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
)

// deleteTopics answers DeleteTopics.
//
//	v4 flexible · v5 error message · v6 by name or by id
func (c *call) deleteTopics(req *kmsg.DeleteTopicsRequest) (kmsg.Response, error) {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	refs := make([]broker.TopicRef, len(req.Topics))
	for i, t := range req.Topics {
		refs[i] = topicRef(t.Topic, t.TopicID)
	}
	results, err := c.client.DeleteTopics(c.link.Context, refs)
	if err != nil {
		return nil, err
	}
	resp := &kmsg.DeleteTopicsResponse{Version: req.Version}
	for i, result := range results {
		a := kmsg.DeleteTopicsResponseTopic{Topic: req.Topics[i].Topic, TopicID: req.Topics[i].TopicID}
		if a.ErrorCode, a.ErrorMessage = c.explain(byID(result.Err, refs[i].UUID)); result.Err == nil {
			a.Topic, a.TopicID = &result.Topic.Name, result.Topic.UUID
		}
		resp.Topics = append(resp.Topics, a)
	}
	return resp, nil
}
