package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// initProducerID answers InitProducerId for idempotent producers. As in Kafka,
// each request gets a new id at epoch 0, whatever id the client had.
//
//	v2 flexible · v3 the client's present id and epoch
func (c *call) initProducerID(req *kmsg.InitProducerIDRequest) (kmsg.Response, error) {
	if req.TransactionalID != nil {
		return &kmsg.InitProducerIDResponse{Version: req.Version, ErrorCode: c.code(errNoCoordinator), ProducerID: -1, ProducerEpoch: -1}, nil
	}
	id, err := c.client.NewProducerID(c.link.Context)
	return &kmsg.InitProducerIDResponse{Version: req.Version, ProducerID: id}, err
}
