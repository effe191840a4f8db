package broker

import (
	"context"
	"time"

	"varve/frontend/budget"
	"varve/index"
	"varve/protocol/buffer"
)

const (
	// MaxFetchBytes bounds an answer, whatever the client allows. Its first
	// batch may be larger.
	MaxFetchBytes = 16 << 20
	maxFetchWait  = time.Minute
	// coldPatience is how long a fetch with nothing to show waits for the
	// bucket, however soon the client wanted an answer: an empty one would only
	// make it ask again.
	coldPatience = 5 * time.Second
)

// FetchRequest asks for batches.
type FetchRequest struct {
	Partitions []FetchPartition
	// An Incremental fetch also reads the partitions of the client's last fetch,
	// from the same offsets, except those that it is told to Forget.
	Incremental bool
	Forget      []PartitionRef
	// The answer waits until it has MinBytes, for at most MaxWait.
	MinBytes, MaxBytes int
	MaxWait            time.Duration
	// Committed reads no further than the stable offset, and reports aborts.
	Committed bool

	withheld bool // the client is over its quota, and gets only the bounds
}

// FetchPartition asks for the batches from the one that holds an offset.
type FetchPartition struct {
	Partition PartitionRef
	Offset    int64
	MaxBytes  int
	// Refusal, if the listener sets it, is the answer until the partition is named again.
	Refusal error
}

// Fetched is the answer for one partition.
type Fetched struct {
	Partition PartitionRef
	Err       error
	// The partition holds [LogStart, HighWatermark); both are -1 if it is unknown.
	LogStart, HighWatermark int64
	Stable                  int64         // where the first undecided transaction begins, or else HighWatermark
	Aborts                  []index.Abort // whose batches a reader of committed records must pass over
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

// Sent ends the charge for the answer to the last Fetch.
func (c *Client) Sent() { c.answer.Release() }

// CanResumeFetch reports whether the client's next fetch may be Incremental.
func (c *Client) CanResumeFetch() bool { return c.fetching != nil && c.fetching.resumable }

// Fetch gives answers, which the caller must Release. A full fetch has one for
// each distinct partition, in the order asked. An incremental one has them only
// for partitions with batches, an error or new bounds, and takes no time over
// the rest. Ending ctx cuts the wait short, and is an error only during a barrier.
func (c *Client) Fetch(ctx context.Context, request FetchRequest) ([]Fetched, error) {
	current := c.fetching == nil
	if current {
		// The client may have seen later offsets through another frontend.
		if err := c.journal.Barrier(ctx); err != nil {
			return nil, err
		}
		c.fetching = c.newFetchSet()
	}
	defer c.keepSession()
	var overQuota error
	if request.MaxBytes, overQuota = c.awaitFetch(ctx, fetchPatience, request.MaxBytes); overQuota != nil {
		request.MinBytes, request.withheld = 0, true
	}
	fetched, err := c.fetchInto(ctx, c.fetching, &c.answer, current, request)
	c.chargeFetch(fetched)
	return fetched, err
}

// fetchInto is Fetch for a given set, which adds the batches to memory. If current is set, a barrier was just taken.
func (c *Client) fetchInto(ctx context.Context, set *fetchSet, memory *budget.Hold, current bool, request FetchRequest) ([]Fetched, error) {
	request.MaxBytes = min(request.MaxBytes, MaxFetchBytes)
	var answered []*entry
	if request.Incremental {
		set.amend(request.Partitions, request.Forget)
	} else {
		answered = set.replace(request.Partitions)
	}
	for {
		f := fetch{Client: c, FetchRequest: request, set: set, memory: memory, before: memory.Bytes()}
		f.begin(ctx)
		f.await(ctx)
		if current || !f.mayBeLag {
			break
		}
		set.discard()
		memory.Resize(f.before)
		if err := c.journal.Barrier(ctx); err != nil {
			return nil, err
		}
		current = true
	}
	if request.Incremental {
		answered = set.news()
	}
	results := make([]Fetched, len(answered))
	for i, e := range answered {
		results[i] = e.answer
	}
	set.settle()
	return results, nil
}
