package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// initProducerID answers InitProducerId for idempotent producers. As in Kafka,
// each request gets a new id at epoch 0, whatever id the client had.
//
//	v2 flexible · v3 the client's present id and epoch
func (c *call) initProducerID(req *kmsg.InitProducerIDRequest) (kmsg.Response, error) {
	var refusal error
	switch {
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1), req.TransactionalID != nil && *req.TransactionalID == "":
		refusal = errRequest
	case req.TransactionalID != nil:
		refusal = errNoCoordinator
	}
	if refusal != nil {
		return &kmsg.InitProducerIDResponse{Version: req.Version, ErrorCode: c.code(refusal), ProducerID: -1, ProducerEpoch: -1}, nil
	}
	id, err := c.client.NewProducerID(c.link.Context)
	return &kmsg.InitProducerIDResponse{Version: req.Version, ProducerID: id}, err
}
