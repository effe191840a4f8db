package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

// deleteTopics answers DeleteTopics.
//
//	v4 flexible · v5 error message · v6 by name or by id
func (c *call) deleteTopics(req *kmsg.DeleteTopicsRequest) (kmsg.Response, error) {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	resp := &kmsg.DeleteTopicsResponse{Version: req.Version}
	answer := func(name *string, id [16]byte, err error) {
		a := kmsg.DeleteTopicsResponseTopic{Topic: name, TopicID: id}
		a.ErrorCode, a.ErrorMessage = c.explain(byID(err, id))
		resp.Topics = append(resp.Topics, a)
	}
	refOf := func(t kmsg.DeleteTopicsRequestTopic) broker.TopicRef { return topicRef(t.Topic, t.TopicID) }
	topics, repeated := withoutRepeats(req.Topics, refOf)
	var wanted []kmsg.DeleteTopicsRequestTopic
	var refs []broker.TopicRef
	for _, t := range topics {
		switch {
		case (t.Topic == nil) == (t.TopicID == [16]byte{}):
			answer(t.Topic, t.TopicID, fmt.Errorf("%w: give either a topic's name or its id", errRequest))
		case repeated[refOf(t)]:
			answer(t.Topic, t.TopicID, errNamedTwice)
		default:
			wanted, refs = append(wanted, t), append(refs, refOf(t))
		}
	}
	results, err := c.client.DeleteTopics(c.link.Context, refs)
	for i, result := range results {
		switch denial, denied := errors.AsType[*broker.Denial](result.Err); {
		case denied && denial.Resource.Name != "":
			answer(&denial.Resource.Name, wanted[i].TopicID, denial)
		case result.Err == nil:
			answer(&result.Topic.Name, result.Topic.UUID, nil)
		case errors.Is(result.Err, broker.ErrInvalidTopicName):
			answer(wanted[i].Topic, wanted[i].TopicID, index.ErrUnknownTopic)
		default:
			answer(wanted[i].Topic, wanted[i].TopicID, result.Err)
		}
	}
	return resp, err
}
