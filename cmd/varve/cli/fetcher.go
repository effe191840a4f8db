package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
	"varve/protocol/sleep"
)

const (
	minPartitionBytes = 1 << 20
	// fetchPatience is how long fetches may fail before the command does.
	fetchPatience = 30 * time.Second
	fetchBackoff  = 250 * time.Millisecond
	// discoveryInterval is how often a reader with no end looks for new partitions.
	discoveryInterval = 5 * time.Second
)

// chunk is a partition's part of a fetch's answer.
type chunk struct {
	*cursor
	answer *kmsg.FetchResponseTopicPartition
}

// fetchAll sends its own Fetch requests, because a polling client shows only
// records. It would wait for ever at a range that ends in a transaction's marker,
// in aborted records or in a gap left by compaction; batches show those too.
func (r *reader) fetchAll(ctx context.Context, answers chan<- []chunk) error {
	var failingSince time.Time
	discovered := time.Now()
	for turn := 0; ctx.Err() == nil; {
		due, finished := r.due()
		if finished {
			return nil
		}
		if len(due) == 0 {
			sleep.Unless(ctx, discoveryInterval, r.assigned)
		}
		chunks, err := r.fetch(ctx, turn, due)
		if len(chunks) > 0 {
			select {
			case answers <- chunks:
			case <-ctx.Done():
			}
		}
		if r.discovers() && err == nil && time.Since(discovered) >= discoveryInterval {
			discovered, err = time.Now(), r.discover(ctx)
		}
		switch {
		case err == nil || ctx.Err() != nil:
			failingSince = time.Time{}
			continue
		case isFinal(err):
			return err
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) > fetchPatience:
			return fmt.Errorf("gave up after %v: %w", fetchPatience, err)
		}
		turn++
		sleep.For(ctx, fetchBackoff)
	}
	return ctx.Err()
}

// finalError is a failure that no retry would mend.
type finalError struct{ error }

func isFinal(err error) bool { return errors.As(err, new(finalError)) }

// due gives the cursors for the next fetch, which take turns if there are too many.
func (r *reader) due() (due []*cursor, finished bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, c := range r.cursors {
		if len(due) == maxRequestPartitions {
			r.cursors = slices.Concat(r.cursors[i:], r.cursors[:i])
			break
		}
		if c.fetchAt < c.stop {
			due = append(due, c)
		}
	}
	return due, len(due) == 0 && len(r.cursors) > 0
}

type wirePartition struct {
	topic  [16]byte
	number int32
}

// fetch may give chunks beside an error, which is then about another partition.
func (r *reader) fetch(ctx context.Context, turn int, due []*cursor) (chunks []chunk, err error) {
	if len(due) == 0 {
		return nil, nil
	}
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, *r.fetchBytes, int32(r.fetchWait.Milliseconds())
	req.IsolationLevel = isolationLevel(r.committed)
	asked := make(map[wirePartition]*cursor, len(due))
	for i, c := range due {
		if i == 0 || due[i-1].topicID != c.topicID {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: c.topic, TopicID: c.topicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = c.number, c.fetchAt, max(req.MaxBytes/int32(len(due)), minPartitionBytes)
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions, asked[wirePartition{c.topicID, c.number}] = append(topic.Partitions, p), c
	}
	// Staying with one broker keeps the frontend's reading ahead for this connection.
	resp, err := req.RequestWith(ctx, r.broker(turn))
	if err != nil {
		return nil, fmt.Errorf("fetch: %w", err)
	}
	err = kerr.ErrorForCode(resp.ErrorCode)
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			c, answer := asked[wirePartition{t.TopicID, t.Partitions[i].Partition}], &t.Partitions[i]
			switch {
			case c == nil:
				return nil, finalError{errors.New("the broker answered for a partition that was not asked for; is it Varve?")}
			case answer.ErrorCode != 0:
				if !isFinal(err) {
					err = cmp.Or(r.recover(ctx, c, kerr.ErrorForCode(answer.ErrorCode)), err)
				}
			case len(answer.RecordBatches) > 0:
				c.passBatches(answer.RecordBatches)
				chunks = append(chunks, chunk{c, answer})
			}
		}
	}
	return chunks, err
}

func (c *cursor) passBatches(batches []byte) {
	for b, rest, err := batch.Next(batches); err == nil; b, rest, err = batch.Next(rest) {
		c.fetchAt = max(c.fetchAt, b.BaseOffset()+int64(b.Span()))
	}
}

// recover deals with a partition's error, and gives what is left of it.
func (r *reader) recover(ctx context.Context, c *cursor, failure error) error {
	deleted := errors.Is(failure, kerr.UnknownTopicID) || errors.Is(failure, kerr.UnknownTopicOrPartition)
	switch {
	case deleted && r.regex && r.span.to.anchor == unset:
		r.drop(func(other *cursor) bool { return other == c })
		return nil
	case deleted:
		return finalError{fmt.Errorf("topic %q was deleted", c.topic)}
	case errors.Is(failure, kerr.OffsetOutOfRange):
		now, err := r.partitions(ctx, []string{c.topic}, []int32{c.number}, r.committed)
		if err != nil {
			return err
		}
		if start := now[0].start; start > c.fetchAt {
			r.warnOfDeleted(c.partitionID, c.fetchAt, min(start, c.stop))
			r.missed += min(start, c.stop) - c.fetchAt
			c.fetchAt = start
			return nil
		}
	}
	failure = fmt.Errorf("fetch %v at offset %d: %w", c.partitionID, c.fetchAt, failure)
	if !kerr.IsRetriable(failure) {
		return finalError{failure}
	}
	return failure
}

func (r *reader) warnOfDeleted(p partitionID, base, next int64) {
	warn(r.cmd, "Offsets %d to %d of %v were deleted before they could be read.", base, next-1, p)
}

// discovers reports whether partitions that are made later are read too. A group finds its own.
func (r *reader) discovers() bool { return r.span.to.anchor == unset && r.group == "" }

// discover starts on new partitions, from their first record.
func (r *reader) discover(ctx context.Context) error {
	topics, err := r.topicsNamed(ctx, r.topics, r.regex)
	if err != nil || len(topics) == 0 {
		return err
	}
	details, err := r.admin.ListTopics(ctx, topics...)
	if err != nil {
		return err
	}
	known := map[partitionID]bool{}
	r.mu.Lock()
	for _, c := range r.cursors {
		known[c.partitionID] = true
	}
	r.mu.Unlock()
	var found []*cursor
	for _, t := range details.Sorted() {
		for number := range t.Partitions {
			p := partition{partitionID: partitionID{t.Topic, number}, topicID: t.ID}
			if !known[p.partitionID] && (len(r.numbers) == 0 || slices.Contains(r.numbers, number)) {
				found = append(found, &cursor{partition: p, stop: noStop})
			}
		}
	}
	r.add(found)
	return nil
}
