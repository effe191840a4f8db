package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// listPartitionReassignments answers ListPartitionReassignments, which
// kafka-topics.sh sends to describe a topic. No partition belongs to a frontend,
// so none is ever on the move.
func (*call) listPartitionReassignments(req *kmsg.ListPartitionReassignmentsRequest) (kmsg.Response, error) {
	return req.ResponseKind(), nil
}
