package sim

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/protocol/batch"
	"varve/test/history"
)

func TestRecordsDoNotDependOnSizesOrRestarts(t *testing.T) {
	var want []string
	roomy := calm(1)
	roomy.Node.SegmentSize, roomy.Node.CacheSize, roomy.Node.MergeInterval = 0, 0, 0
	simulate(t, 0, roomy, func(c *cluster) { want = writeAndRead(c, func() {}) })
	if len(want) < 100 {
		t.Fatalf("the workload left only %d records", len(want))
	}
	for seed := range uint64(60 / slowdown) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			d := newDice(seed)
			s := drawSettings(d)
			s.Node.SegmentSize, s.Node.CacheSize = 4<<10<<d.IntN(9), 1<<d.IntN(24)
			rarity := pick(d, 4, 20, 1000)
			simulate(t, seed, s, func(c *cluster) {
				got := writeAndRead(c, func() {
					if d.oneIn(rarity) {
						pick[fault](d, restart, crash)(d, pick(d, c.frontends...))
					}
				})
				if !slices.Equal(got, want) {
					c.t.Errorf("read other records than with default sizes and no restart:\n%v\nwant\n%v", got, want)
				}
			})
		})
	}
}

// writeAndRead runs the one workload, with a disturbance after each step, and
// describes the records that are left.
func writeAndRead(c *cluster, disturb func()) (records []string) {
	c.startAll()
	w, script := newWorkload(c), newDice(42)
	w.mustCreate(broker.TopicSpec{Name: "t", Partitions: 3})
	p := w.newProducer(history.Idempotent)
	for range 100 {
		f, to := pick(c.dice, c.frontends...), pick(script, w.partitions()...)
		if start, end := to.reached(); script.oneIn(15) {
			c.must(f, "delete records", func(ctx context.Context, client *broker.Client) error {
				return w.deleteRecords(ctx, client, to, start+(end-start)/4)
			})
		} else {
			p.mustSend(f, to, 1+script.IntN(5), script.IntN(pick(script, 30, 500, 6000)))
		}
		time.Sleep(script.between(0, 400*time.Millisecond))
		disturb()
	}
	reader := w.newConsumer()
	reader.onRecord = func(p *partition, r batch.Record) {
		records = append(records, fmt.Sprintf("%d@%d:%.4x", p.name.Index, r.Offset, sha256.Sum256(r.Value)))
	}
	c.must(pick(c.dice, c.frontends...), "read everything", reader.readAll)
	w.verify()
	return records
}
