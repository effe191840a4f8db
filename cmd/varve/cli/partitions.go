package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxRequestPartitions keeps a request well within a frontend's limit on its size.
const maxRequestPartitions = 30_000

// partitionID names a partition.
type partitionID struct {
	topic  string
	number int32
}

func (p partitionID) String() string { return fmt.Sprintf("partition %d of %s", p.number, p.topic) }

func (p partitionID) compare(other partitionID) int {
	return cmp.Or(cmp.Compare(p.topic, other.topic), cmp.Compare(p.number, other.number))
}

func sortedIDs[V any](m map[partitionID]V) []partitionID {
	return slices.SortedFunc(maps.Keys(m), partitionID.compare)
}

func topicsOf[V any](m map[partitionID]V) (topics []string) {
	for _, p := range sortedIDs(m) {
		topics = append(topics, p.topic)
	}
	return slices.Compact(topics)
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// partition is the offsets [start, end) that a partition held when it was looked up.
type partition struct {
	partitionID
	topicID    [16]byte
	start, end int64
}

// topicError says what is wrong with a topic, if anything is.
func topicError(topic string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID):
		return fmt.Errorf("topic %q does not exist", topic)
	case errors.Is(err, kerr.InvalidTopicException):
		return fmt.Errorf("%q is no topic's name: use 1 to 249 letters, digits, '.', '_' and '-'", topic)
	}
	return fmt.Errorf("topic %q: %w", topic, err)
}

// wholeNames compiles expressions that must match all of a name.
func wholeNames(expressions []string) (patterns []*regexp.Regexp, err error) {
	for _, expression := range expressions {
		if _, err := regexp.Compile(expression); err != nil {
			return nil, err
		}
		pattern, err := regexp.Compile("^(?:" + expression + ")$")
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// matching keeps the names that match one of some expressions.
func matching(names, expressions []string) ([]string, error) {
	patterns, err := wholeNames(expressions)
	return slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(name) })
	}), err
}

// topicsNamed gives the topics that arguments stand for, in order and each once.
func (cl *client) topicsNamed(ctx context.Context, args []string, regex bool) ([]string, error) {
	if !regex {
		return distinct(args), nil
	}
	topics, err := cl.admin.ListTopics(ctx)
	if err != nil {
		return nil, err
	}
	return matching(topics.Names(), args)
}

// partitions looks up the partitions of some topics, in order: all, or those with
// the given numbers. If committed, each ends where its first undecided transaction begins.
func (cl *client) partitions(ctx context.Context, topics []string, numbers []int32, committed bool) (found []partition, err error) {
	if len(topics) == 0 {
		return nil, nil // kadm would take it for all
	}
	details, err := cl.admin.ListTopics(ctx, topics...)
	if err != nil {
		return nil, err
	}
	for _, t := range details.Sorted() {
		if t.Err != nil {
			return nil, topicError(t.Topic, t.Err)
		}
		wanted := slices.Clone(numbers)
		if len(wanted) == 0 {
			wanted = t.Partitions.Numbers()
		}
		slices.Sort(wanted)
		for _, number := range slices.Compact(wanted) {
			if _, exists := t.Partitions[number]; !exists {
				return nil, noPartition(t.Topic, number, len(t.Partitions))
			}
			found = append(found, partition{partitionID: partitionID{t.Topic, number}, topicID: t.ID})
		}
	}
	bounds, err := cl.listOffsets(ctx, found, committed, earliest, latest)
	for i, b := range bounds {
		found[i].start, found[i].end = b[0], b[1]
	}
	return found, err
}

func noPartition(topic string, number int32, count int) error {
	return fmt.Errorf("topic %q has %s, so there is no partition %d", topic, plural(count, "partition"), number)
}

// The times that stand for a partition's bounds.
const (
	latest   = -1
	earliest = -2
)

// listOffsets gives each partition's offset at each time, or -1 where no record is
// that late. Every request costs the frontend a barrier, so it asks for all the
// times in one, which kadm cannot.
func (cl *client) listOffsets(ctx context.Context, partitions []partition, committed bool, times ...int64) ([][]int64, error) {
	var offsets []int64
	for some := range slices.Chunk(partitions, maxRequestPartitions/len(times)) {
		req := kmsg.NewPtrListOffsetsRequest()
		req.IsolationLevel = isolationLevel(committed)
		for i, p := range some {
			if i == 0 || some[i-1].topic != p.topic {
				req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.topic})
			}
			topic := &req.Topics[len(req.Topics)-1]
			for _, at := range times {
				topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.number, CurrentLeaderEpoch: -1, Timestamp: at})
			}
		}
		resp, err := cl.broker(0).RetriableRequest(ctx, req)
		if err != nil {
			return nil, fmt.Errorf("list offsets: %w", err)
		}
		for _, t := range resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, topicError(t.Topic, err)
				}
				offsets = append(offsets, p.Offset)
			}
		}
	}
	if len(offsets) != len(partitions)*len(times) {
		return nil, errors.New("the broker did not list every offset that was asked for; is it Varve?")
	}
	return slices.Collect(slices.Chunk(offsets, len(times))), nil
}

func isolationLevel(committed bool) int8 {
	if committed {
		return 1
	}
	return 0
}

// locate gives the offset that a position stands for in each partition. Only an
// offset that the user spelled out can lie outside the partition.
func (cl *client) locate(ctx context.Context, partitions []partition, at position) (offsets []int64, err error) {
	var timed [][]int64
	if at.anchor == atTime {
		if timed, err = cl.listOffsets(ctx, partitions, false, at.n); err != nil {
			return nil, err
		}
	}
	for i, p := range partitions {
		offset := at.n
		switch at.anchor {
		case fromStart:
			offset = p.clamp(p.start + at.n)
		case fromEnd:
			offset = p.clamp(p.end - at.n)
		case atTime:
			if offset = p.end; timed[i][0] >= 0 {
				offset = p.clamp(timed[i][0])
			}
		}
		offsets = append(offsets, offset)
	}
	return offsets, nil
}

func (p partition) clamp(offset int64) int64 { return max(p.start, min(offset, p.end)) }
