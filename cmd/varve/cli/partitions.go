package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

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
	listEnds := cl.admin.ListEndOffsets
	if committed {
		listEnds = cl.admin.ListCommittedOffsets
	}
	starts, err := whole(cl.admin.ListStartOffsets(ctx, topics...))
	if err != nil {
		return nil, err
	}
	ends, err := whole(listEnds(ctx, topics...))
	for i, p := range found {
		found[i].start, found[i].end = starts[p.topic][p.number].Offset, ends[p.topic][p.number].Offset
	}
	return found, err
}

func noPartition(topic string, number int32, count int) error {
	return fmt.Errorf("topic %q has %s, so there is no partition %d", topic, plural(count, "partition"), number)
}

// whole fails a listing in which any partition failed.
func whole(listed kadm.ListedOffsets, err error) (kadm.ListedOffsets, error) {
	if err = cmp.Or(err, listed.Error()); err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}
	return listed, nil
}

// locate gives the offset that a position stands for in each partition. Only an
// offset that the user spelled out can lie outside the partition.
func (cl *client) locate(ctx context.Context, partitions []partition, at position) (offsets []int64, err error) {
	var timed kadm.ListedOffsets
	if at.anchor == atTime && len(partitions) > 0 {
		var topics []string
		for _, p := range partitions {
			topics = append(topics, p.topic)
		}
		if timed, err = whole(cl.admin.ListOffsetsAfterMilli(ctx, at.n, distinct(topics)...)); err != nil {
			return nil, err
		}
	}
	for _, p := range partitions {
		offset := at.n
		switch at.anchor {
		case fromStart:
			offset = p.clamp(p.start + at.n)
		case fromEnd:
			offset = p.clamp(p.end - at.n)
		case atTime:
			offset = p.clamp(timed[p.topic][p.number].Offset)
		}
		offsets = append(offsets, offset)
	}
	return offsets, nil
}

func (p partition) clamp(offset int64) int64 { return max(p.start, min(offset, p.end)) }
