package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/protocol/batch"
)

// fetch answers Fetch. Sessions are declined by answering with session id 0.
// With no transactions, both isolation levels read to the high watermark.
//
//	v4 v2 batches · v5 log start · v7 sessions · v9 leader epoch · v10 zstd ·
//	v12 flexible · v13 topic ids · v14-v18 fields for replicas only
func (c *call) fetch() error {
	req := c.request.(*kmsg.FetchRequest)
	resp := &kmsg.FetchResponse{Version: req.Version}
	if req.SessionEpoch > 0 {
		resp.ErrorCode = c.code(errFetchSession)
		return c.respond(resp)
	}
	results, err := c.client.Fetch(c.link.Reading, translateFetch(req))
	if err != nil {
		return err
	}
	defer broker.Release(results)

	resp.Topics = make([]kmsg.FetchResponseTopic, len(req.Topics))
	answers := make([]kmsg.FetchResponseTopicPartition, len(results))
	records := make([][]byte, len(results))
	n := 0
	for i, t := range req.Topics {
		resp.Topics[i] = kmsg.FetchResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: answers[n : n+len(t.Partitions)]}
		for _, p := range t.Partitions {
			result, a := results[n], &answers[n]
			switch {
			case p.CurrentLeaderEpoch > batch.LeaderEpoch:
				result.Err = errLeaderEpoch
			case req.Version < 10 && hasZstd(result.Batches):
				result.Err = errZstd
			}
			if result.Err != nil {
				result = broker.Fetched{Err: result.Err, LogStart: -1, HighWatermark: -1}
			}
			a.Default()
			a.Partition, a.ErrorCode = p.Partition, c.code(byID(result.Err, t.TopicID))
			a.HighWatermark, a.LastStableOffset, a.LogStartOffset = result.HighWatermark, result.HighWatermark, result.LogStart
			records[n] = result.Batches
			n++
		}
	}
	c.counts.answered(c.received)
	c.out.AppendFetch(c.header.CorrelationID, resp, func(i int) [][]byte { return records[i : i+1] })
	return c.flush()
}

func translateFetch(req *kmsg.FetchRequest) broker.FetchRequest {
	f := broker.FetchRequest{
		MinBytes: int(req.MinBytes), MaxBytes: int(req.MaxBytes),
		MaxWait: time.Duration(req.MaxWaitMillis) * time.Millisecond,
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			f.Partitions = append(f.Partitions, broker.FetchPartition{
				Partition: partitionRef(t.Topic, t.TopicID, p.Partition), Offset: p.FetchOffset, MaxBytes: int(p.PartitionMaxBytes),
			})
		}
	}
	return f
}
