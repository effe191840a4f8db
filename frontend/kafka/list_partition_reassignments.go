package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

// listPartitionReassignments answers ListPartitionReassignments, which
// kafka-topics.sh sends to describe a topic. No partition belongs to a frontend,
// so none is ever on the move.
func (c *call) listPartitionReassignments(req *kmsg.ListPartitionReassignmentsRequest) (kmsg.Response, error) {
	refused, err := c.authorize(index.OpDescribe, broker.Cluster)
	resp := &kmsg.ListPartitionReassignmentsResponse{Version: req.Version}
	resp.ErrorCode, resp.ErrorMessage = c.explain(refused)
	return resp, err
}
