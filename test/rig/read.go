package rig

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ReadToEnd gives, by partition and offset, all that a consumer at an isolation
// level can read of a topic now. Markers and compaction leave gaps, so no count
// of records would tell a consumer where that ends.
func (e *Endpoint) ReadToEnd(ctx context.Context, topic string, level kgo.IsolationLevel) ([]*kgo.Record, error) {
	client, err := e.Client()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	listEnds, levelCode := admin.ListEndOffsets, int8(0)
	if level == kgo.ReadCommitted() {
		listEnds, levelCode = admin.ListCommittedOffsets, 1
	}
	topics, topicsErr := admin.ListTopics(ctx, topic)
	starts, startsErr := admin.ListStartOffsets(ctx, topic)
	ends, endsErr := listEnds(ctx, topic)
	if err := errors.Join(topicsErr, startsErr, endsErr, starts.Error(), ends.Error()); err != nil {
		return nil, fmt.Errorf("list the offsets of %s: %w", topic, err)
	}
	var records []*kgo.Record
	for partition := range int32(len(ends[topic])) {
		from := kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: partition, Offset: starts[topic][partition].Offset, IsolationLevel: level}
		for from.Offset < ends[topic][partition].Offset {
			read, next, err := fetchOnce(ctx, client, topics[topic].ID, levelCode, from)
			if err != nil {
				return nil, fmt.Errorf("read partition %d of %s at offset %d: %w", partition, topic, from.Offset, err)
			}
			records, from.Offset = append(records, read...), next
		}
	}
	return records, nil
}

func fetchOnce(ctx context.Context, client *kgo.Client, id [16]byte, level int8, from kgo.ProcessFetchPartitionOpts) ([]*kgo.Record, int64, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = from.Partition, from.Offset, 4<<20
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MinBytes, req.MaxWaitMillis = level, 1, 500
	req.Topics = []kmsg.FetchRequestTopic{{Topic: from.Topic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, 0, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, 0, fmt.Errorf("the answer, with code %d, is not about one partition", resp.ErrorCode)
	}
	fetched, next := kgo.ProcessFetchPartition(from, &resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return fetched.Records, next, fetched.Err
}
