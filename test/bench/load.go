package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	mainTopic    = "bench"
	recordSize   = 1 << 10
	payloadCount = 16381 // a prime, so that every partition gets every payload
	producers    = 4
)

// payloads is incompressible values, made ahead and back to back. Each begins
// with its own number, so a reader can find what it should be.
type payloads []byte

func newPayloads() payloads {
	p := make(payloads, payloadCount*recordSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	for i := range payloadCount {
		binary.BigEndian.PutUint32(p.at(i), uint32(i))
	}
	return p
}

func (p payloads) at(i int) []byte { return p[i%payloadCount*recordSize:][:recordSize] }

// tally sums up a set of records in a way that ignores their order, but not
// which payload lies at which offset of which partition.
type tally struct {
	records atomic.Int64
	digest  atomic.Uint64
}

func (t *tally) add(r *kgo.Record) {
	t.records.Add(1)
	t.digest.Add(binary.BigEndian.Uint64(r.Value[4:]) * (uint64(r.Partition)<<40 + uint64(r.Offset) + 1))
}

// producer sends payloads round-robin, with acks=all and idempotence.
type producer struct {
	*session
	client *kgo.Client
	sent   *tally
	failed atomic.Pointer[error]
}

func (s *session) openProducer(topic string, opts ...kgo.Opt) (*producer, error) {
	client, err := s.broker.Client(append(opts,
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedRecords(32*mib/recordSize),
	)...)
	if err != nil {
		return nil, err
	}
	return &producer{session: s, client: client, sent: s.sent[topic]}, nil
}

// newProducer returns once one record is acknowledged, so that what follows
// pays for no connection or producer id.
func (s *session) newProducer(topic string, opts ...kgo.Opt) (*producer, error) {
	p, err := s.openProducer(topic, opts...)
	if err != nil {
		return nil, err
	}
	p.send(new(kgo.Record), 0, p.note)
	if err := p.flush(); err != nil {
		p.client.Close()
		return nil, err
	}
	return p, nil
}

func (p *producer) send(r *kgo.Record, i int, done func(*kgo.Record, error)) {
	*r = kgo.Record{Partition: int32(i) % p.partitions, Value: p.payloads.at(i)}
	p.client.Produce(p.ctx, r, done)
}

func (p *producer) note(r *kgo.Record, err error) {
	if err != nil {
		failure := fmt.Errorf("produce: %w", err)
		p.failed.CompareAndSwap(nil, &failure)
		return
	}
	p.sent.add(r)
}

func (p *producer) flush() error {
	err := p.client.Flush(p.ctx)
	if failure := p.failed.Load(); failure != nil {
		return *failure
	}
	return err
}

// flood sends records to the main topic as fast as they are taken, and gives
// the time from the first send to the last acknowledgement.
func (s *session) flood(records int) (time.Duration, error) {
	team := make([]*producer, producers)
	for i := range team {
		var err error
		if team[i], err = s.newProducer(mainTopic); err != nil {
			return 0, err
		}
		defer team[i].client.Close()
	}
	spare := sync.Pool{New: func() any { return new(kgo.Record) }}
	var running errgroup.Group
	began := time.Now()
	for n, p := range team {
		running.Go(func() error {
			done := func(r *kgo.Record, err error) {
				p.note(r, err)
				spare.Put(r)
			}
			for i := n * records / producers; i < (n+1)*records/producers; i++ {
				p.send(spare.Get().(*kgo.Record), i, done)
			}
			return p.flush()
		})
	}
	err := running.Wait()
	return time.Since(began), err
}

// pace sends on a fixed schedule while work runs. It gives each record's time
// from when it was due, not when it was sent, so a stall counts in full.
func (s *session) pace(topic string, perSecond int, work func() error) ([]time.Duration, error) {
	p, err := s.newProducer(topic, kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer p.client.Close()

	working, finish := context.WithCancel(s.ctx)
	var worker errgroup.Group
	worker.Go(func() error {
		defer finish()
		return work()
	})
	var times []time.Duration // franz-go runs one promise at a time
	began := time.Now()
	for i := 0; i == 0 || working.Err() == nil; i++ {
		due := began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))
		sleepUntil(due)
		p.send(new(kgo.Record), i, func(r *kgo.Record, err error) {
			times = append(times, time.Since(due))
			p.note(r, err)
		})
	}
	if err := errors.Join(worker.Wait(), p.flush()); err != nil {
		return nil, err
	}
	return times, nil
}

// sleepUntil asks the kernel, because an idle Go runtime rounds its timers up to
// a millisecond, which would count as the broker's latency.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		timeout := unix.NsecToTimeval(left.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // a signal only cuts it short
	}
}

// wait returns work that only takes time.
func (s *session) wait(d time.Duration) func() error {
	return func() error {
		select {
		case <-time.After(d):
			return nil
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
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
	sent, next := s.sent[topic], make([]int64, s.partitions)
	var read tally
	err := consume(sent.records.Load(), func(r *kgo.Record) error {
		if r.Offset != next[r.Partition] {
			return fmt.Errorf("partition %d gave offset %d, want %d", r.Partition, r.Offset, next[r.Partition])
		}
		if len(r.Value) != recordSize || !bytes.Equal(r.Value, s.payloads.at(int(binary.BigEndian.Uint32(r.Value)))) {
			return fmt.Errorf("partition %d offset %d holds a value that was not sent", r.Partition, r.Offset)
		}
		next[r.Partition]++
		read.add(r)
		return nil
	})
	if err == nil && read.digest.Load() != sent.digest.Load() {
		return fmt.Errorf("the %d records read are not the %d acknowledged", read.records.Load(), sent.records.Load())
	}
	return err
}
