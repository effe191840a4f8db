package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/test/slowstore"
)

// archive leaves 1 GiB merged in the bucket, and a broker with an empty disk on
// simulated S3. It gives the number of records.
func (s *session) archive() (int, error) {
	records, err := s.fill(1)
	if err != nil {
		return 0, err
	}
	return records, s.serve(s.simulatedS3())
}

func replay(s *session) error {
	records, err := s.archive()
	if err != nil {
		return err
	}
	s.profile()
	s.proxy.Reset()
	began := time.Now()
	if err := s.readBack(mainTopic); err != nil {
		return err
	}
	s.report("1 GiB from an empty disk, simulated S3", megabytesPerSecond(records*recordSize, time.Since(began)), "MB/s", atLeast(320))
	gets := s.proxy.Counts().Total(slowstore.Get)
	s.report("GETs", float64(gets.Requests)/gibibytes(records), "per GiB", noTarget)
	s.report("bytes fetched for each byte read", float64(gets.Bytes)/float64(records*recordSize), "times", noTarget)
	return s.reportPeakMemory(atMost(512))
}

// liveDuringReplay takes several rounds, each from an empty disk, because one
// replay spans too few PUTs to show a 99th percentile.
func liveDuringReplay(s *session) error {
	const liveTopic, rounds = "live", 4
	if _, err := s.archive(); err != nil {
		return err
	}
	if err := s.createTopic(liveTopic); err != nil {
		return err
	}
	var alone, beside []time.Duration
	for range rounds {
		if err := s.serve(s.simulatedS3()); err != nil {
			return err
		}
		quiet, err := s.pace(liveTopic, trickle, s.wait(s.scaled(4*time.Second)))
		if err != nil {
			return err
		}
		s.profile()
		busy, err := s.pace(liveTopic, trickle, func() error { return s.readBack(mainTopic) })
		if err != nil {
			return err
		}
		alone, beside = append(alone, quiet...), append(beside, busy...)
	}
	s.report("acknowledgement alone, p99", percentile(alone, 99), "ms", noTarget)
	s.report("acknowledgement during a replay, p99", percentile(beside, 99), "ms", noTarget)
	s.report("  rise", 100*(percentile(beside, 99)/percentile(alone, 99)-1), "%", atMost(25))
	return s.readBack(liveTopic)
}

// seek times the first record at offsets that nothing has read, both for a
// client that is connected and for a new one, which must first look the topic up.
func seek(s *session) error {
	const seeks = 5
	records, err := s.archive()
	if err != nil {
		return err
	}
	client, err := s.broker.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	id, err := s.topicID()
	if err != nil {
		return err
	}

	// Each seek lands well before the last, where no read-ahead has been.
	stride := int64(records / (2*seeks + 2))
	offset := int64(records) - stride
	if err := s.fetchAt(client, id, offset); err != nil {
		return err
	}
	timed := func(read func(int64) error) (time.Duration, error) {
		offset -= stride
		began := time.Now()
		err := read(offset)
		return time.Since(began), err
	}
	connected, fresh := make([]time.Duration, seeks), make([]time.Duration, seeks)
	for i := range seeks {
		if connected[i], err = timed(func(at int64) error { return s.fetchAt(client, id, at) }); err != nil {
			return err
		}
		if fresh[i], err = timed(s.consumeAt); err != nil {
			return err
		}
	}
	get := milliseconds(slowstore.S3.Read.P50)
	s.report("first record, on an open connection, p50", percentile(connected, 50)/get, "GETs", atMost(4))
	s.report("first record, for a new client, p50", percentile(fresh, 50)/get, "GETs", noTarget)
	return nil
}

func (s *session) fetchAt(client *kgo.Client, id [16]byte, offset int64) error {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = offset, mib
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.MaxWaitMillis = 1, 5000
	req.Topics = []kmsg.FetchRequestTopic{{Topic: mainTopic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	resp, err := req.RequestWith(s.ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return errors.Join(errors.New("the fetch did not answer for its partition"), kerr.ErrorForCode(resp.ErrorCode))
	}
	got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset, Topic: mainTopic},
		&resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return errors.Join(got.Err, expectFirst(got.Records, offset))
}

func (s *session) consumeAt(offset int64) error {
	client, err := s.broker.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{
		mainTopic: {0: kgo.NewOffset().At(offset)},
	}))
	if err != nil {
		return err
	}
	defer client.Close()
	fetches := client.PollFetches(s.ctx)
	return errors.Join(fetches.Err(), expectFirst(fetches.Records(), offset))
}

func expectFirst(records []*kgo.Record, offset int64) error {
	if len(records) == 0 || records[0].Offset != offset {
		return fmt.Errorf("a seek to offset %d gave %d records that do not start there", offset, len(records))
	}
	return nil
}
