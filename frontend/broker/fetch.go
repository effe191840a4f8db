package broker

import (
	"context"
	"time"

	"varve/index"
	"varve/protocol/buffer"
	"varve/tiering"
)

const (
	// maxFetchBytes bounds an answer, whatever the client allows. Its first
	// batch may be larger.
	maxFetchBytes = 16 << 20
	maxFetchWait  = time.Minute
	// coldPatience is how long a fetch with nothing to show waits for the
	// bucket, however soon the client wanted an answer: an empty one would only
	// make it ask again.
	coldPatience = 5 * time.Second
)

// FetchRequest asks for batches.
type FetchRequest struct {
	Partitions []FetchPartition
	// The answer waits until it has MinBytes, for at most MaxWait.
	MinBytes, MaxBytes int
	MaxWait            time.Duration
}

// FetchPartition asks for the batches from the one that holds an offset.
type FetchPartition struct {
	Partition PartitionRef
	Offset    int64
	MaxBytes  int
}

// Fetched is the answer for one partition.
type Fetched struct {
	Err error
	// The partition holds [LogStart, HighWatermark); both are -1 if it is unknown.
	LogStart, HighWatermark int64
	// Batches are whole and placed at their offsets.
	Batches []byte
}

// Release recycles the batches of an answer.
func Release(fetched []Fetched) {
	for i := range fetched {
		buffer.Put(fetched[i].Batches)
		fetched[i].Batches = nil
	}
}

// consumer is what a connection keeps from one fetch to the next.
type consumer struct {
	watcher *index.Watcher
	reader  *tiering.Consumer
	// turn is the partition to serve first, after one fetch ran out of room.
	turn index.Partition
}

func (c *consumer) close() { c.watcher.Close() }

// fetch is one request in progress.
type fetch struct {
	*Client
	FetchRequest
	results []Fetched
	places  []place
	slots   map[index.Partition]int
	bytes   int
	full    bool // a batch was left out for lack of room
	current bool // a barrier was taken for this request
}

// place is how far one partition of a fetch has got.
type place struct {
	partition index.Partition
	next      index.Offset
	loading   bool
}

// Fetch gives one answer for each partition, which the caller must Release.
// Ending ctx cuts the wait short, and is an error only during a barrier.
func (c *Client) Fetch(ctx context.Context, request FetchRequest) ([]Fetched, error) {
	f := &fetch{Client: c, FetchRequest: request}
	f.MaxBytes = min(f.MaxBytes, maxFetchBytes)
	if c.consumer == nil {
		// The client may have seen later offsets through another frontend.
		if err := c.journal.Barrier(ctx); err != nil {
			return nil, err
		}
		watcher := c.index.NewWatcher()
		c.consumer, f.current = &consumer{watcher: watcher, reader: c.tiers.NewConsumer(watcher)}, true
	}
	for {
		f.begin()
		f.await(ctx)
		if f.current || !f.hasError(mayBeLag) {
			return f.results, nil
		}
		Release(f.results)
		if err := c.journal.Barrier(ctx); err != nil {
			return nil, err
		}
		f.current = true
	}
}

// begin reads what is at hand, starting where the last fetch ran out of room so
// that no partition starves.
func (f *fetch) begin() {
	n := len(f.Partitions)
	f.results, f.places, f.slots = make([]Fetched, n), make([]place, n), make(map[index.Partition]int, n)
	f.bytes, f.full = 0, false
	f.consumer.watcher.Changed(nil)
	for i, wanted := range f.Partitions {
		_, partition, err := f.findPartition(wanted.Partition)
		f.results[i] = Fetched{Err: err, LogStart: -1, HighWatermark: -1}
		if err == nil {
			f.places[i], f.slots[partition] = place{partition: partition, next: index.Offset(wanted.Offset)}, i
		}
	}
	f.consumer.reader.Retain(func(p index.Partition) bool { _, wanted := f.slots[p]; return wanted })
	first := f.slots[f.consumer.turn]
	for i := range n {
		f.read((first + i) % n)
	}
	f.consumer.reader.Load()
}

// await reads on as partitions change, until the answer is due.
func (f *fetch) await(ctx context.Context) {
	if f.satisfied() {
		return
	}
	start := time.Now()
	deadline := time.NewTimer(min(f.MaxWait, maxFetchWait))
	defer deadline.Stop()
	var changed []index.Partition
	for !f.satisfied() {
		select {
		case <-ctx.Done():
			return
		case <-deadline.C:
			left := coldPatience - time.Since(start)
			if left <= 0 || !f.awaitsBucket() {
				return
			}
			f.MinBytes = 0
			deadline.Reset(left)
		case <-f.consumer.watcher.Wake():
			changed = f.consumer.watcher.Changed(changed[:0])
			for _, partition := range changed {
				if i, wanted := f.slots[partition]; wanted {
					f.read(i)
				}
			}
			f.consumer.reader.Load()
		}
	}
}

func (f *fetch) satisfied() bool {
	return f.bytes >= f.MinBytes && !f.awaitsBucket() || f.full || len(f.results) == 0 || f.hasError(func(error) bool { return true })
}

// awaitsBucket reports whether there is nothing to show yet, but will be.
func (f *fetch) awaitsBucket() bool {
	for i := 0; i < len(f.places) && f.bytes == 0; i++ {
		if f.places[i].loading {
			return true
		}
	}
	return false
}

func (f *fetch) hasError(match func(error) bool) bool {
	for i := range f.results {
		if err := f.results[i].Err; err != nil && match(err) {
			return true
		}
	}
	return false
}

// read adds to one partition's answer. As in Kafka, the first batch of a whole
// answer may pass the limits, so that a consumer is never stuck behind it.
func (f *fetch) read(i int) {
	result, at := &f.results[i], &f.places[i]
	if result.Err != nil {
		return
	}
	own, shared := f.Partitions[i].MaxBytes-len(result.Batches), f.MaxBytes-f.bytes
	if f.full {
		shared = 0 // or each partition would copy what room is left, in vain
	}
	got, err := f.consumer.reader.Read(result.Batches, at.partition, at.next, tiering.Limit{Bytes: min(own, shared), AtLeastOne: f.bytes == 0})
	f.bytes += len(got.Batches) - len(result.Batches)
	result.Batches, at.next, at.loading = got.Batches, got.Next, got.Loading
	result.LogStart, result.HighWatermark = int64(got.Bounds.Start), int64(got.Bounds.Next)
	if err != nil {
		f.bytes -= len(result.Batches)
		Release(f.results[i : i+1])
		*result = Fetched{Err: err, LogStart: -1, HighWatermark: -1}
		return
	}
	if got.Next < got.Bounds.Next && !got.Loading {
		if shared < own && !f.full {
			f.consumer.turn = at.partition
			if len(got.Batches) > 0 {
				f.consumer.turn = f.places[(i+1)%len(f.places)].partition
			}
		}
		// Waiting cannot add to a lone partition that has met its own limit.
		f.full = f.full || shared < own || len(f.places) == 1
	}
}
