package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
)

const readCommitted = 1 // an isolation level

// fetch answers Fetch.
//
//	v4 v2 batches · v5 log start · v7 sessions · v9 leader epoch · v10 zstd ·
//	v12 flexible · v13 topic ids · v14-v18 fields for replicas only
func (c *call) fetch() error {
	req := c.request.(*kmsg.FetchRequest)
	resp := &kmsg.FetchResponse{Version: req.Version}
	incremental, err := c.fetches.enter(req, c.client.CanResumeFetch())
	if err != nil {
		resp.ErrorCode = c.code(err)
		return c.respond(resp)
	}
	results, err := c.client.Fetch(c.link.Reading, translateFetch(req, incremental))
	if err != nil {
		return err
	}
	defer c.client.Sent()
	defer broker.Release(results)

	resp.SessionID, resp.ThrottleMillis = c.fetches.id, c.throttleMillis(index.Fetching)
	answers := make([]kmsg.FetchResponseTopicPartition, len(results))
	records := make([][]byte, len(results))
	first := 0
	for i, result := range results {
		answers[i], records[i] = c.fetchedPartition(result)
		if topic := result.Partition.Topic; i+1 == len(results) || results[i+1].Partition.Topic != topic {
			resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: topic.Name, TopicID: topic.UUID, Partitions: answers[first : i+1]})
			first = i + 1
		}
	}
	c.counts.answered(c.received)
	c.out.AppendFetch(c.header.CorrelationID, resp, func(i int) [][]byte { return records[i : i+1] })
	return c.flush()
}

func (c *call) fetchedPartition(result broker.Fetched) (a kmsg.FetchResponseTopicPartition, records []byte) {
	ref := result.Partition
	if c.header.Version < 10 && hasZstd(result.Batches) {
		result = broker.Fetched{Err: errZstd, LogStart: -1, HighWatermark: -1, Stable: -1}
	}
	a.Default()
	a.Partition, a.ErrorCode = ref.Number, c.code(byID(result.Err, ref.Topic.UUID))
	a.HighWatermark, a.LastStableOffset, a.LogStartOffset = result.HighWatermark, result.Stable, result.LogStart
	for _, abort := range result.Aborts {
		a.AbortedTransactions = append(a.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: abort.ProducerID, FirstOffset: int64(abort.First)})
	}
	return a, result.Batches
}

func translateFetch(req *kmsg.FetchRequest, incremental bool) broker.FetchRequest {
	f := broker.FetchRequest{
		Incremental: incremental, MinBytes: int(req.MinBytes), MaxBytes: int(req.MaxBytes),
		MaxWait: time.Duration(req.MaxWaitMillis) * time.Millisecond, Committed: req.IsolationLevel == readCommitted,
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			wanted := broker.FetchPartition{
				Partition: partitionRef(t.Topic, t.TopicID, p.Partition), Offset: p.FetchOffset, MaxBytes: int(p.PartitionMaxBytes),
			}
			if p.CurrentLeaderEpoch > batch.LeaderEpoch {
				wanted.Refusal = errLeaderEpoch
			}
			f.Partitions = append(f.Partitions, wanted)
		}
	}
	for _, t := range req.ForgottenTopics {
		for _, number := range t.Partitions {
			f.Forget = append(f.Forget, partitionRef(t.Topic, t.TopicID, number))
		}
	}
	return f
}
