package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
)

// createPartitions answers CreatePartitions. An assignment is only counted.
//
//	v2 flexible
func (c *call) createPartitions(req *kmsg.CreatePartitionsRequest) (kmsg.Response, error) {
	topics, repeated := withoutRepeats(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	resp := &kmsg.CreatePartitionsResponse{Version: req.Version}
	answer := func(topic string, err error) {
		a := kmsg.CreatePartitionsResponseTopic{Topic: topic}
		a.ErrorCode, a.ErrorMessage = c.explain(err)
		resp.Topics = append(resp.Topics, a)
	}
	var growths []broker.Growth
	for _, t := range topics {
		switch {
		case repeated[t.Topic]:
			answer(t.Topic, errNamedTwice)
		case slices.ContainsFunc(t.Assignment, func(a kmsg.CreatePartitionsRequestTopicAssignment) bool { return len(a.Replicas) == 0 }):
			answer(t.Topic, errAssignment)
		case t.Assignment != nil:
			growths = append(growths, broker.Growth{Topic: t.Topic, Total: t.Count, Added: new(len(t.Assignment))})
		default:
			growths = append(growths, broker.Growth{Topic: t.Topic, Total: t.Count})
		}
	}
	results, err := c.client.GrowTopics(c.link.Context, growths, req.ValidateOnly)
	for i, result := range results {
		answer(growths[i].Topic, result.Err)
	}
	return resp, err
}
