package service

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"varve/frontend/broker"
	"varve/protocol/api"
	"varve/protocol/batch"
)

const (
	defaultConsumeRecords = 1000
	maxConsumeBytes       = 8 << 20
)

func (c *call) publish(req *api.PublishRequest) finish {
	records, err := newRecords(req.GetRecords())
	if err != nil {
		return refuse(err)
	}
	if err := c.client.AwaitProduce(c.wait, 0, 0); err != nil {
		return refuse(Unavailable(err))
	}
	topic := req.GetTopic() // so that the request's memory is free while the answer waits
	publishing := c.client.Publish(c.ctx, topic, records)
	return func(a *api.Answer) error {
		placed, err := publishing.Wait()
		if err != nil {
			return UnknownOutcome(err)
		}
		first := slices.IndexFunc(placed, func(p broker.Placed) bool { return p.Err != nil })
		if first < 0 || slices.ContainsFunc(placed, func(p broker.Placed) bool { return p.Err == nil }) {
			a.Response = &api.Answer_Publish{Publish: &api.PublishResponse{Receipts: receipts(placed)}}
		}
		switch {
		case first < 0:
			return nil
		case a.Response == nil:
			return inTopic(topic, placed[first].Err)
		}
		return inTopic(topic, fmt.Errorf("only some records were stored; the first to be refused has index %d: %w", first, placed[first].Err))
	}
}

func newRecords(sent []*api.NewRecord) ([]broker.NewRecord, error) {
	if len(sent) == 0 {
		return nil, fmt.Errorf("%w: there are no records to publish", ErrInvalid)
	}
	if err := checkCount("records", len(sent)); err != nil {
		return nil, err
	}
	records := make([]broker.NewRecord, len(sent))
	for i, r := range sent {
		if r.GetPartition() < 0 || r.GetTimestampMs() < 0 {
			return nil, fmt.Errorf("%w: the record with index %d has a negative partition or timestamp; leave them out instead", ErrInvalid, i)
		}
		if err := checkCount("headers", len(r.GetHeaders())); err != nil {
			return nil, err
		}
		record := &records[i]
		*record = broker.NewRecord{Partition: broker.AnyPartition, Timestamp: r.GetTimestampMs(), Key: r.GetKey(), Value: r.GetValue()}
		if r.Partition != nil {
			record.Partition = r.GetPartition()
		}
		for _, h := range r.GetHeaders() {
			record.Headers = append(record.Headers, batch.Header{Key: h.GetKey(), Value: h.GetValue()})
		}
	}
	return records, nil
}

func receipts(placed []broker.Placed) []*api.Receipt {
	all, each := make([]api.Receipt, len(placed)), make([]*api.Receipt, len(placed))
	for i := range placed {
		p, r := &placed[i], &all[i]
		if r.Status, each[i] = StatusOf(p.Err), r; p.Partition >= 0 {
			r.Partition = &p.Partition
		}
		if p.Err == nil {
			r.Offset = &p.Offset
		}
	}
	return each
}

func (c *call) consume(req *api.ConsumeRequest, a *api.Answer) error {
	from, err := c.positions(req)
	if err != nil {
		return err
	}
	consumed, err := c.client.Consume(c.wait, broker.ConsumeRequest{
		From:       from,
		MaxRecords: int(min(cmp.Or(req.GetMaxRecords(), defaultConsumeRecords), api.MaxItems)),
		MaxBytes:   int(min(req.GetMaxBytes(), maxConsumeBytes)),
		Wait:       time.Duration(req.GetWaitMs()) * time.Millisecond,
	})
	if err != nil {
		return Unavailable(err)
	}
	c.release = consumed.Release
	resp := &api.ConsumeResponse{Next: make([]*api.Position, len(from))}
	for i := range consumed.Partitions {
		p := &consumed.Partitions[i]
		if p.Err != nil {
			return InPartition(p.Partition, p.Err)
		}
		resp.Next[i] = position(p.Partition.Number, p.Next)
		resp.Records = appendRecords(resp.Records, resp.Next[i].Partition, p.Records)
	}
	a.Response = &api.Answer_Consume{Consume: resp}
	return nil
}

func (c *call) positions(req *api.ConsumeRequest) (from []broker.Position, err error) {
	if len(req.GetPositions()) == 0 {
		t, err := c.topic(req.GetTopic())
		if err != nil {
			return nil, err
		}
		for number := range t.Partitions {
			from = append(from, broker.Position{Partition: partitionOf(t.Name, number), Offset: broker.Earliest})
		}
		return from, nil
	}
	if err := checkPositions(req.GetPositions(), api.Start); err != nil {
		return nil, err
	}
	for _, p := range req.GetPositions() {
		from = append(from, broker.Position{Partition: partitionOf(req.GetTopic(), p.GetPartition()), Offset: p.GetOffset()})
	}
	return from, nil
}

// appendRecords points into the records that it is given, and copies no bytes.
func appendRecords(to []*api.Record, partition *int32, records []batch.Record) []*api.Record {
	all := make([]api.Record, len(records))
	to = slices.Grow(to, len(records))
	for i := range records {
		r, out := &records[i], &all[i]
		out.Partition, out.Offset, out.TimestampMs, out.Key, out.Value = partition, &r.Offset, &r.Timestamp, r.Key, r.Value
		for _, h := range r.Headers {
			out.Headers = append(out.Headers, &api.Header{Key: text(h.Key), Value: h.Value})
		}
		to = append(to, out)
	}
	return to
}

func (c *call) deleteRecords(req *api.DeleteRecordsRequest, a *api.Answer) error {
	if len(req.GetBefore()) == 0 {
		return fmt.Errorf("%w: before names no partition", ErrInvalid)
	}
	if err := checkPositions(req.GetBefore(), api.End); err != nil {
		return err
	}
	cuts := make([]broker.Cut, len(req.GetBefore()))
	for i, p := range req.GetBefore() {
		cuts[i] = broker.Cut{Partition: partitionOf(req.GetTopic(), p.GetPartition()), Offset: p.GetOffset()}
	}
	starts, err := c.client.DeleteRecords(c.ctx, cuts)
	if err != nil {
		return UnknownOutcome(err)
	}
	resp := new(api.DeleteRecordsResponse)
	for i, start := range starts {
		if start.Err != nil {
			return InPartition(cuts[i].Partition, start.Err)
		}
		resp.Starts = append(resp.Starts, position(cuts[i].Partition.Number, start.Offset))
	}
	a.Response = &api.Answer_DeleteRecords{DeleteRecords: resp}
	return nil
}
