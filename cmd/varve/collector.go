package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// minHeadroom is how much garbage is always allowed before a collection.
	minHeadroom = 24 << 20
	minPercent  = 10
)

// paceCollector keeps the heap from doubling over buffers of records, unless GOGC
// says otherwise. They hold no pointers and so add nothing to what a collection
// costs: the room for garbage follows the rest of the heap instead.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(heap)
	debug.SetGCPercent(gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{}) // again after the next collection
}

func gcPercent(live, scanned uint64) int {
	return int(min(max(100*max(2*scanned, minHeadroom)/max(live, 1), minPercent), 100))
}
