package node_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"varve/protocol/batch"
	"varve/test/faulty"
)

var historyCount = flag.Int("histories", 24, "how many seeded histories of compaction to run")

func TestCompactionKeepsTheLastValueInAnyHistory(t *testing.T) {
	for seed := range uint64(*historyCount) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			inCluster(t, func(_ *testing.T, c *cluster) {
				h := newKeyedHistory(c, seed)
				for range 150 {
					h.step()
				}
				h.finish()
			})
		})
	}
}

// keyedHistory is clients of one compacted topic, who act in an order drawn from a
// seed while merges and compactions go on behind them.
type keyedHistory struct {
	*cluster
	*rand.Rand
	frontends    []*frontend // the first takes the writes
	faults       faulty.Faults
	keys         int
	logs         []*keyedLog
	transactions []*keyedTransaction
	readers      []*keyedReader
}

func oneOf[T any](h *keyedHistory, choices ...T) T { return choices[h.IntN(len(choices))] }

func newKeyedHistory(c *cluster, seed uint64) *keyedHistory {
	h := &keyedHistory{cluster: c, Rand: rand.New(rand.NewPCG(seed, 0))}
	// With the least, a pass maps 125 keys and a stage is 6 KiB.
	c.config.SegmentSize = oneOf[int64](h, 192, 192, 1024, 8192, segmentSize)
	c.config.CacheSize = oneOf[int64](h, 1, 1<<20)
	c.config.MergeInterval, c.config.DeleteGrace = time.Second, oneOf(h, 200*time.Millisecond, 500*time.Millisecond)
	rate := oneOf(h, 0, 0.02)
	h.faults = faulty.Faults{MaxDelay: oneOf(h, 0, 5*time.Millisecond), Fail: rate, LoseReply: rate}
	h.keys = oneOf(h, 5, 60, 400, 1000)
	c.t.Logf("segment size %d, cache size %d, %d keys, faults %+v", c.config.SegmentSize, c.config.CacheSize, h.keys, h.faults)
	for range oneOf(h, 1, 2) {
		h.frontends = append(h.frontends, h.startFaulty())
	}
	h.logs = h.frontends[0].createCompacted("t", oneOf[int32](h, 1, 3), oneOf(h, 0, 8*time.Second, time.Hour),
		"cleanup.policy", "compact,delete", "min.cleanable.dirty.ratio", oneOf(h, "0", "0.2", "0.5"),
		"min.compaction.lag.ms", oneOf(h, "0", "0", "3000"), "max.compaction.lag.ms", oneOf(h, "5000", "3600000"),
		"retention.ms", oneOf(h, "-1", "3600000"), "message.timestamp.type", oneOf(h, "CreateTime", "CreateTime", "LogAppendTime"))
	for i := range 3 {
		h.transactions = append(h.transactions, h.frontends[0].beginKeyed(fmt.Sprint("writer-", i)))
	}
	for _, l := range h.logs {
		h.readers = append(h.readers, l.reader(true), l.reader(true), l.reader(false))
	}
	return h
}

func (h *keyedHistory) startFaulty() *frontend {
	f := h.start()
	f.link.SetFaults(h.faults)
	return f
}

func (h *keyedHistory) step() {
	f, l := h.frontends[0], oneOf(h, h.logs...)
	switch n := h.IntN(100); {
	case n < 20:
		f.appendTo(l, nil, batch.Codec(h.IntN(5)), h.drawRecords()...)
	case n < 40:
		f.appendTo(l, oneOf(h, h.transactions...), batch.Codec(h.IntN(5)), h.drawRecords()...)
	case n < 55:
		f.decide(oneOf(h, h.transactions...), oneOf(h, committed, aborted))
	case n < 80:
		r, through := oneOf(h, h.readers...), oneOf(h, h.frontends...)
		if h.IntN(4) == 0 {
			*r = *r.log.reader(r.committed)
		}
		for range 1 + h.IntN(4) {
			through.readOn(r, oneOf(h, 1, 500, 1<<20))
		}
	case n < 97:
		time.Sleep(time.Duration(h.Int64N(int64(3 * time.Second))))
	case n < 98:
		l.start += h.Int64N((l.end-l.start)/2 + 1)
		f.trim(l.partition, l.start)
	default:
		i := h.IntN(len(h.frontends))
		h.frontends[i].link.Heal()
		h.frontends[i].stop()
		h.frontends[i] = h.startFaulty()
	}
}

func (h *keyedHistory) drawRecords() (records []batch.Record) {
	for range 1 + h.IntN(oneOf(h, 3, 30)) {
		r := h.keyed(fmt.Sprint(h.IntN(h.keys)), h.IntN(40))
		r.Timestamp -= h.Int64N(5000)
		r.Key = oneOf(h, r.Key, r.Key, r.Key, r.Key, r.Key, []byte{})
		r.Value = oneOf(h, r.Value, r.Value, r.Value, nil, []byte{})
		for range oneOf(h, 0, 0, 2) {
			r.Headers = append(r.Headers, batch.Header{Key: oneOf(h, "", "h"), Value: oneOf(h, nil, []byte{}, r.Key)})
		}
		records = append(records, r)
	}
	return records
}

// finish lets the cluster come to rest, with the readers still on their way.
func (h *keyedHistory) finish() {
	f := h.frontends[0]
	for _, t := range h.transactions {
		f.decide(t, oneOf(h, committed, aborted))
	}
	f.setSetting("t", "min.cleanable.dirty.ratio", "0")
	for _, r := range h.readers {
		for f.readOn(r, oneOf(h, 500, 2000)) {
			time.Sleep(200 * time.Millisecond)
		}
	}
	writes := func() (n int) {
		for _, f := range h.frontends {
			f.link.Heal()
			n += f.link.Calls(faulty.Put, faulty.Create)
		}
		return n
	}
	// The last dead space is reclaimed after 288 graces.
	calm := 300*h.config.DeleteGrace + 20*time.Second
	h.await("the cluster's last write", 6*calm, func() bool {
		before := writes()
		time.Sleep(calm)
		return writes() == before
	})
	for _, f := range h.frontends {
		equal(h.t, "objects blamed", f.metric("varve_damaged_reads_total"), 0)
	}
	f = f.replace()
	for _, l := range h.logs {
		f.holdsLatest(l, l.tombstoneLife == time.Hour)
	}
}
