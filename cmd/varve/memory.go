package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"varve/frontend/budget"
)

const (
	idleInterval = 2 * time.Second
	// A process that allocates less than this in an interval is idle.
	idleAllocation = 256 << 10
	// idleIntervals in a row tell the end of work from a pause between bursts.
	idleIntervals = 5
	// A release is worth two collections once this much has been allocated.
	releaseAfter = 4 << 20
)

// limitMemory makes the collector work harder as the process nears limit,
// unless GOMEMLIMIT has already said where.
func limitMemory(limit int64) {
	paceCollector()
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit)
	}
}

// newBudget gives the memory that all listeners share, and exports its state.
func newBudget(limit int64, registry prometheus.Registerer) *budget.Budget {
	b, with := budget.Within(limit), promauto.With(registry)
	for use, bytes := range map[string]func() int64{
		"connections": func() int64 { return b.Usage().Connections },
		"small":       func() int64 { return b.Usage().Small },
		"requests":    func() int64 { return b.Usage().Requests },
		"answers":     func() int64 { return b.Usage().Answers },
	} {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "varve_client_memory_bytes", Help: "Memory that clients hold.", ConstLabels: prometheus.Labels{"use": use},
		}, func() float64 { return float64(bytes()) })
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "varve_client_memory_waiters", Help: "Requests and answers that wait for memory.",
	}, func() float64 { return float64(b.Usage().Waiting) })
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "varve_client_evictions_total", Help: "Slow or silent clients dropped to make room for others.",
	}, func() float64 { return float64(b.Usage().Evictions) })
	return b
}

// releaseWhenIdle hands free memory back to the system whenever work stops,
// until ctx ends. The runtime alone would take minutes, since a process that
// does not allocate does not collect.
func releaseWhenIdle(ctx context.Context) {
	ticker := time.NewTicker(idleInterval)
	defer ticker.Stop()
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastTick, atLastRelease uint64
	for idle := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(sample)
		allocated := sample[0].Value.Uint64()
		if idle++; allocated-atLastTick >= idleAllocation {
			idle = 0
		}
		if idle >= idleIntervals && allocated-atLastRelease >= releaseAfter {
			runtime.GC() // a sync.Pool lets go only in the second collection
			debug.FreeOSMemory()
			atLastRelease = allocated
		}
		atLastTick = allocated
	}
}
