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
	"varve/protocol/buffer"
)

const (
	// MaxConsumeRecords is the most records in one answer.
	MaxConsumeRecords = 100_000
	// DefaultConsumeBytes is the size of an answer unless the caller says.
	DefaultConsumeBytes = 1 << 20
	// leastFetch is read ahead for a caller who takes a few records at a time.
	leastFetch = 64 << 10
	// headerCost is what a header counts for beyond its bytes, so that empty ones are not free.
	headerCost = 40
	// recordCost is the same for a record under a quota, and about what a batch spends on one.
	recordCost = 8
)

var (
	// ErrStillLoading means that there are records, but the bucket has not given them yet.
	ErrStillLoading = errors.New("the records are still on their way from the bucket; try again")
	// ErrRepeatedPartition means that one request names a partition twice.
	ErrRepeatedPartition = errors.New("the partition is named twice")
)

// Position is an offset in a partition, or Earliest or Latest.
type Position struct {
	Partition PartitionRef
	Offset    int64
}

// ConsumeRequest asks for the committed records at or after some positions. One
// before the partition's start reads from there; one past its end is out of range.
type ConsumeRequest struct {
	From []Position
	// MaxRecords and MaxBytes bound the whole answer, which ends with the record
	// that reaches either. Zero means MaxConsumeRecords and DefaultConsumeBytes.
	MaxRecords, MaxBytes int
	// Wait is how long to wait for a first record: at most a minute.
	Wait time.Duration
}

// Consumed answers a ConsumeRequest.
type Consumed struct {
	Partitions []ConsumedPartition // one for each position, in order
	chunks     [][]byte            // pooled; they hold the records' bytes
	memory     budget.Hold         // for them, and for their encoding
	count      int
	bytes      int
}

// ConsumedPartition is the answer for one position.
type ConsumedPartition struct {
	Partition PartitionRef
	Err       error // never beside records
	Records   []batch.Record
	// Next is where to go on. It passes markers and aborted records, so it can
	// move even with no records.
	Next int64
	// The committed records lie in [LogStart, End).
	LogStart, End int64
}

// Release recycles the records' bytes. Call it once they are sent.
func (c *Consumed) Release() {
	c.memory.Release()
	for _, chunk := range c.chunks {
		buffer.Put(chunk)
	}
	*c = Consumed{}
}

// Consume reads committed records: no markers, and nothing of a transaction that
// is open or aborted. Calls may overlap. What one has fetched and not given is
// kept for a call that goes on from there. Ending ctx cuts the wait short, and
// is an error only during a barrier or a wait for the quota.
func (c *Client) Consume(ctx context.Context, request ConsumeRequest) (*Consumed, error) {
	answer := &Consumed{Partitions: make([]ConsumedPartition, len(request.From)), memory: c.account.Answer()}
	if len(request.From) == 0 {
		return answer, nil
	}
	var err error
	request.MaxBytes = min(cmp.Or(max(request.MaxBytes, 0), DefaultConsumeBytes), MaxFetchBytes)
	if request.MaxBytes, err = c.awaitFetch(ctx, QuotaPatience, request.MaxBytes); err != nil {
		return nil, err
	}
	taken, home, isNew := c.takeCursor(request)
	defer home.put(taken, c)
	current := isNew || slices.ContainsFunc(request.From, func(p Position) bool { return p.Offset == Latest })
	if current {
		if err := c.journal.Barrier(ctx); err != nil {
			return nil, err
		}
		c.cursors.used.Store(true)
	}
	request.MaxRecords = min(cmp.Or(max(request.MaxRecords, 0), MaxConsumeRecords), MaxConsumeRecords)
	r := consuming{Client: c, ConsumeRequest: request, Consumed: answer, current: current, cursor: taken}
	r.remainders = r.cursor.aim(request.From)
	for i, from := range request.From {
		if answer.Partitions[i] = (ConsumedPartition{Partition: from.Partition, Next: from.Offset}); r.remainders[i] == nil {
			answer.Partitions[i].Err = ErrRepeatedPartition
		}
	}
	if err := r.run(ctx); err != nil {
		answer.Release()
		return nil, err
	}
	answer.memory.Resize(r.cost())
	c.settle(index.Fetching, answer.bytes+answer.count*recordCost, nil)
	c.cfg.Pulse.Fetched(answer.bytes + answer.count*recordCost)
	return answer, nil
}

// Acknowledge commits, for a group with no members, the offset after one that
// the partition has given out.
func (c *Client) Acknowledge(ctx context.Context, group string, at Position) *Committing {
	check := func() error {
		_, bounds, err := c.findBounds(at.Partition)
		if err == nil && (at.Offset < 0 || at.Offset >= int64(bounds.Next)) {
			return index.ErrOffsetOutOfRange
		}
		return err
	}
	if mayBeLag(check()) {
		if err := c.journal.Barrier(ctx); err != nil {
			return &Committing{err: err}
		}
	}
	if err := check(); err != nil {
		return &Committing{results: []error{err}}
	}
	return c.CommitOffsets(ctx, Committer{Group: group, Epoch: -1}, []GroupOffset{{Partition: at.Partition, Offset: at.Offset + 1, LeaderEpoch: -1}})
}

// findBounds is for a client that may read the partition.
func (c *Client) findBounds(ref PartitionRef) (index.Partition, index.Bounds, error) {
	_, partition, err := c.findPartition(index.OpRead, ref)
	if err != nil {
		return partition, index.Bounds{}, err
	}
	bounds, err := c.index.Bounds(partition)
	return partition, bounds, err
}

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

// keep copies a record into the answer's memory.
func (c *Consumed) keep(r *batch.Record) batch.Record {
	kept := batch.Record{Offset: r.Offset, Timestamp: r.Timestamp, Key: c.copyOf(r.Key), Value: c.copyOf(r.Value)}
	if len(r.Headers) > 0 {
		kept.Headers = make([]batch.Header, len(r.Headers))
	}
	for i, h := range r.Headers {
		kept.Headers[i] = batch.Header{Key: h.Key, Value: c.copyOf(h.Value)}
		c.bytes += len(h.Key) + headerCost
	}
	c.count++
	return kept
}

func (c *Consumed) copyOf(b []byte) []byte {
	if b == nil {
		return nil
	}
	last := len(c.chunks) - 1
	if last < 0 || cap(c.chunks[last])-len(c.chunks[last]) < len(b) {
		c.chunks, last = append(c.chunks, buffer.Get(max(len(b), min(c.bytes, 256<<10)))[:0]), last+1
	}
	start := len(c.chunks[last])
	c.chunks[last], c.bytes = append(c.chunks[last], b...), c.bytes+len(b)
	return slices.Clip(c.chunks[last][start:])
}
