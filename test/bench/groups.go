package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"varve/test/rig"
	"varve/test/slowstore"
)

const (
	groupMembers     = 200
	committingGroups = 1000
)

func (b *bench) count(full int) int { return max(2, int(float64(full)*min(b.scale, 1))) }

func settleClassic(s *session) error  { return s.compareSettling() }
func settleConsumer(s *session) error { return s.compareSettling(kgo.ServerSideBalancer()) }

// compareSettling times new groups on a cluster on MinIO, and then on Kafka.
func (s *session) compareSettling(opts ...kgo.Opt) error {
	members := s.count(groupMembers)
	s.partitions = s.partitions / groupMembers * int32(members)
	c, err := s.startCluster(rig.ClusterConfig{Bucket: s.bucket})
	if err != nil {
		return err
	}
	ours, err := s.medianSettling(&c.Endpoint, members, opts)
	if err != nil {
		return err
	}
	for _, m := range c.Members {
		m.Kill()
	}

	// These are Kafka's defaults, which the rig otherwise trades for a quick start.
	reference, err := s.startKafka("group.initial.rebalance.delay.ms=3000", "offsets.topic.num.partitions=50")
	if err != nil {
		return err
	}
	kafka := &rig.Endpoint{KafkaAddr: reference.Addr}
	if err := kafka.CreateTopic(s.ctx, mainTopic, s.partitions); err != nil {
		return err
	}
	theirs, err := s.medianSettling(kafka, members, opts)
	if err != nil {
		return fmt.Errorf("on Kafka: %w", err)
	}
	s.report(fmt.Sprintf("%d members on %d partitions, p50", members, s.partitions), ours, "ms", noTarget)
	s.report("  on Kafka", theirs, "ms", noTarget)
	s.report("  against Kafka", ours/theirs, "times", atMost(1))
	return nil
}

// medianSettling leaves out a first round, in which Kafka makes its offsets topic and warms its JVM.
func (s *session) medianSettling(e *rig.Endpoint, members int, opts []kgo.Opt) (float64, error) {
	times := make([]time.Duration, 1+s.rounds())
	for i := range times {
		var err error
		if times[i], err = s.timeSettling(e, fmt.Sprint("settling-", i), members, opts); err != nil {
			return 0, err
		}
	}
	return percentile(times[1:], 50), nil
}

// timeSettling starts all members at once, and gives the time until they hold equal shares.
func (s *session) timeSettling(e *rig.Endpoint, group string, members int, opts []kgo.Opt) (time.Duration, error) {
	held := &shares{byMember: make(map[*kgo.Client]int), members: members, fair: int(s.partitions) / members, even: make(chan time.Time, 1)}
	opts = append([]kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(mainTopic),
		kgo.OnPartitionsAssigned(held.change(+1)), kgo.OnPartitionsRevoked(held.change(-1)), kgo.OnPartitionsLost(held.change(-1)),
	}, opts...)
	var clients []*kgo.Client
	defer func() {
		var leaving sync.WaitGroup
		for _, client := range clients {
			leaving.Go(client.Close)
		}
		leaving.Wait()
	}()
	began := time.Now()
	for range members {
		client, err := e.Client(opts...)
		if err != nil {
			return 0, err
		}
		clients = append(clients, client)
	}
	select {
	case at := <-held.even:
		return at.Sub(began), nil
	case <-s.ctx.Done():
		return 0, fmt.Errorf("group %s did not settle: %w", group, s.ctx.Err())
	}
}

// shares follows how many partitions each member of a group holds.
type shares struct {
	members, fair int
	even          chan time.Time // when every member first held its fair share

	mu       sync.Mutex // guards byMember
	byMember map[*kgo.Client]int
}

func (s *shares) change(sign int) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, member *kgo.Client, partitions map[string][]int32) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.byMember[member] += sign * len(partitions[mainTopic])
		content := 0
		for _, held := range s.byMember {
			if held == s.fair {
				content++
			}
		}
		if content == s.members && len(s.even) == 0 {
			s.even <- time.Now()
		}
	}
}

// commitsOnBusyCluster counts PUTs under a steady trickle, without commits and
// then with them. Each window lasts two merge intervals, so both hold as many merges.
func commitsOnBusyCluster(s *session) error {
	c, err := s.startCluster(rig.ClusterConfig{Bucket: s.simulatedS3()})
	if err != nil {
		return err
	}
	topic, err := s.topicID()
	if err != nil {
		return err
	}
	groups := make([]*kgo.Client, s.count(committingGroups))
	for i := range groups {
		if groups[i], err = c.Client(); err != nil {
			return err
		}
		defer groups[i].Close()
	}

	window := max(s.scaled(time.Minute), 2*time.Second).Truncate(time.Second)
	var without, with, commits float64
	putsPerSecond := func(work func() error) (float64, error) {
		s.proxy.Reset()
		began := time.Now()
		err := work()
		return float64(s.proxy.Counts().Total(slowstore.Put).Requests) / time.Since(began).Seconds(), err
	}
	_, err = s.pace(mainTopic, trickle, func() (err error) {
		if without, err = putsPerSecond(s.wait(window)); err != nil {
			return err
		}
		with, err = putsPerSecond(func() (err error) {
			commits, err = s.commitEachSecond(groups, topic, window)
			return err
		})
		return err
	})
	if err != nil {
		return err
	}
	s.report("PUTs under 1,000 records/s", without, "per s", noTarget)
	s.report(fmt.Sprintf("  with %d groups committing", len(groups)), with, "per s", noTarget)
	// The store's random delays move the ratio of two equal loads by about 0.02.
	s.report("  against without", with/without, "times", atMost(1.05))
	s.report("commits acknowledged", commits, "per s", atLeast(float64(len(groups)*95/100)))
	return s.readBack(mainTopic)
}

// commitEachSecond spreads the groups evenly over the second, and gives the rate achieved.
func (s *session) commitEachSecond(groups []*kgo.Client, topic [16]byte, window time.Duration) (float64, error) {
	var committing errgroup.Group
	var acknowledged atomic.Int64
	began := time.Now()
	for i, client := range groups {
		committing.Go(func() error {
			for due := time.Duration(i) * time.Second / time.Duration(len(groups)); due < window; due += time.Second {
				time.Sleep(time.Until(began.Add(due)))
				if err := s.commit(client, fmt.Sprint("committing-", i), topic, int32(i)%s.partitions, int64(due/time.Second)); err != nil {
					return err
				}
				acknowledged.Add(1)
			}
			return nil
		})
	}
	err := committing.Wait()
	return float64(acknowledged.Load()) / time.Since(began).Seconds(), err
}

// commit goes straight to the seed, so that each group costs the balancer one connection.
func (s *session) commit(client *kgo.Client, group string, topic [16]byte, partition int32, offset int64) error {
	p := kmsg.NewOffsetCommitRequestTopicPartition()
	p.Partition, p.Offset = partition, offset
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = group
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: mainTopic, TopicID: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{p}}}
	resp, err := req.RequestWith(s.ctx, client.SeedBrokers()[0])
	if err == nil {
		err = kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("commit for group %s: %w", group, err)
	}
	return nil
}
