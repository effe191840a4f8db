package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// activeRate is the records a second that each active partition gets.
const activeRate = 10

// tailIdle compares the frontend's CPU time, producing included, under a tailing
// consumer as idle partitions are added, and then as active ones are.
func tailIdle(s *session) error {
	if err := s.serve(s.bucket); err != nil {
		return err
	}
	many := s.partitions
	var alone float64
	for i, round := range []struct {
		active, all int32
		sessionless bool
		note        string
		target      target
	}{
		{active: 10, all: 10},
		{active: 10, all: many, target: atMost(1.5)},
		{active: 100, all: many, target: atMost(10)},
		{active: 10, all: many, sessionless: true, note: ", no session"},
	} {
		t := &tailer{topic: fmt.Sprint("tail-", i), partitions: round.all, sessionless: round.sessionless}
		s.partitions = round.all
		if err := s.createTopic(t.topic); err != nil {
			return err
		}
		s.partitions = round.active // those that producers use
		cpu, fetches, err := s.tailingCPU(t)
		if err != nil {
			return err
		}
		s.report(fmt.Sprintf("CPU, %d active of %d%s", round.active, round.all, round.note), cpu, "ms/s", noTarget)
		s.report("  fetches", fetches, "per s", noTarget)
		if i == 0 {
			alone = cpu
		} else {
			s.report("  CPU against 10 of 10", cpu/alone, "times", round.target)
		}
		if err := s.readBack(t.topic); err != nil {
			return err
		}
	}
	return nil
}

// tailingCPU gives the frontend's milliseconds of CPU and the fetches, both for
// each second after the tailer has settled in.
func (s *session) tailingCPU(t *tailer) (cpu, fetches float64, err error) {
	client, err := s.broker.Client()
	if err != nil {
		return 0, 0, err
	}
	defer client.Close()
	reading, stop := context.WithCancel(s.ctx)
	var reader errgroup.Group
	reader.Go(func() error {
		if err := t.run(reading, client); reading.Err() == nil {
			return fmt.Errorf("tail %s: %w", t.topic, err)
		}
		return nil
	})
	length := s.scaled(15 * time.Second)
	_, err = s.pace(t.topic, activeRate*int(s.partitions), func() error {
		errSettle := s.wait(2 * time.Second)()
		s.profile()
		t.fetches.Store(0)
		before, errBefore := s.broker.Usage()
		errWait := s.wait(length)()
		after, errAfter := s.broker.Usage()
		cpu, fetches = milliseconds(after.CPU-before.CPU)/length.Seconds(), float64(t.fetches.Load())/length.Seconds()
		return errors.Join(errSettle, errBefore, errWait, errAfter)
	})
	stop()
	return cpu, fetches, errors.Join(err, reader.Wait())
}

// tailer follows the ends of a topic's partitions with bare requests. A client
// library walks all its partitions for each fetch, so with many it would fetch
// less often, which would flatter the frontend.
type tailer struct {
	topic       string
	partitions  int32
	sessionless bool
	fetches     atomic.Int64
}

// run ends only with an error.
func (t *tailer) run(ctx context.Context, client *kgo.Client) error {
	topics, err := kadm.NewClient(client).ListTopics(ctx, t.topic)
	if err != nil {
		return err
	}
	all := make([]kmsg.FetchRequestTopicPartition, t.partitions)
	for i := range all {
		all[i].Default()
		all[i].Partition, all[i].PartitionMaxBytes = int32(i), 16*mib
	}
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.MaxWaitMillis = 1, 500
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.topic, TopicID: topics[t.topic].ID, Partitions: all}}
	for {
		if !t.sessionless {
			req.SessionEpoch++
		}
		resp, err := req.RequestWith(ctx, client.SeedBrokers()[0])
		if err != nil {
			return err
		}
		t.fetches.Add(1)
		err = kerr.ErrorForCode(resp.ErrorCode)
		var moved []kmsg.FetchRequestTopicPartition
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				if err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode)); len(p.RecordBatches) > 0 {
					all[p.Partition].FetchOffset = p.HighWatermark
					moved = append(moved, all[p.Partition])
				}
			}
		}
		if err != nil {
			return err
		}
		if !t.sessionless {
			req.SessionID, req.Topics[0].Partitions = resp.SessionID, moved
		}
	}
}
