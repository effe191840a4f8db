package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// findCoordinator answers FindCoordinator: there is none, for groups or for
// transactions. It is served because librdkafka compresses with lz4 only if v0
// is advertised.
//
//	v1 key type and error message · v3 flexible · v4 several keys
func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest) (kmsg.Response, error) {
	resp := &kmsg.FindCoordinatorResponse{Version: req.Version, NodeID: -1, Port: -1}
	resp.ErrorCode, resp.ErrorMessage = c.explain(errNoCoordinator)
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: -1, Port: -1, ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage,
		})
	}
	return resp, nil
}
