package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"varve/index"
	"varve/protocol/batch"
)

// consuming is one Consume in progress.
type consuming struct {
	*Client
	ConsumeRequest
	*Consumed
	cursor     *cursor
	remainders []*remainder // one for each position
	current    bool         // a barrier has been taken
	spent      int          // of memory
	expanded   int          // the part of that for decompressing, which is one batch at a time
	starved    error        // from a wait for memory
}

// cost is what the answer takes, without the batches that it came from.
func (r *consuming) cost() int { return (len(r.Partitions)+r.count)*recordBytes + r.bytes*recordGrowth }

func (r *consuming) run(ctx context.Context) error {
	deadline := time.Now().Add(min(r.Wait, maxFetchWait))
	if err := r.afford(ctx, len(r.Partitions)*(recordBytes+entryBytes)); err != nil {
		return err
	}
	for fetched, moved := false, true; ; fetched = true {
		if err := r.locate(ctx); err != nil {
			return err
		}
		for i := range r.Partitions {
			if r.drain(ctx, &r.Partitions[i], r.remainders[i]); r.starved != nil {
				return r.starved
			}
		}
		if r.full() || fetched && (r.count > 0 || !moved || ctx.Err() != nil) {
			break
		}
		wait := time.Until(deadline)
		if r.count > 0 || slices.ContainsFunc(r.Partitions, func(p ConsumedPartition) bool { return p.Err != nil }) {
			wait = 0
		}
		var err error
		if moved, err = r.fetch(ctx, wait); err != nil {
			return err
		}
	}
	for i := range r.Partitions {
		if p := &r.Partitions[i]; len(p.Records) > 0 {
			p.Err = nil // The next call meets it.
		} else if r.count == 0 && p.Err == nil && r.remainders[i].owed(p.Next) {
			p.Err = ErrStillLoading
		}
	}
	return nil
}

func (r *consuming) full() bool { return r.count >= r.MaxRecords || r.bytes >= r.MaxBytes }

// locate brings each position within its partition's bounds, or fails it.
func (r *consuming) locate(ctx context.Context) error {
	for i := range r.Partitions {
		p := &r.Partitions[i]
		if p.Err != nil {
			continue
		}
		if p.Err = r.place(p, r.remainders[i]); mayBeLag(p.Err) && !r.current {
			if err := r.journal.Barrier(ctx); err != nil {
				return err
			}
			r.current, p.Err = true, r.place(p, r.remainders[i])
		}
	}
	return nil
}

// place also drops a remainder that deletion or a jump has made useless.
func (r *consuming) place(p *ConsumedPartition, kept *remainder) error {
	partition, bounds, err := r.findBounds(p.Partition)
	if err != nil {
		return err
	}
	p.LogStart, p.End = int64(bounds.Start), int64(bounds.Stable)
	switch {
	case p.Next < Earliest || p.Next > int64(bounds.Next):
		return index.ErrOffsetOutOfRange
	case p.Next == Latest:
		p.Next = p.End
	}
	p.Next = max(p.Next, p.LogStart)
	if kept.partition != partition || p.Next < kept.next {
		kept.drop()
	}
	kept.partition = partition
	return nil
}

// fetch refills the remainders, which are all used up, and reports whether
// looking again could give more.
func (r *consuming) fetch(ctx context.Context, wait time.Duration) (moved bool, err error) {
	size := max(r.MaxBytes-r.bytes, leastFetch)
	if r.MaxRecords == 1 {
		size = leastFetch
	}
	request := FetchRequest{MinBytes: 1, MaxBytes: size, MaxWait: wait, Committed: true}
	var slots []int
	for i, p := range r.Partitions {
		if p.Err == nil {
			request.Partitions, slots = append(request.Partitions, FetchPartition{Partition: p.Partition, Offset: p.Next, MaxBytes: size}), append(slots, i)
		}
	}
	r.memory.Resize(r.cost() + len(r.Partitions)*entryBytes)
	fetched, err := r.fetchInto(ctx, r.cursor.set, &r.memory, r.current, request)
	r.spent, r.expanded = r.memory.Bytes(), 0
	for i, f := range fetched {
		p, kept := &r.Partitions[slots[i]], r.remainders[slots[i]]
		kept.fill(f, p.Next)
		before := p.Next
		if errors.Is(f.Err, index.ErrOffsetOutOfRange) && r.place(p, kept) == nil && p.Next > before {
			moved = true // The start has just overtaken it.
			continue
		}
		p.Err, moved = f.Err, moved || len(f.Batches) > 0
	}
	return moved, err
}

// drain moves records from a remainder to the answer while there is room.
func (r *consuming) drain(ctx context.Context, p *ConsumedPartition, kept *remainder) {
	if p.Err != nil || r.full() {
		return
	}
	p.Records = slices.Grow(p.Records, min(kept.count(), r.MaxRecords-r.count))
	reserve := func(n int) error {
		more := max(n-r.expanded, 0)
		r.expanded += more
		return r.afford(ctx, more)
	}
	var record batch.Record
	for found := true; found && !r.full(); {
		if found, p.Err = kept.read(&record, reserve); found && record.Offset >= p.Next {
			if r.afford(ctx, recordBytes+recordGrowth*sizeOf(&record)) != nil {
				return
			}
			p.Records = append(p.Records, r.Consumed.keep(&record))
		}
		p.Next = max(p.Next, kept.next)
	}
}

func sizeOf(r *batch.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerCost + len(h.Key) + len(h.Value)
	}
	return size
}
