package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// endTxn answers EndTxn once the markers and offsets are in the journal, so the
// next transaction never has to wait for this one.
//
//	v2 PRODUCER_FENCED · v3 flexible · v5 a new epoch for each transaction (KIP-890)
func (c *call) endTxn(req *kmsg.EndTxnRequest) (kmsg.Response, error) {
	grant, err := c.client.EndTransaction(c.link.Context, transactor(req.TransactionalID, req.ProducerID, req.ProducerEpoch), req.Commit, req.Version >= 5)
	return &kmsg.EndTxnResponse{
		Version: req.Version, ErrorCode: c.code(fencedSince(2, req.Version, grant.Err)), ProducerID: grant.Producer.ID, ProducerEpoch: grant.Producer.Epoch,
	}, err
}
