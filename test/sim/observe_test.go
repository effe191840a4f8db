package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"varve/test/faulty"
)

// transcriptLines is how much of the log a failure shows, unless -seed is given.
const transcriptLines = 120

// tally counts the paths that a test took, by name: store calls, log messages,
// metrics, and whatever faults and actors add.
type tally struct {
	mu     sync.Mutex // guards counts
	counts map[string]int
}

func (t *tally) add(path string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[path] += n
}

func (t *tally) count(path string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[path]
}

// addCall counts a store call that succeeded, as in "put archives".
func (t *tally) addCall(call faulty.Call) {
	if call.After && call.Err == nil {
		folder, _, _ := strings.Cut(call.Key, "/")
		t.add(string(call.Op)+" "+folder, 1)
	}
}

// addRun counts once each path that a finished test took.
func (t *tally) addRun(run *tally) {
	for path, n := range run.counts {
		t.add(path, min(n, 1))
	}
}

func (t *tally) String() string {
	var b strings.Builder
	for _, path := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&b, "%7d  %s\n", t.counts[path], path)
	}
	return b.String()
}

// readMetrics gives the counters and gauges, each by its name and label values.
func (p *process) readMetrics() map[string]int {
	p.stateMu.Lock()
	registry := p.metrics
	p.stateMu.Unlock()
	families, err := registry.Gather()
	if err != nil {
		p.t.Error(err)
	}
	values := map[string]int{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := family.GetName()
			for _, label := range m.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = int(m.GetCounter().GetValue() + m.GetGauge().GetValue())
		}
	}
	return values
}

func (p *process) metric(name string) int { return p.readMetrics()[name] }

func (p *process) leads() bool { return p.ctx.Err() == nil && p.metric("varve_journal_sequencer") == 1 }

func (p *process) countMetrics() {
	for name, value := range p.readMetrics() {
		if strings.Contains(name, "_total") {
			p.paths.add(name, value)
		}
	}
}

// note puts what the test itself did in the log, and so in the tally.
func (c *cluster) note(what string, subjects ...any) {
	c.log.Named("test").Info(what, zap.Any("of", subjects))
}

// repairs are what a frontend says when it finds its own disk spoiled.
var repairs = []string{
	"a cached segment is damaged; reading it from the bucket instead", "the local index is damaged; rebuilding it from the bucket",
}

// alarms are words that it may not log otherwise: no fault damages the stores.
var alarms = []string{"damaged", "corrupt", "disagrees", "rebuilding", "backup", "disk"}

func (c *cluster) reviewLog() {
	for _, entry := range c.logged.All() {
		c.paths.add(entry.Message, 1)
		if entry.Level < zap.WarnLevel || c.spoiled.Load() && slices.Contains(repairs, entry.Message) {
			continue
		}
		line := fmt.Sprint(entry.Message, entry.ContextMap())
		if slices.ContainsFunc(alarms, func(word string) bool { return strings.Contains(line, word) }) {
			c.t.Errorf("%s logged: %s", entry.LoggerName, line)
		}
	}
}

func (c *cluster) transcript() string {
	entries := c.logged.All()
	if *onlySeed == 0 {
		entries = entries[max(0, len(entries)-transcriptLines):]
	}
	var b strings.Builder
	for _, e := range entries {
		fmt.Fprintf(&b, "%s %-12s %s %v\n", e.Time.UTC().Format("15:04:05.000"), e.LoggerName, e.Message, e.ContextMap())
	}
	return b.String()
}
