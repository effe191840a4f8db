package kafka

import (
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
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
	if req.Version < 4 {
		req.CoordinatorKeys = []string{req.CoordinatorKey}
	}
	guards := make([]index.Resource, len(req.CoordinatorKeys))
	for i, key := range req.CoordinatorKeys {
		guards[i] = keyResource(req.CoordinatorType, key)
	}
	if err := c.client.CatchUp(c.link.Context, index.OpDescribe, guards...); err != nil {
		return nil, err
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, c.coordinatorOf(req.CoordinatorType, key))
	}
	if req.Version < 4 {
		only := resp.Coordinators[0]
		resp.NodeID, resp.Host, resp.Port, resp.ErrorCode, resp.ErrorMessage = only.NodeID, only.Host, only.Port, only.ErrorCode, only.ErrorMessage
	}
	return resp, nil
}

func keyResource(kind int8, key string) index.Resource {
	if kind == transactionKey {
		return broker.OfTransaction(key)
	}
	return broker.OfGroup(key)
}

func (c *call) coordinatorOf(kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
	switch kind {
	case groupKey, transactionKey:
		if found.ErrorCode, found.ErrorMessage = c.explain(c.client.Authorize(index.OpDescribe, keyResource(kind, key))); found.ErrorCode != 0 {
			break
		}
		i := int(crc32.ChecksumIEEE([]byte(key)) % uint32(len(c.advertise)))
		found.NodeID, found.Host, found.Port = nodeID(i), c.advertise[i].Host, c.advertise[i].Port
	case shareKey:
		found.ErrorCode, found.ErrorMessage = c.explain(errNoCoordinator)
	default:
		found.ErrorCode, found.ErrorMessage = c.explain(errRequest)
	}
	return found
}
