//go:build e2e

package e2e

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/history"
	"varve/test/rig"
)

const (
	workloadTopic      = "workload"
	workloadPartitions = 8
)

// endpoint is a frontend or a balancer.
type endpoint interface {
	Client(...kgo.Opt) (*kgo.Client, error)
	CreateTopic(ctx context.Context, topic string, partitions int32) error
}

// workload is franz-go clients whose every send and read goes into a history.
type workload struct {
	*world
	history *history.History
	stops   []func()
}

func (w *world) newWorkload(f endpoint) *workload {
	w.Helper()
	w.must(f.CreateTopic(w.ctx, workloadTopic, workloadPartitions))
	l := &workload{world: w, history: history.New()}
	w.Cleanup(l.stop)
	return l
}

// run calls step with a new client of f, over and over, until the workload stops.
func (l *workload) run(f endpoint, step func(context.Context, *kgo.Client), opts ...kgo.Opt) {
	l.Helper()
	impatient := []kgo.Opt{
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.MetadataMinAge(100 * time.Millisecond),
		// An unready frontend hangs up at once. Otherwise franz-go takes that for
		// missing TLS if its seed does it twice, more than a minute apart.
		kgo.AlwaysRetryEOF(),
	}
	client, err := f.Client(append(impatient, opts...)...)
	l.must(err)
	ctx, cancel := context.WithCancel(l.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step(ctx, client)
		}
	})
	l.stops = append(l.stops, func() {
		cancel()
		running.Wait()
		client.Close()
	})
}

func (l *workload) stop() {
	for _, stop := range l.stops {
		stop()
	}
	l.stops = nil
}

// pace is a producer's rhythm. Each cycle is a burst of large values and then a
// trickle of small ones, to take both the uploaded path and the inline one.
type pace struct {
	cycle, burst int64         // in values
	pause        time.Duration // before each small value
	stride       int64         // how many new values show progress
}

var brisk = pace{cycle: 500, burst: 50, pause: time.Millisecond, stride: 400}

// producer follows one client's progress. It numbers its values from 1.
type producer struct {
	*workload
	pace
	sent, newestAcked, ackedBytes atomic.Int64
}

// produce starts a brisk idempotent producer.
func (l *workload) produce(f endpoint) *producer {
	l.Helper()
	return l.produceAt(f, brisk)
}

func (l *workload) produceAt(f endpoint, rhythm pace) *producer {
	l.Helper()
	p, sends := &producer{workload: l, pace: rhythm}, l.history.NewProducer(history.Idempotent)
	l.run(f, func(ctx context.Context, client *kgo.Client) {
		sent, size := p.sent.Add(1), 64<<10
		if sent%p.cycle >= p.burst {
			size = 100
			time.Sleep(p.pause)
		}
		to := history.Partition{Topic: workloadTopic, Index: int32(sent % workloadPartitions)}
		v := sends.Send(to)
		record := &kgo.Record{Topic: to.Topic, Partition: to.Index, Value: v.Payload(size)}
		client.Produce(ctx, record, func(r *kgo.Record, err error) {
			if err == nil {
				sends.Acked(v, r.Offset)
				p.newestAcked.Store(max(p.newestAcked.Load(), sent)) // franz-go runs one promise at a time
				p.ackedBytes.Add(int64(size))
			} else if ctx.Err() == nil {
				l.Errorf("%v failed, though every fault is one to retry: %v", v, err)
			}
		})
	}, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(400), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.StopProducerOnDataLossDetected())
	return p
}

// awaitProgress waits until values that are sent after the call are acknowledged.
func (p *producer) awaitProgress() {
	p.Helper()
	awaitProgress(p)
}

func awaitProgress(producers ...*producer) {
	goals := make([]int64, len(producers))
	for i, p := range producers {
		goals[i] = p.sent.Load() + p.stride
	}
	for i, p := range producers {
		p.Helper()
		p.await("acknowledgements", func() bool { return p.newestAcked.Load() >= goals[i] })
	}
}

func (l *workload) reader() func(*kgo.Record) error {
	reads := l.history.NewConsumer()
	return func(r *kgo.Record) error {
		reads.Read(history.Partition{Topic: r.Topic, Index: r.Partition}, r.Offset, r.Value)
		return nil
	}
}

// consumer counts what one client has read.
type consumer struct{ records, bytes atomic.Int64 }

// tail starts a consumer that follows the topic from its start.
func (l *workload) tail(f endpoint) *consumer {
	l.Helper()
	c, read := new(consumer), l.reader()
	l.run(f, func(ctx context.Context, client *kgo.Client) {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			_ = read(r)
			c.records.Add(1)
			c.bytes.Add(int64(len(r.Value)))
		})
	}, kgo.ConsumeTopics(workloadTopic))
	return c
}

// verify ends the workload once the faults are over. It demands progress from
// p, then replaces f and reads everything from the bucket alone.
func (l *workload) verify(f *rig.Frontend, p *producer) {
	l.Helper()
	l.history.Healed()
	p.awaitProgress()
	l.stop()

	l.replace(f)
	l.check(f)
}

// check reads everything through f, once the workload has stopped, and judges the history.
func (l *workload) check(f *rig.Frontend) {
	l.Helper()
	// The tailing consumers may have seen a value that the bucket has lost.
	records := l.records(f, workloadTopic)
	if stats := l.history.Stats(); records < int64(max(stats.Acked, stats.Read)) {
		l.Errorf("the bucket holds %d records, but clients saw %+v", records, stats)
	}
	l.must(f.Consume(l.ctx, workloadTopic, records, l.reader()))
	l.must(l.history.Check())
	l.Logf("%+v", l.history.Stats())
}
