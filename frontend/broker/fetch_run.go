package broker

import (
	"cmp"
	"context"
	"time"

	"varve/frontend/budget"
	"varve/index"
	"varve/protocol/buffer"
	"varve/tiering"
)

// fetch is one attempt at an answer. It keeps totals, so that waking for one
// partition never means looking at the others.
type fetch struct {
	*Client
	FetchRequest
	set *fetchSet

	memory           *budget.Hold
	before, capacity int // what it held already, and what the batches' slices take
	granted, ceiling int // in this round of reads: the memory added, and how far bytes may go

	bytes    int
	first    *entry // the one that was served first
	loading  int    // entries that wait for the bucket
	full     bool   // a batch was left out for lack of room
	failed   bool   // some answer is an error
	mayBeLag bool   // and could be due to a local index that is behind
}

// begin reads what is at hand.
func (f *fetch) begin(ctx context.Context) {
	f.set.eachChanged(f.set.enqueue)
	for _, e := range f.set.queue {
		f.start(ctx, e)
	}
	f.load()
}

// await reads on as partitions change, until the answer is due.
func (f *fetch) await(ctx context.Context) {
	if f.satisfied() {
		return
	}
	start := time.Now()
	deadline := time.NewTimer(min(f.MaxWait, maxFetchWait))
	defer deadline.Stop()
	var review <-chan time.Time // for a wait that holds memory, or may come to
	if borrows, _ := f.account.Borrowing(); borrows || f.MinBytes > 1 {
		review = time.Tick(budget.Patience)
	}
	for !f.satisfied() {
		select {
		case <-ctx.Done():
			return
		case <-review:
			if _, wanted := f.account.Borrowing(); wanted {
				return
			}
		case <-deadline.C:
			left := coldPatience - time.Since(start)
			if left <= 0 || !f.awaitsBucket() {
				return
			}
			f.MinBytes = 0
			deadline.Reset(left)
		case <-f.set.watcher.Wake():
			f.set.eachChanged(func(e *entry) { f.resume(ctx, e) })
			f.load()
		}
	}
}

func (f *fetch) satisfied() bool {
	return f.bytes >= f.MinBytes && !f.awaitsBucket() || f.full || f.failed || len(f.set.byRef) == 0
}

// awaitsBucket reports whether there is nothing to show yet, but will be.
func (f *fetch) awaitsBucket() bool { return f.bytes == 0 && f.loading > 0 }

// start begins an entry's answer. It looks the topic up anew, since one that was
// missing or deleted may have been made since.
func (f *fetch) start(ctx context.Context, e *entry) {
	e.answer, e.next, e.loading = Fetched{Partition: e.Partition}, index.Offset(e.Offset), false
	topic, partition, err := f.findPartition(index.OpRead, e.Partition)
	if err == nil {
		err = e.Refusal
	}
	if err != nil {
		f.fail(e, err)
		return
	}
	e.topic = topic.Name
	f.set.bind(e, partition)
	f.read(ctx, e)
}

func (f *fetch) resume(ctx context.Context, e *entry) {
	if !e.queued {
		f.set.enqueue(e)
		f.start(ctx, e)
	} else if e.answer.Err == nil {
		f.read(ctx, e)
	}
}

// read adds to an entry's answer. As in Kafka, the first batch of a whole answer
// may pass the limits, so that a consumer is never stuck behind it.
func (f *fetch) read(ctx context.Context, e *entry) {
	answer := &e.answer
	if len(answer.Aborts) > 0 {
		return // a compaction since could have removed the markers that end them
	}
	shared, granted := f.room(ctx, e)
	own := e.MaxBytes - len(answer.Batches)
	if f.full {
		shared = 0 // or each partition would copy what room is left, in vain
	}
	got, err := f.set.consumer.Read(answer.Batches, e.partition, e.next, tiering.Limit{Bytes: min(own, shared), AtLeastOne: f.bytes == 0 && granted && !f.withheld, Committed: f.Committed})
	f.bytes += len(got.Batches) - len(answer.Batches)
	f.capacity += cap(got.Batches) - cap(answer.Batches)
	answer.Batches, answer.LogStart, answer.HighWatermark = got.Batches, int64(got.Bounds.Start), int64(got.Bounds.Next)
	answer.Stable, answer.Aborts = int64(got.Bounds.Stable), got.Aborts
	// Judging after the read keeps back whatever was written since a revocation.
	if err = cmp.Or(f.authorizeTopic(index.OpRead, e.Partition.Topic, e.topic), err); err != nil {
		f.fail(e, err)
		return
	}
	if f.first == nil && f.bytes > 0 {
		f.first = e
	}
	e.next = got.Next
	f.setLoading(e, got.Loading)
	if e.end = got.Bounds.Next; f.Committed {
		e.end = got.Bounds.Stable
	}
	more := got.Next < e.end
	e.owed = more && e != f.first && (len(got.Batches) == 0 || shared < own)
	if more && !got.Loading {
		// Waiting cannot add to a lone partition that has met its own limit.
		f.full = f.full || shared < own || len(f.set.byRef) == 1
	}
}

func (f *fetch) fail(e *entry, err error) {
	f.bytes -= len(e.answer.Batches)
	f.capacity -= cap(e.answer.Batches)
	buffer.Put(e.answer.Batches)
	e.answer, e.owed = Fetched{Partition: e.Partition, Err: err, LogStart: -1, HighWatermark: -1, Stable: -1}, false
	f.setLoading(e, false)
	f.failed, f.mayBeLag = true, f.mayBeLag || mayBeLag(err)
}

func (f *fetch) setLoading(e *entry, loading bool) {
	if loading && !e.loading {
		f.loading++
	} else if !loading && e.loading {
		f.loading--
	}
	e.loading = loading
}
