package broker

import (
	"context"
	"math/rand/v2"

	"varve/index"
)

// InitIdempotence gives an id to a producer that has no transactions.
func (c *Client) InitIdempotence(ctx context.Context) (Grant, error) {
	if mayBeLag(c.authorizeIdempotence()) {
		if err := c.journal.Barrier(ctx); err != nil {
			return Grant{}, err
		}
	}
	if refused := c.authorizeIdempotence(); refused != nil {
		return Grant{index.NoProducer, refused}, nil
	}
	id, err := c.newProducerID(ctx)
	return Grant{Producer: index.ProducerRef{ID: id}}, err
}

// newProducerID needs no entry in the journal, since an incarnation is never reused.
func (c *Client) newProducerID(ctx context.Context) (int64, error) {
	if c.journal.ReadOnly() {
		// Clients retry a refusal here, or hide its reason; that of a produce they
		// show. No incarnation is zero, so this is no other frontend's id.
		return int64(rand.Uint32()), nil
	}
	session, err := c.journal.Session(ctx)
	if err != nil {
		return -1, err
	}
	return int64(session.Incarnation)<<32 | int64(c.producers.Add(1)), nil
}

// ProducersResult is a partition's idempotent producers, or why there are none.
type ProducersResult struct {
	Producers []index.ProducerState
	Err       error
}

// Producers lists the producers whose sequences each partition remembers.
func (c *Client) Producers(ctx context.Context, refs []PartitionRef) ([]ProducersResult, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	results := make([]ProducersResult, len(refs))
	partitions := make([]index.Partition, len(refs))
	for i, ref := range refs {
		_, partitions[i], results[i].Err = c.findPartition(index.OpRead, ref)
	}
	found := c.index.Producers(partitions)
	for i, p := range partitions {
		results[i].Producers = found[p]
	}
	return results, nil
}
