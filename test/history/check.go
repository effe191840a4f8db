package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Anomaly is a kind of broken promise.
type Anomaly string

// The anomalies that Check finds.
const (
	Lost       Anomaly = "lost"        // acknowledged, but readers went past without finding it
	Unseen     Anomaly = "unseen"      // acknowledged, but no reader got that far
	Conflict   Anomaly = "conflict"    // one offset, two values
	Duplicate  Anomaly = "duplicate"   // one value, two offsets
	FailedRead Anomaly = "failed read" // refused or aborted, yet read
	Corrupt    Anomaly = "corrupt"     // read, but never sent
	Misplaced  Anomaly = "misplaced"   // in the wrong partition, or at a negative offset
	Skipped    Anomaly = "skipped"     // a consumer jumped forward
	Rewound    Anomaly = "rewound"     // a consumer went back
	Reordered  Anomaly = "reordered"   // a producer's order does not hold
	Stuck      Anomaly = "stuck"       // no progress after the faults ended
)

const examplesPerAnomaly = 5

// Report is the error that Check returns.
type Report struct {
	Counts   map[Anomaly]int
	examples []string
}

func (r *Report) add(a Anomaly, format string, args ...any) {
	if r.Counts == nil {
		r.Counts = make(map[Anomaly]int)
	}
	r.Counts[a]++
	if r.Counts[a] <= examplesPerAnomaly {
		r.examples = append(r.examples, string(a)+": "+fmt.Sprintf(format, args...))
	}
}

func (r *Report) Error() string {
	return fmt.Sprintf("the history has anomalies: %v\n\t%s", r.Counts, strings.Join(r.examples, "\n\t"))
}

// Check returns a *Report of all anomalies, or nil. Call it once the clients
// have stopped and every partition has been read to its end.
func (h *History) Check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := &Report{Counts: maps.Clone(h.found.Counts), examples: slices.Clone(h.found.examples)}
	for _, p := range h.producers {
		h.checkOutcomes(r, p)
		h.checkOrder(r, p)
	}
	for _, s := range h.skips {
		h.checkSkip(r, s)
	}
	if h.healed && !slices.ContainsFunc(h.producers, (*Producer).progressed) {
		r.add(Stuck, "nothing sent after the faults ended was acknowledged")
	}
	if len(r.Counts) == 0 {
		return nil
	}
	return r
}

func (h *History) checkOutcomes(r *Report, p *Producer) {
	for i, s := range p.sends {
		v, l := Value{p.id, uint32(i)}, h.logs[s.log]
		if s.outcome == failed && s.read {
			r.add(FailedRead, "%v was read at %v offset %d", v, l.name, s.offset)
		}
		// A value acknowledged with no offset may lie under any trim.
		trimmed := l.start > max(s.offset, 0)
		if s.outcome != acked || s.read || trimmed {
			continue
		}
		kind := Unseen
		if s.offset != nowhere && s.offset < l.readEnd {
			kind = Lost
		}
		r.add(kind, "%v was acknowledged at %v offset %d, and reads ended at %d", v, l.name, s.offset, l.readEnd)
	}
}

func (h *History) checkOrder(r *Report, p *Producer) {
	latest := make(map[int32]int) // by log, the send that all later ones must follow
	for i, s := range p.sends {
		if s.offset == nowhere {
			continue
		}
		if j, ok := latest[s.log]; ok && s.offset < p.sends[j].offset {
			r.add(Reordered, "%v is at %v offset %d, before value %d at offset %d",
				Value{p.id, uint32(i)}, h.logs[s.log].name, s.offset, j, p.sends[j].offset)
		}
		if p.guarantee == Idempotent || s.outcome == acked {
			latest[s.log] = i
		}
	}
}

func (h *History) checkSkip(r *Report, s skip) {
	from := max(s.from, s.log.start)
	if from < s.to && (!h.holes || h.holdsVisible(s.log, from, s.to)) {
		r.add(Skipped, "consumer %d jumped over offsets [%d, %d) of %v", s.consumer, from, s.to, s.log.name)
	}
}

func (h *History) holdsVisible(l *log, from, to int64) bool {
	// No real hole is this long, and a wild offset must not hang the check.
	const longestHole = 1 << 24
	if to-from > longestHole {
		return true
	}
	for offset := from; offset < to; offset++ {
		if v := l.at(offset); v != (Value{}) && h.send(v).outcome != failed {
			return true
		}
	}
	return false
}

func (p *Producer) progressed() bool {
	return slices.ContainsFunc(p.sends[p.sentBeforeHeal:], func(s send) bool { return s.outcome == acked })
}
