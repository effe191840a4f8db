package tiering

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"varve/index"
	"varve/storage/segment"
)

// tier is where a read was served from.
type tier int

const (
	memoryTier tier = iota
	diskTier
	bucketTier
)

type metrics struct {
	reads, readBytes           [3]prometheus.Counter // by tier
	inlineBytes, uploadedBytes prometheus.Counter
	mergedBytes, mergeFailures prometheus.Counter
	compactedBytes             prometheus.Counter
	stalls, damaged            prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, t *Tiers) *metrics {
	factory := promauto.With(registry)
	gauge := func(name, help string, read func() int64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("varve_unmerged_bytes", "Bytes of the cluster's segments that await merging.", func() int64 { return t.index.Usage().UnmergedBytes })
	gauge("varve_unmerged_age_seconds", "Age of the oldest segment that awaits merging.", t.unmergedAge)
	gauge("varve_stored_bytes", "Bytes of the cluster's segments in shared storage.", func() int64 { return t.index.Usage().Bytes })
	gauge("varve_stored_segments", "The cluster's segments in shared storage.", func() int64 { return t.index.Usage().Segments })
	gauge("varve_cache_bytes", "Bytes of segments on this frontend's disk.", t.disk.size)

	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	read := factory.NewCounterVec(prometheus.CounterOpts{Name: "varve_read_bytes_total", Help: "Bytes of batches read, by the tier that had them."}, []string{"tier"})
	reads := factory.NewCounterVec(prometheus.CounterOpts{Name: "varve_reads_total", Help: "Reads of an extent or part of one, by the tier that had it."}, []string{"tier"})
	sealed := factory.NewCounterVec(prometheus.CounterOpts{Name: "varve_sealed_bytes_total", Help: "Bytes of batches committed, by how they travelled."}, []string{"path"})
	return &metrics{
		reads:          byTier(reads),
		readBytes:      byTier(read),
		inlineBytes:    sealed.WithLabelValues("inline"),
		uploadedBytes:  sealed.WithLabelValues("uploaded"),
		mergedBytes:    counter("varve_merged_bytes_total", "Bytes of archives written."),
		compactedBytes: counter("varve_compacted_bytes_total", "Bytes of archives written by compaction."),
		mergeFailures:  counter("varve_merge_failures_total", "Merge jobs that failed, counted on the sequencer."),
		stalls:         counter("varve_produce_stalls_total", "Times that produce had to wait for merging."),
		damaged:        counter("varve_damaged_reads_total", "Reads that found an object in shared storage missing or corrupt."),
	}
}

func byTier(v *prometheus.CounterVec) [3]prometheus.Counter {
	return [...]prometheus.Counter{memoryTier: v.WithLabelValues("memory"), diskTier: v.WithLabelValues("disk"), bucketTier: v.WithLabelValues("bucket")}
}

func (m *metrics) countRead(from tier, size int) {
	m.reads[from].Inc()
	m.readBytes[from].Add(float64(size))
}

func (m *metrics) countSealed(d *draft) {
	if d.uploaded == nil {
		m.inlineBytes.Add(float64(d.size))
	} else {
		m.uploadedBytes.Add(float64(d.size))
	}
}

func (t *Tiers) unmergedAge() int64 {
	fresh := t.index.Restless(func(_ segment.ID, s *index.Segment) bool { return s.Level == index.Fresh && !s.Dead() })
	if len(fresh) == 0 {
		return 0
	}
	return int64(age(fresh[0].Oldest).Seconds())
}
