package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	idleInterval = 2 * time.Second
	// A process that allocates less than this in an interval is idle.
	idleAllocation = 256 << 10
	// A release is worth two collections once this much has been allocated.
	releaseAfter = 4 << 20
)

// limitMemory makes the collector work harder as the process nears limit,
// unless GOMEMLIMIT has already said where.
func limitMemory(limit int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit)
	}
}

// releaseWhenIdle hands free memory back to the system whenever work stops,
// until ctx ends. The runtime alone would take minutes, since a process that
// does not allocate does not collect.
func releaseWhenIdle(ctx context.Context) {
	ticker := time.NewTicker(idleInterval)
	defer ticker.Stop()
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastTick, atLastRelease uint64
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(sample)
		allocated := sample[0].Value.Uint64()
		if allocated-atLastTick < idleAllocation && allocated-atLastRelease >= releaseAfter {
			runtime.GC() // a sync.Pool lets go only in the second collection
			debug.FreeOSMemory()
			atLastRelease = allocated
		}
		atLastTick = allocated
	}
}
