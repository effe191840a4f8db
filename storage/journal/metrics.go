package journal

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	commitSeconds   prometheus.Histogram
	checkpointBytes prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer, j *Journal) *metrics {
	factory := promauto.With(registry)
	gauge := func(name, help string, read func() int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			j.mu.Lock()
			defer j.mu.Unlock()
			return float64(read())
		})
	}
	gauge("varve_journal_position", "Last journal entry applied.", func() int { return int(j.head.Position) })
	gauge("varve_journal_term", "Number of claims so far.", func() int { return int(j.head.Term) })
	gauge("varve_journal_members", "Frontends registered in the journal.", func() int { return len(j.head.Members) })
	gauge("varve_journal_sequencer", "1 on the frontend that writes the journal, otherwise 0.", func() int {
		if j.office != nil {
			return 1
		}
		return 0
	})
	return &metrics{
		commitSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "varve_journal_commit_seconds", Help: "Time to create a journal entry.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 15),
		}),
		checkpointBytes: factory.NewGauge(prometheus.GaugeOpts{
			Name: "varve_journal_checkpoint_bytes", Help: "Size of the last checkpoint that this frontend took.",
		}),
	}
}
