package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"varve/frontend/budget"
	"varve/index"
	"varve/protocol/batch"
	"varve/storage/journal"
	"varve/tiering"
)

// Records is what a producer sent for one partition.
type Records struct {
	Partition PartitionRef
	// Batch is not copied. It must stay untouched until Produced.Wait returns.
	Batch []byte
	// Enlists lets a transactional batch add its partition to the transaction (KIP-890).
	Enlists bool
}

// Appended is the answer for one partition.
type Appended struct {
	Err    error
	Offset int64 // of the first record; -1 with an error
	// LogStart is -1 if the batch was refused before its sequence was looked at. With
	// that refusal it lets a producer tell deleted records from lost ones.
	LogStart int64
	// AppendTime is the records' timestamp if the broker set it, and otherwise zero.
	AppendTime int64
}

// Produced is a produce on its way to shared storage.
type Produced struct {
	broker   *Broker
	began    time.Time
	results  []Appended
	accepted []tiering.Append
	slots    []int // the result that each accepted batch is for
	err      error
}

// Produce checks batches and appends the good ones, in order after the client's
// earlier ones. It blocks only for back-pressure. Wait must be called.
func (c *Client) Produce(ctx context.Context, records []Records) *Produced {
	p := &Produced{broker: c.Broker, began: time.Now(), results: make([]Appended, len(records))}
	c.chargeProduce(records)
	if refused := c.checkWritable(); refused != nil {
		for i := range p.results {
			p.results[i] = Appended{Err: refused, Offset: -1, LogStart: -1}
		}
		return p
	}
	seen := c.arrival()
	if slices.ContainsFunc(records, func(r Records) bool {
		return c.inDoubt(index.OpWrite, r.Partition) || mayBeLag(c.authorizeTransactional(r.Batch))
	}) {
		p.err = c.journal.Barrier(ctx)
	}
	if p.err == nil && c.writer == nil {
		c.writer, p.err = c.tiers.Writer(ctx)
	}
	if p.err != nil {
		return p
	}
	p.accepted, p.slots = make([]tiering.Append, 0, len(records)), make([]int, 0, len(records))
	c.sender.Gone = ctx.Done()
	for i, r := range records {
		accepted, err := c.accept(r, seen)
		if errors.Is(err, batch.ErrGone) {
			p.accepted, p.err = nil, ctx.Err()
			return p
		}
		if p.results[i] = (Appended{Err: err, Offset: -1, LogStart: -1}); err == nil {
			p.accepted, p.slots = append(p.accepted, accepted), append(p.slots, i)
		}
	}
	c.account.End(budget.Lingering)
	if p.err = c.writer.Append(ctx, p.accepted); p.err != nil {
		p.accepted = nil
	}
	return p
}

func (c *Client) accept(r Records, seen journal.Position) (tiering.Append, error) {
	topic, partition, err := c.findPartition(index.OpWrite, r.Partition)
	if err = cmp.Or(c.authorizeTransactional(r.Batch), err); err != nil {
		return tiering.Append{}, err
	}
	b, err := admitBatch(r.Batch, topic.Policy, &c.sender)
	accepted := tiering.Append{Partition: partition, Batch: b}
	if err == nil && b.Transactional() {
		accepted.Mode, accepted.Seen = modeOf(r.Enlists), seen
	}
	return accepted, err
}

// authorizeTransactional judges a transactional batch by the id that its producer
// really holds: that is the transaction it would join, whatever the request says.
func (c *Client) authorizeTransactional(records []byte) error {
	if _, restricted := c.subject(); !restricted {
		return nil
	}
	if b, _, err := batch.Next(records); err == nil && b.Transactional() { // admitBatch refuses what is unreadable
		id := c.index.TransactionalIDOf(b.ProducerID())
		if id == "" {
			return index.ErrUnknownProducer // Left to apply, it could have become someone's.
		}
		return c.authorizeUnnamed(index.OpWrite, OfTransaction(string(id)))
	}
	return nil
}

// Wait gives one answer for each of the Records, once they are in shared storage
// or refused. It takes no context, because the batches' memory is in use until
// it returns; it ends when the frontend stops.
func (p *Produced) Wait() ([]Appended, error) {
	stored := 0
	for i := range p.accepted {
		placed, err := p.accepted[i].Wait()
		if err != nil {
			p.err = err
			continue
		}
		result := &p.results[p.slots[i]]
		if bounds, err := p.broker.index.Bounds(p.accepted[i].Partition); err == nil {
			result.LogStart = int64(bounds.Start)
		}
		if result.Err = placed.Refusal.Err(); result.Err == nil {
			result.Offset, stored = int64(placed.Offset), stored+len(p.accepted[i].Batch)
			result.AppendTime = p.broker.appendTime(&p.accepted[i], placed.Offset)
		}
	}
	if stored > 0 {
		p.broker.cfg.Pulse.Produced(stored, time.Since(p.began))
	}
	return p.results, p.err
}
