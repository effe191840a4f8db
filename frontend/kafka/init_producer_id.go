package kafka

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

// initProducerID answers InitProducerId. As in Kafka, a producer that is only
// idempotent gets a new id at epoch 0, whatever id it had.
//
//	v2 flexible · v3 the client's present id and epoch · v4 PRODUCER_FENCED
func (c *call) initProducerID(req *kmsg.InitProducerIDRequest) (_ kmsg.Response, err error) {
	had := index.ProducerRef{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	var grant broker.Grant
	switch {
	case (had.ID == -1) != (had.Epoch == -1):
		grant = broker.Grant{Producer: index.NoProducer, Err: errRequest}
	case req.TransactionalID == nil:
		grant, err = c.client.InitIdempotence(c.link.Context)
	default:
		timeout := time.Duration(req.TransactionTimeoutMillis) * time.Millisecond
		grant, err = c.client.InitTransactions(c.link.Context, broker.Transactor{ID: *req.TransactionalID, Producer: had}, timeout)
	}
	if errors.Is(grant.Err, broker.ErrReadOnly) {
		grant.Err = errNoTransactions // librdkafka would retry a policy violation here
	}
	return &kmsg.InitProducerIDResponse{
		Version: req.Version, ErrorCode: c.code(fencedSince(4, req.Version, grant.Err)), ProducerID: grant.Producer.ID, ProducerEpoch: grant.Producer.Epoch,
	}, err
}
