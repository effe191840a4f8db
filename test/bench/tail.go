package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// activeRate is the records a second that each active partition gets. It is low
// enough for a client of 10,000 partitions to fetch each record on its own.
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
		note        string
		target      target
		options     []kgo.Opt
	}{
		{active: 10, all: 10},
		{active: 10, all: many, target: atMost(1.5)},
		{active: 100, all: many, target: atMost(10)},
		{active: 10, all: many, note: ", no session", options: []kgo.Opt{kgo.DisableFetchSessions()}},
	} {
		topic := fmt.Sprint("tail-", i)
		s.partitions = round.all
		if err := s.createTopic(topic); err != nil {
			return err
		}
		s.partitions = round.active // those that producers use
		cpu, fetches, err := s.tailingCPU(topic, round.options)
		if err != nil {
			return err
		}
		s.report(fmt.Sprintf("CPU, %d active of %d%s", round.active, round.all, round.note), cpu, "ms/s", noTarget)
		// A client that falls behind fetches less often, which flatters the frontend.
		s.report("  fetches with records", fetches, "per s", noTarget)
		if i == 0 {
			alone = cpu
		} else {
			s.report("  against 10 of 10", cpu/alone, "times", round.target)
		}
		if err := s.readBack(topic); err != nil {
			return err
		}
	}
	return nil
}

// tailingCPU gives the frontend's milliseconds of CPU and the fetches, both for
// each second after a consumer of the whole topic has settled in.
func (s *session) tailingCPU(topic string, options []kgo.Opt) (cpu, fetches float64, err error) {
	client, err := s.broker.Client(append(options, kgo.ConsumeTopics(topic))...)
	if err != nil {
		return 0, 0, err
	}
	defer client.Close()
	reading, stop := context.WithCancel(s.ctx)
	defer stop()
	started := make(chan struct{})
	start := sync.OnceFunc(func() { close(started) })
	var polls atomic.Int64
	var reader errgroup.Group
	reader.Go(func() error {
		defer start()
		for {
			err := client.PollFetches(reading).Err()
			if reading.Err() != nil {
				return nil
			}
			if err != nil {
				return fmt.Errorf("tail %s: %w", topic, err)
			}
			polls.Add(1)
			start()
		}
	})

	length := s.scaled(15 * time.Second)
	_, err = s.pace(topic, activeRate*int(s.partitions), func() error {
		<-started
		if err := s.wait(time.Second)(); err != nil {
			return err
		}
		s.profile()
		polls.Store(0)
		before, errBefore := s.broker.Usage()
		errWait := s.wait(length)()
		after, errAfter := s.broker.Usage()
		cpu, fetches = milliseconds(after.CPU-before.CPU)/length.Seconds(), float64(polls.Load())/length.Seconds()
		return errors.Join(errBefore, errWait, errAfter)
	})
	stop()
	return cpu, fetches, errors.Join(err, reader.Wait())
}
