package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// anyPartition leaves a record's partition to its key.
	anyPartition = -1

	maxMessageBytes = "max.message.bytes"
	// The client takes no lower limit on a batch.
	minBatchLimit = 512
	// recordOverhead is more than a batch of one record needs beside the record's bytes.
	recordOverhead = 100

	// sendWindow is how many bytes may await acknowledgement.
	sendWindow             = 64 << 20
	defaultDeliveryTimeout = time.Minute
	// interruptGrace is how long records that were taken get to arrive after a signal.
	interruptGrace = 5 * time.Second
)

// sender produces records in order, and takes no more after one has failed.
type sender struct {
	*client
	create bool // a missing topic

	// ctx ends, with the cause, when a record fails or is given up.
	ctx    context.Context
	cancel context.CancelCauseFunc

	destinations sync.Map     // of *destination, by topic
	latest       *destination // used by send only
	promise      func(*kgo.Record, error)
	acknowledged atomic.Int64
}

type destination struct {
	topic      string
	partitions int
	batchLimit int
}

// check fails for a partition that the topic lacks.
func (d *destination) check(number int32) error {
	if int(number) < d.partitions {
		return nil
	}
	return fmt.Errorf("%w; add partitions, or use --repartition", noPartition(d.topic, number, d.partitions))
}

// openSender calls each, which may be nil, for one acknowledged record at a time.
func openSender(ctx context.Context, c *connection, create bool, each func(*kgo.Record) error, opts ...kgo.Opt) (s *sender, err error) {
	s = &sender{create: create}
	s.client, err = c.open(ctx, append([]kgo.Opt{
		kgo.RecordPartitioner(partitioner{}), kgo.MaxBufferedBytes(sendWindow), kgo.MaxBufferedRecords(100_000),
		kgo.ProducerBatchMaxBytesFn(s.batchLimit), kgo.RecordDeliveryTimeout(defaultDeliveryTimeout), kgo.AllowIdempotentProduceCancellation(),
	}, opts...)...)
	if err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	s.promise = func(r *kgo.Record, err error) {
		if err != nil {
			s.cancel(fmt.Errorf("produce to %s: %w", r.Topic, againstPolicy(err, "the frontend is read-only, or the cluster has all the producers it can hold")))
			return
		}
		if s.acknowledged.Add(1); each != nil {
			if err := each(r); err != nil {
				s.cancel(err)
			}
		}
	}
	context.AfterFunc(ctx, func() { time.AfterFunc(interruptGrace, func() { s.cancel(ErrInterrupted) }) })
	return s, nil
}

func (s *sender) batchLimit(topic string) int32 {
	if d, known := s.destinations.Load(topic); known {
		return int32(d.(*destination).batchLimit)
	}
	return minBatchLimit // the client asks once before any topic is known
}

// destination looks a topic up on its first use.
func (s *sender) destination(topic string) (*destination, error) {
	if d, known := s.destinations.Load(topic); known {
		return d.(*destination), nil
	}
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}, AllowAutoTopicCreation: s.create}
	resp, err := req.RequestWith(s.ctx, s)
	if err != nil {
		return nil, err
	}
	d := &destination{topic: topic, batchLimit: minBatchLimit}
	for _, t := range resp.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return nil, topicError(topic, err)
		}
		d.partitions = len(t.Partitions)
	}
	limit, err := s.messageLimit(s.ctx, topic)
	if err != nil {
		return nil, err
	}
	d.batchLimit = max(limit, minBatchLimit)
	s.destinations.Store(topic, d)
	return d, nil
}

// messageLimit gives the size of the largest batch that a topic takes.
func (cl *client) messageLimit(ctx context.Context, topic string) (int, error) {
	settings, err := cl.topicSettings(ctx, topic)
	for _, setting := range settings {
		if setting.Key == maxMessageBytes {
			return strconv.Atoi(setting.MaybeValue())
		}
	}
	return 0, cmp.Or(err, fmt.Errorf("topic %q has no setting %s", topic, maxMessageBytes))
}

// send refuses what is sure to fail, so that no later record overtakes it. It
// blocks while the window is full.
func (s *sender) send(r *kgo.Record) (err error) {
	if s.latest == nil || s.latest.topic != r.Topic {
		if s.latest, err = s.destination(r.Topic); err != nil {
			return err
		}
	}
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + 4
	}
	switch d := s.latest; {
	case int(r.Partition) >= d.partitions:
		return d.check(r.Partition)
	case size+recordOverhead > d.batchLimit:
		return fmt.Errorf("it has %d bytes, and topic %q takes %d; raise that, up to 64MiB, with 'varve topic alter %s --set %s=SIZE'",
			size, d.topic, d.batchLimit-recordOverhead, d.topic, maxMessageBytes)
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	}
	s.Produce(s.ctx, r, s.promise)
	return nil
}

// finish waits for what was sent, closes the client, and gives the first failure.
func (s *sender) finish() error {
	_ = s.Flush(s.ctx) // fails only with the context
	err := context.Cause(s.ctx)
	s.cancel(nil)
	s.Close()
	return err
}

// partitioner keeps a partition that is given, and otherwise chooses as Kafka's Java client does.
type partitioner struct{ kgo.TopicBackupPartitioner }

func (partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return partitioner{kgo.UniformBytesPartitioner(64<<10, false, true, nil).ForTopic(topic).(kgo.TopicBackupPartitioner)}
}

func (p partitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Partition >= 0 || p.TopicBackupPartitioner.RequiresConsistency(r)
}

func (p partitioner) PartitionByBackup(r *kgo.Record, n int, backup kgo.TopicBackupIter) int {
	if r.Partition >= 0 {
		return int(r.Partition)
	}
	return p.TopicBackupPartitioner.PartitionByBackup(r, n, backup)
}
