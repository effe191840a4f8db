// Package pulse keeps each frontend's last minutes of traffic in memory, and
// gathers them over the peer links, so that any frontend can show the whole
// cluster. Nothing of it is written to the bucket.
package pulse

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/objstore"
)

// Step is the time that one Sample covers.
const Step = 2 * time.Second

const (
	keptSamples = 300
	// patience is how long the sequencer waits for a frontend's report.
	patience = time.Second

	reportService = journal.Service("pulse")
	gatherService = journal.Service("pulses")
)

// Config is what a Pulse is made of.
type Config struct {
	Journal     *journal.Journal
	Stores      []*objstore.Store // each once
	PeerAddress string
	Connections func() int64
	CachedBytes func() int64
}

// Pulse is one frontend's recent traffic.
type Pulse struct {
	cfg    Config
	office atomic.Pointer[journal.Office] // while this frontend is the sequencer

	produced, fetched atomic.Int64
	acknowledged      [buckets]atomic.Uint32

	mu            sync.Mutex  // guards the rest
	timer         *time.Timer // nil unless it is started
	started       time.Time
	samples       []Sample // oldest first
	writes, reads int64    // at the last sample
}

// New makes a Pulse. Call it before the journal is started.
func New(cfg Config) *Pulse {
	p := &Pulse{cfg: cfg, started: time.Now()}
	cfg.Journal.Handle(reportService, func(context.Context, []byte) ([]byte, error) { return codec.Append(nil, p.report()), nil })
	cfg.Journal.Handle(gatherService, p.serveAll)
	cfg.Journal.WhileLeading(func(ctx context.Context, office *journal.Office) {
		p.office.Store(office)
		<-ctx.Done()
		p.office.Store(nil)
	})
	return p
}

// Start takes samples until Close. It leaves out the requests of start-up, which
// say nothing of what a month will cost.
func (p *Pulse) Start() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.billed()
	p.started, p.timer = time.Now(), time.AfterFunc(Step, p.sample)
}

// billed gives the requests since it was last called. The caller holds mu.
func (p *Pulse) billed() (writes, reads int64) {
	writes, reads = -p.writes, -p.reads
	for _, store := range p.cfg.Stores {
		w, r := store.Billed()
		writes, reads = writes+w, reads+r
	}
	p.writes, p.reads = p.writes+writes, p.reads+reads
	return writes, reads
}

// Close stops the sampling.
func (p *Pulse) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
}

// Produced counts a produce that was acknowledged after some time.
func (p *Pulse) Produced(bytes int, took time.Duration) {
	p.produced.Add(int64(bytes))
	p.acknowledged[bucketOf(took)].Add(1)
}

// Fetched counts bytes on their way to a consumer.
func (p *Pulse) Fetched(bytes int) { p.fetched.Add(int64(bytes)) }

func (p *Pulse) sample() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return
	}
	p.timer.Reset(Step - time.Since(p.started)%Step) // so that delays do not add up
	s := Sample{ProducedBytes: p.produced.Swap(0), FetchedBytes: p.fetched.Swap(0)}
	s.BucketWrites, s.BucketReads = p.billed()
	for i := range p.acknowledged {
		s.Acknowledged[i] = p.acknowledged[i].Swap(0)
	}
	if len(p.samples) == keptSamples {
		p.samples = slices.Delete(p.samples, 0, 1)
	}
	p.samples = append(p.samples, s)
}

func (p *Pulse) report() *Report {
	r := &Report{
		Sequencer: p.office.Load() != nil, PeerAddress: p.cfg.PeerAddress,
		Connections: p.cfg.Connections(), CachedBytes: p.cfg.CachedBytes(),
	}
	r.Host, _ = os.Hostname() // without one, the address names it
	p.mu.Lock()
	r.Samples, r.UptimeSeconds = slices.Clone(p.samples), int64(time.Since(p.started).Seconds())
	p.mu.Unlock()
	slices.Reverse(r.Samples)
	return r
}

// serveAll asks every frontend, on the sequencer.
func (p *Pulse) serveAll(ctx context.Context, _ []byte) ([]byte, error) {
	office := p.office.Load()
	if office == nil {
		return nil, journal.ErrDeposed
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	workers := office.Workers()
	reports := make(Reports, len(workers))
	var asking sync.WaitGroup
	for i, worker := range workers {
		asking.Go(func() {
			if body, err := worker.Call(ctx, reportService, nil); err != nil || codec.Decode(body, &reports[i]) != nil {
				reports[i] = Report{Silent: true}
			}
			reports[i].Node = worker.Node.String()
		})
	}
	asking.Wait()
	slices.SortFunc(reports, func(a, b Report) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.PeerAddress, b.PeerAddress), cmp.Compare(a.Node, b.Node))
	})
	return codec.Append(nil, &reports), nil
}

// Gather gives the report of every frontend that is linked to the sequencer. A
// frontend that is read-only, or gets no answer from it, gives only its own.
func (p *Pulse) Gather(ctx context.Context) (reports Reports, whole bool) {
	if !p.cfg.Journal.ReadOnly() {
		ctx, cancel := context.WithTimeout(ctx, 2*patience)
		defer cancel()
		if body, err := p.cfg.Journal.CallSequencer(ctx, gatherService, nil); err == nil && codec.Decode(body, &reports) == nil {
			return reports, true
		}
	}
	return Reports{*p.report()}, false
}
