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

// workload is franz-go clients whose every send and read goes into a history.
type workload struct {
	*world
	history *history.History
	stops   []func()
}

func (w *world) newWorkload(f *rig.Frontend) *workload {
	w.Helper()
	w.must(f.CreateTopic(w.ctx, workloadTopic, workloadPartitions))
	l := &workload{world: w, history: history.New()}
	w.Cleanup(l.stop)
	return l
}

// run calls step with a new client of f, over and over, until the workload stops.
func (l *workload) run(f *rig.Frontend, step func(context.Context, *kgo.Client), opts ...kgo.Opt) {
	l.Helper()
	impatient := []kgo.Opt{
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.MetadataMinAge(100 * time.Millisecond),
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

// producer counts one client's acknowledgements.
type producer struct {
	*workload
	acked atomic.Int64
}

// produce starts an idempotent producer. It mixes a trickle of small values
// with bursts of large ones, to take both the inline path and the uploaded one.
func (l *workload) produce(f *rig.Frontend) *producer {
	l.Helper()
	p, sends := &producer{workload: l}, l.history.NewProducer(history.Idempotent)
	sent := 0
	l.run(f, func(ctx context.Context, client *kgo.Client) {
		sent++
		size := 64 << 10
		if sent%500 >= 50 {
			size = 100
			time.Sleep(time.Millisecond)
		}
		to := history.Partition{Topic: workloadTopic, Index: int32(sent % workloadPartitions)}
		v := sends.Send(to)
		record := &kgo.Record{Topic: to.Topic, Partition: to.Index, Value: v.Payload(size)}
		client.Produce(ctx, record, func(r *kgo.Record, err error) {
			if err == nil {
				sends.Acked(v, r.Offset)
				p.acked.Add(1)
			} else if ctx.Err() == nil {
				l.Errorf("%v failed, though every fault is one to retry: %v", v, err)
			}
		})
	}, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(bufferedRecords), kgo.ProducerLinger(0))
	return p
}

const bufferedRecords = 400

// awaitProgress waits for more acknowledgements than can be outstanding, so
// some are for values that were sent after the call.
func (p *producer) awaitProgress() {
	p.Helper()
	goal := p.acked.Load() + 2*bufferedRecords
	p.await("acknowledgements", func() bool { return p.acked.Load() >= goal })
}

func (l *workload) reader() func(*kgo.Record) error {
	reads := l.history.NewConsumer()
	return func(r *kgo.Record) error {
		reads.Read(history.Partition{Topic: r.Topic, Index: r.Partition}, r.Offset, r.Value)
		return nil
	}
}

// tail starts a consumer that follows the topic from its start.
func (l *workload) tail(f *rig.Frontend) {
	l.Helper()
	read := l.reader()
	l.run(f, func(ctx context.Context, client *kgo.Client) {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { _ = read(r) })
	}, kgo.ConsumeTopics(workloadTopic))
}

// verify ends the workload once the faults are over. It demands progress from
// p, then replaces f and reads everything from the bucket alone.
func (l *workload) verify(f *rig.Frontend, p *producer) {
	l.Helper()
	l.history.Healed()
	p.awaitProgress()
	l.stop()

	l.replace(f)
	// The tailing consumers may have seen a value that the bucket has lost.
	records := l.records(f, workloadTopic)
	if stats := l.history.Stats(); records < int64(max(stats.Acked, stats.Read)) {
		l.Errorf("the bucket holds %d records, but clients saw %+v", records, stats)
	}
	l.must(f.Consume(l.ctx, workloadTopic, records, l.reader()))
	l.must(l.history.Check())
	l.Logf("%+v", l.history.Stats())
}
