package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"varve/protocol/batch"
)

const noStop = math.MaxInt64

// errEnough ends a read that has reached --num.
var errEnough = errors.New("enough records")

// sink is where a reader's records go.
type sink interface {
	write(*kgo.FetchPartition, *kgo.Record) error
	flush() error
}

// cursor is a partition that is being read, up to stop.
type cursor struct {
	partition
	stop      int64
	fetchAt   int64 // used by the fetcher only, which runs ahead
	committed int64 // the group's offset, or -1

	// Guarded by reader.delivering.
	next    int64 // everything before it has left the sink, or is not wanted
	dropped bool
}

// reader hands the records of a span to a sink. One goroutine fetches while
// another decodes, a batch at a time, so two answers are the most that it holds.
type reader struct {
	*client
	*reading
	cmd    *cobra.Command
	topics []string
	missed int64 // offsets that were deleted ahead of the fetcher, which alone uses it

	assigned chan struct{} // wakes a fetcher that has no cursors
	mu       sync.Mutex    // guards cursors
	cursors  []*cursor

	delivering   sync.Mutex // guards the rest; taken before mu
	sink         sink
	progress     *Progress
	delivered    int64
	decompressor kgo.Decompressor
}

// newReader finds where the span lies in the topics now.
func (o *reading) newReader(cmd *cobra.Command, cl *client, topics []string) (r *reader, cursors []*cursor, err error) {
	r = &reader{client: cl, reading: o, cmd: cmd, topics: topics, assigned: make(chan struct{}, 1), decompressor: kgo.DefaultDecompressor()}
	names, err := cl.topicsNamed(cmd.Context(), topics, o.regex)
	if err != nil {
		return nil, nil, err
	}
	if len(names) == 0 && o.span.to.anchor != unset {
		return nil, nil, fmt.Errorf("no topic matches %s", strings.Join(topics, " or "))
	}
	cursors, err = r.plan(cmd.Context(), names)
	return r, cursors, err
}

// plan gives a cursor for each partition. A span that ends, ends no later than the partition does now.
func (r *reader) plan(ctx context.Context, topics []string) (cursors []*cursor, err error) {
	partitions, err := r.partitions(ctx, topics, r.numbers, r.committed)
	if err != nil {
		return nil, err
	}
	starts, err := r.locate(ctx, partitions, r.span.from)
	if err != nil {
		return nil, err
	}
	stops, err := r.locate(ctx, partitions, r.span.to)
	if err != nil {
		return nil, err
	}
	for i, p := range partitions {
		c := &cursor{partition: p, stop: noStop, committed: -1}
		if c.startAt(starts[i]); r.span.to.anchor != unset {
			c.stop = p.clamp(stops[i])
		}
		cursors = append(cursors, c)
	}
	return cursors, nil
}

// startAt takes an offset that the partition may not have reached yet.
func (c *cursor) startAt(offset int64) { c.next, c.fetchAt = max(offset, c.start), c.clamp(offset) }

func (r *reader) add(cursors []*cursor) {
	r.mu.Lock()
	r.cursors = append(r.cursors, cursors...)
	r.mu.Unlock()
	select {
	case r.assigned <- struct{}{}:
	default:
	}
}

func (r *reader) drop(unwanted func(*cursor) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cursors = slices.DeleteFunc(r.cursors, unwanted)
}

// showProgress counts offsets, if the read has an end that is known in them.
func (r *reader) showProgress(label string, cursors []*cursor) {
	if r.span.to.anchor == unset || r.limit > 0 {
		return
	}
	var total int64
	for _, c := range cursors {
		total += max(c.stop-c.next, 0)
	}
	r.progress = NewProgress(r.cmd.ErrOrStderr(), label, total, "records")
}

// run reads until the span or --num is through. A span that lost records meanwhile
// is still read to its end, and then fails.
func (r *reader) run(ctx context.Context, to sink) error {
	r.sink = to
	defer r.progress.Close()
	tasks, ctx := errgroup.WithContext(ctx)
	answers := make(chan []chunk)
	var fetchErr error
	tasks.Go(func() error {
		defer close(answers)
		if fetchErr = r.fetchAll(ctx, answers); fetchErr == nil && r.missed > 0 {
			fetchErr = fmt.Errorf("the range is incomplete: it lost %s while it was read", plural(r.missed, "offset"))
		}
		return nil
	})
	tasks.Go(func() error {
		for chunks := range answers {
			if err := r.deliver(chunks); err != nil {
				return err
			}
		}
		return fetchErr
	})
	if err := tasks.Wait(); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}

// deliver moves cursors only once their records have left the sink, so that a
// group never commits what was not printed.
func (r *reader) deliver(chunks []chunk) (err error) {
	r.delivering.Lock()
	defer r.delivering.Unlock()
	reached := make([]int64, len(chunks))
	for i, c := range chunks {
		if reached[i] = c.next; err == nil && !c.dropped {
			reached[i], err = r.decode(c)
		}
	}
	if errors.As(err, new(sinkError)) {
		return err
	}
	if err := r.sink.flush(); err != nil {
		return err
	}
	for i, c := range chunks {
		r.progress.Add(reached[i] - c.next)
		c.next = reached[i]
	}
	return err
}

// sinkError means that records which the sink took may be lost.
type sinkError struct{ error }

func (e sinkError) Unwrap() error { return e.error }

// decode writes a chunk's records, and gives the offset after the last that it dealt with.
func (r *reader) decode(c chunk) (next int64, err error) {
	opts := kgo.ProcessFetchPartitionOpts{Topic: c.topic, Partition: c.number, KeepControlRecords: true}
	if r.committed {
		opts.IsolationLevel = kgo.ReadCommitted()
	}
	one := *c.answer
	for rest, next := one.RecordBatches, c.next; ; {
		if len(rest) == 0 || next >= c.stop {
			return next, nil
		}
		var b batch.Batch
		if b, rest, err = batch.Next(rest); err != nil {
			return next, fmt.Errorf("%v at offset %d: %w", c.partitionID, next, err)
		}
		one.RecordBatches = b
		decoded, _ := kgo.ProcessFetchPartition(opts, &one, r.decompressor, nil)
		if decoded.Err != nil {
			return next, fmt.Errorf("%v at offset %d: %w", c.partitionID, b.BaseOffset(), decoded.Err)
		}
		for _, record := range decoded.Records {
			if b.Control() {
				one.AbortedTransactions = withoutEnded(one.AbortedTransactions, record)
			} else if next <= record.Offset && record.Offset < c.stop {
				after := record.Offset + 1 // a sink may take the record over
				if err := r.sink.write(&decoded, record); err != nil {
					return next, sinkError{err}
				}
				if r.delivered++; r.delivered == r.limit {
					return after, errEnough
				}
			}
		}
		next = max(next, min(b.BaseOffset()+int64(b.Span()), c.stop))
	}
}

type abort = kmsg.FetchResponseTopicPartitionAbortedTransaction

// withoutEnded forgets the aborted transaction that a marker ends, so that its
// producer's later batches are read.
func withoutEnded(aborts []abort, marker *kgo.Record) []abort {
	return slices.DeleteFunc(aborts, func(a abort) bool { return a.ProducerID == marker.ProducerID && a.FirstOffset <= marker.Offset })
}
