package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// The bytes that may await acknowledgement.
const (
	producerBuffer = 32 << 20
	floodBuffer    = 128 << 20 // over all its producers
)

// Producer sends payloads round-robin, with acks=all and idempotence, and by
// default with no compression.
type Producer struct {
	*kgo.Client
	topic  *Topic
	ctx    context.Context
	stop   context.CancelFunc
	failed atomic.Pointer[error]
}

// Producer makes a producer that has not yet sent anything. The caller closes it.
func (t *Topic) Producer(ctx context.Context, opts ...kgo.Opt) (*Producer, error) {
	return t.stockProducer(ctx, append([]kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), t.buffer(producerBuffer),
	}, opts...)...)
}

func (t *Topic) stockProducer(ctx context.Context, opts ...kgo.Opt) (*Producer, error) {
	client, err := t.Connect(append([]kgo.Opt{kgo.DefaultProduceTopic(t.Name)}, opts...)...)
	if err != nil {
		return nil, err
	}
	p := &Producer{Client: client, topic: t}
	p.ctx, p.stop = watch(ctx, t.Sent.Records, "acknowledgement")
	return p, nil
}

func (t *Topic) buffer(bytes int) kgo.Opt {
	return kgo.MaxBufferedRecords(max(1, bytes/max(t.Payloads.Size, 100)))
}

// Close gives up what is not yet acknowledged.
func (p *Producer) Close() {
	p.stop()
	p.Client.Close()
}

// Send makes r the i-th record of a load, and sends it. done must call Note.
func (p *Producer) Send(r *kgo.Record, i int, done func(*kgo.Record, error)) {
	*r = kgo.Record{Partition: int32(i % int(p.topic.Partitions)), Value: p.topic.Payloads.At(i)}
	p.Produce(p.ctx, r, done)
}

// Note takes a record's outcome.
func (p *Producer) Note(r *kgo.Record, err error) {
	if err != nil {
		failure := fmt.Errorf("produce: %w", err)
		p.failed.CompareAndSwap(nil, &failure)
		return
	}
	p.topic.Sent.Add(r)
}

// Finish waits for every outcome, and gives the first failure.
func (p *Producer) Finish() error {
	if p.Flush(p.ctx) != nil || p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	if failure := p.failed.Load(); failure != nil {
		return *failure
	}
	return nil
}

// prime sends a few records, so that what follows pays for no connection or producer id.
func (p *Producer) prime(records int) error {
	for i := range records {
		p.Send(new(kgo.Record), i, p.Note)
	}
	return p.Finish()
}

// Flood is load that is sent as fast as it is taken. It ends at whichever of its
// bounds comes first, and zero is no bound.
type Flood struct {
	Records   int
	Length    time.Duration
	Producers int // each with its own connection
	Options   []kgo.Opt
	// Stock leaves franz-go its own partitioner, compression and buffer.
	Stock bool
}

// Transfer is records that were written or read, and how long that took.
type Transfer struct {
	Records, Bytes int64 // of values, before compression
	Took           time.Duration
}

// BytesPerSecond gives the rate.
func (t Transfer) BytesPerSecond() float64 { return float64(t.Bytes) / t.Took.Seconds() }

// Transfer describes so many of the topic's records.
func (t *Topic) Transfer(records int64, took time.Duration) Transfer {
	return Transfer{records, records * int64(t.Payloads.Size), took}
}

// Flood is timed from the first send to the last acknowledgement.
func (t *Topic) Flood(ctx context.Context, f Flood) (Transfer, error) {
	open, opts := t.stockProducer, f.Options
	if !f.Stock {
		open, opts = t.Producer, append([]kgo.Opt{t.buffer(min(producerBuffer, floodBuffer/f.Producers))}, opts...)
	}
	var running errgroup.Group
	team := make([]*Producer, f.Producers)
	for n := range team {
		p, err := open(ctx, opts...)
		if err != nil {
			return Transfer{}, err
		}
		defer p.Close()
		team[n] = p
	}
	for _, p := range team {
		running.Go(func() error { return p.prime(1) })
	}
	if err := running.Wait(); err != nil {
		return Transfer{}, err
	}

	var over atomic.Bool
	if f.Length > 0 {
		defer time.AfterFunc(f.Length, func() { over.Store(true) }).Stop()
	}
	records := cmp.Or(f.Records, math.MaxInt/f.Producers/t.Payloads.Size)
	spare := sync.Pool{New: func() any { return new(kgo.Record) }}
	before, began := t.Sent.Records.Load(), time.Now()
	for n, p := range team {
		running.Go(func() error {
			done := func(r *kgo.Record, err error) {
				if p.Note(r, err); err != nil {
					over.Store(true)
				}
				spare.Put(r)
			}
			first, next := n*records/f.Producers, (n+1)*records/f.Producers
			for i := first; i < next && (i == first || !over.Load()); i++ {
				p.Send(spare.Get().(*kgo.Record), i, done)
			}
			return p.Finish()
		})
	}
	err := running.Wait()
	return t.Transfer(t.Sent.Records.Load()-before, time.Since(began)), err
}

// Pace sends on a fixed schedule, with no linger, while work runs. It gives each
// record's time to its acknowledgement from when it was due, not when it was
// sent, so a stall counts in full.
func (t *Topic) Pace(ctx context.Context, perSecond int, work func() error, opts ...kgo.Opt) ([]time.Duration, error) {
	p, err := t.pacer(ctx, 1, opts)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	var (
		worker errgroup.Group
		ended  atomic.Pointer[time.Time]
	)
	worker.Go(func() error {
		defer func() { ended.Store(new(time.Now())) }()
		return work()
	})
	plan := schedule{time.Now(), perSecond}
	times, err := p.follow(plan, func(i int) bool { return i == 0 || ended.Load() == nil || plan.due(i).Before(*ended.Load()) })
	return times, errors.Join(err, worker.Wait())
}

func (t *Topic) pacer(ctx context.Context, primers int, opts []kgo.Opt) (*Producer, error) {
	p, err := t.Producer(ctx, append([]kgo.Opt{kgo.ProducerLinger(0)}, opts...)...)
	if err != nil {
		return nil, err
	}
	if err := p.prime(primers); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

type schedule struct {
	began     time.Time
	perSecond int
}

func (s schedule) due(i int) time.Time {
	return s.began.Add(time.Duration(i) * time.Second / time.Duration(s.perSecond))
}

// follow sends records when they are due, for as long as they are wanted.
func (p *Producer) follow(plan schedule, wanted func(i int) bool) ([]time.Duration, error) {
	var times []time.Duration // franz-go runs one promise at a time
	for i := 0; wanted(i) && p.ctx.Err() == nil && p.failed.Load() == nil; i++ {
		due := plan.due(i)
		sleepUntil(due)
		p.Send(new(kgo.Record), i, func(r *kgo.Record, err error) {
			times = append(times, time.Since(due))
			p.Note(r, err)
		})
	}
	if err := p.Finish(); err != nil {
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
