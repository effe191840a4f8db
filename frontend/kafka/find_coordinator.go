package kafka

import (
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The kinds of key that Kafka has.
const (
	groupKey = iota
	transactionKey
	shareKey
)

// findCoordinator answers FindCoordinator. Any frontend takes any group's
// or transaction's requests, so keys are only spread over the advertised addresses.
//
//	v1 key type and error message · v3 flexible · v4 several keys
func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest) (kmsg.Response, error) {
	resp := &kmsg.FindCoordinatorResponse{Version: req.Version}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, c.coordinatorOf(req.CoordinatorType, key))
	}
	if req.Version < 4 {
		only := c.coordinatorOf(req.CoordinatorType, req.CoordinatorKey)
		resp.NodeID, resp.Host, resp.Port, resp.ErrorCode, resp.ErrorMessage = only.NodeID, only.Host, only.Port, only.ErrorCode, only.ErrorMessage
	}
	return resp, nil
}

func (c *call) coordinatorOf(kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
	switch kind {
	case groupKey, transactionKey:
		i := int(crc32.ChecksumIEEE([]byte(key)) % uint32(len(c.advertise)))
		found.NodeID, found.Host, found.Port = nodeID(i), c.advertise[i].Host, c.advertise[i].Port
	case shareKey:
		found.ErrorCode, found.ErrorMessage = c.explain(errNoCoordinator)
	default:
		found.ErrorCode, found.ErrorMessage = c.explain(errRequest)
	}
	return found
}
