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
