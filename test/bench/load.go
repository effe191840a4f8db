package main

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/cmd/varve/workload"
)

const (
	mainTopic  = "bench"
	recordSize = 1 << 10
	producers  = 4
)

// tally is what a topic has acknowledged, through any of the session's brokers.
type tally struct {
	records atomic.Int64
	digest  atomic.Uint64
}

func (t *tally) counters() workload.Tally {
	return workload.Tally{Records: &t.records, Digest: &t.digest}
}

func (t *tally) add(r *kgo.Record) { t.counters().Add(r) }

// load gives a topic as it is reached through the session's present broker.
func (s *session) load(topic string) *workload.Topic {
	return &workload.Topic{Name: topic, Partitions: s.partitions, Payloads: s.payloads, Sent: s.sent[topic].counters(), Connect: s.broker.Client}
}

// flood gives the time that the main topic takes for so many records.
func (s *session) flood(records int) (time.Duration, error) {
	wrote, err := s.load(mainTopic).Flood(s.ctx, workload.Flood{Records: records, Producers: producers})
	return wrote.Took, err
}

// pace gives the times to acknowledgement at a fixed rate, while work runs.
func (s *session) pace(topic string, perSecond int, work func() error) ([]time.Duration, error) {
	return s.load(topic).Pace(s.ctx, perSecond, work)
}

// wait returns work that only takes time.
func (s *session) wait(d time.Duration) func() error {
	return func() error { return workload.Sleep(s.ctx, d) }
}

// readBack reads a topic with one default consumer, and fails unless it finds
// exactly what was acknowledged, at the offsets that were acknowledged.
func (s *session) readBack(topic string) error {
	return s.checkRead(topic, func(count int64, each func(*kgo.Record) error) error {
		return s.broker.Consume(s.ctx, topic, count, each)
	})
}

// checkRead is readBack for any way of reading so many records.
func (s *session) checkRead(topic string, consume func(count int64, each func(*kgo.Record) error) error) error {
	cursor := s.load(topic).Start()
	if err := consume(cursor.Behind(), cursor.Pass); err != nil {
		return err
	}
	return cursor.Verify()
}
