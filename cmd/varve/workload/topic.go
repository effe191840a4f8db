// Package workload puts seeded load on a topic of any Kafka-compatible broker,
// times it, and checks that what is read back is what was acknowledged.
package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// patience is how long a workload may go without an acknowledgement or a record.
const patience = time.Minute

// Topic is an existing topic that nothing else writes to.
type Topic struct {
	Name       string
	Partitions int32
	Payloads   Payloads
	Sent       Tally
	// Connect makes a client, which the workload closes.
	Connect func(opts ...kgo.Opt) (*kgo.Client, error)
}

// Tally adds acknowledged records to two counters, in a way that ignores their
// order, but not which payload lies at which offset of which partition.
type Tally struct {
	Records *atomic.Int64
	Digest  *atomic.Uint64
	// Unplaced ignores partitions and offsets too, for a writer that does not learn them.
	Unplaced bool
}

// NewTally gives a tally with counters of its own.
func NewTally() Tally { return Tally{Records: new(atomic.Int64), Digest: new(atomic.Uint64)} }

// Add counts a record whose value is a payload.
func (t Tally) Add(r *kgo.Record) {
	t.Records.Add(1)
	t.Digest.Add(t.weigh(r))
}

func (t Tally) weigh(r *kgo.Record) uint64 {
	weight := uint64(numberOf(r.Value)+1) * 0x9e3779b97f4a7c15
	weight ^= weight >> 29
	if t.Unplaced {
		return weight
	}
	return weight * (uint64(r.Partition)<<40 + uint64(r.Offset) + 1)
}

// watch gives a context that ends once a count has stood still for too long.
// Clients retry for ever, so a dead broker or a lost record would otherwise hang.
func watch(ctx context.Context, count *atomic.Int64, what string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for last, moved := count.Load(), time.Now(); ctx.Err() == nil; {
			_ = Sleep(ctx, time.Second) // the loop sees the end
			if now := count.Load(); now != last {
				last, moved = now, time.Now()
			} else if time.Since(moved) > patience {
				cancel(fmt.Errorf("no %s for %v", what, patience))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Sleep waits, unless the context ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Percentile sorts times, which must not be empty, and picks one. 100 is the longest.
func Percentile(times []time.Duration, percent int) time.Duration {
	slices.Sort(times)
	return times[min(len(times)*percent/100, len(times)-1)]
}

// AwaitLeaders waits until every partition answers. Kafka reports a topic as
// created before it has made the logs.
func (t *Topic) AwaitLeaders(ctx context.Context) error {
	client, err := t.Connect(kgo.MetadataMinAge(100 * time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	for {
		ends, err := kadm.NewClient(client).ListEndOffsets(ctx, t.Name)
		if err = cmp.Or(err, ends.Error()); err == nil && len(ends[t.Name]) == int(t.Partitions) {
			return nil
		}
		if errors.Is(err, kerr.TopicAuthorizationFailed) {
			return fmt.Errorf("describe topic %s: %w", t.Name, err)
		}
		if late := Sleep(ctx, 100*time.Millisecond); late != nil {
			return fmt.Errorf("not every partition of %s answers: %w", t.Name, errors.Join(late, err))
		}
	}
}
