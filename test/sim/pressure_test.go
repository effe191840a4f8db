package sim

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/protocol/batch"
	"varve/protocol/sleep"
	"varve/test/faulty"
	"varve/test/history"
)

func TestProduceWaitsWhenMergeCannotKeepUp(t *testing.T) {
	s := calm(2)
	s.Node.SegmentSize = 16 << 10
	simulate(t, 1, s, func(c *cluster) {
		blocked, unblock := context.WithCancel(context.Background())
		defer unblock()
		c.addTrap(func(_ *process, call faulty.Call) {
			if strings.HasPrefix(call.Key, "archives/") && call.Op == faulty.Put {
				<-blocked.Done()
			}
		})
		c.startAll()
		w := newWorkload(c)
		w.mustCreate(broker.TopicSpec{Name: "kept", Partitions: 8})
		for _, f := range c.frontends {
			p := w.newProducer(history.Idempotent)
			p.rest, p.largest = time.Millisecond, 1000
			w.act(only(f), p.run)
		}

		debt := func() int64 { return int64(c.frontends[0].process().metric("varve_unmerged_bytes")) }
		limit := 256 * s.Node.SegmentSize
		stalled := within(10*time.Minute, func() bool {
			acked := w.history.Stats().Acked
			time.Sleep(10 * time.Second)
			return w.history.Stats().Acked == acked || debt() > limit
		})
		if !stalled || debt() > limit || debt() < limit/2 {
			c.t.Errorf("produce stalled: %v, with %d bytes unmerged; want it to, at nearly %d", stalled, debt(), limit)
		}
		unblock()
		w.verify()
	})
}

// It reads the whole process's heap, so it does not run in parallel.
func TestAnOutageIsWaitedOutInBoundedMemory(t *testing.T) {
	s := calm(2)
	simulate(t, 1, s, func(c *cluster) {
		c.startAll()
		w := newWorkload(c)
		kept := w.mustCreate(broker.TopicSpec{Name: "kept", Partitions: 1})
		// The history knows nothing of the flood, whose topic is gone before it is read.
		flooded := w.mustCreate(broker.TopicSpec{Name: "flooded", Partitions: 1})
		for _, f := range c.frontends {
			w.newProducer(history.Idempotent).mustSend(f, kept.partitions[0], 1, 100)
		}
		for _, f := range c.frontends {
			f.process().setStoresDown(true)
		}
		var taken atomic.Int64
		floodCtx, endFlood := context.WithCancel(w.ctx)
		defer endFlood()
		for range 8 {
			w.act(w.anyFrontend, func(ctx context.Context, client *broker.Client) error {
				return w.flood(ctx, floodCtx, client, flooded.partitions[0], &taken)
			})
		}

		time.Sleep(time.Minute)
		heap, goroutines := liveHeap(), runtime.NumGoroutine()
		time.Sleep(20 * time.Minute)
		if grown, more := liveHeap()-heap, runtime.NumGoroutine()-goroutines; grown > 1<<20 || more > 20 {
			c.t.Errorf("the heap grew by %d bytes, and there are %d more goroutines", grown, more)
		}
		if n, limit := taken.Load(), 2*8*s.Node.SegmentSize; n == 0 || n > limit {
			c.t.Errorf("the frontends took %d bytes that they could not store, want 1 to %d", n, limit)
		}
		endFlood()
		for _, f := range c.frontends {
			f.process().setStoresDown(false)
		}
		w.mustDelete(flooded)
		w.verify()
	})
}

// flood produces, until either context ends, without waiting for any answer. It
// counts the bytes that were let in.
func (w *workload) flood(ctx, until context.Context, client *broker.Client, to *partition, taken *atomic.Int64) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for until.Err() == nil && sleep.For(ctx, time.Millisecond) {
		b := batch.Build([]batch.Record{{Value: make([]byte, 4000)}}, batch.BuildOptions{})
		produced := client.Produce(ctx, []broker.Records{{Partition: to.ref, Batch: b}})
		if ctx.Err() == nil {
			taken.Add(int64(len(b)))
		}
		w.tasks.Go(func() { _, _ = produced.Wait() })
	}
	return ctx.Err()
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only moves what pools hold to their victim caches
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
