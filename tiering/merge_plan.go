package tiering

import (
	"context"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"varve/index"
	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/journal/peer"
	"varve/storage/segment"
)

const (
	// Bounds on one job, which keep its memory and its command small.
	maxJobSegments = 8192
	maxJobBatches  = 400_000

	// fanIn is how many merges' small extents are merged again at once. A quiet
	// partition so has at most this many extents for each eightfold of its age.
	fanIn = 8

	// A segment that has shrunk is rewritten after one grace period if half of
	// it is dead, and after this many whatever is.
	sparseGraces = 288
)

// planner decides, on the sequencer, what to merge and where. It is soft state:
// two jobs that overlap waste work, and the later swap is refused.
type planner struct {
	*Tiers
	office *journal.Office
	jobs   sync.WaitGroup
	ended  chan endedJob

	busy map[lane]bool
	// held gives, for a subject of a job that is running or has failed, the
	// time until which it is left alone.
	held      map[any]time.Time
	lastBytes int64 // unmerged at the last tick
	nextChore time.Time
	compacted index.Partition // the last that was handed out
	complain  rate.Sometimes
}

// lane is a frontend's room for one job. Compaction has its own, or a large
// partition would hold up merging, and in the end produce.
type lane struct {
	worker     peer.NodeID
	compaction bool
}

type endedJob struct {
	job
	worker peer.NodeID
	err    error
}

func (t *Tiers) planMerges(ctx context.Context, office *journal.Office) {
	p := &planner{Tiers: t, office: office, ended: make(chan endedJob), busy: map[lane]bool{}, held: map[any]time.Time{}}
	p.complain.Interval = 5 * time.Second // in an outage, every job fails at once
	defer p.jobs.Wait()
	ticks := time.NewTicker(min(time.Second, t.cfg.MergeInterval/4))
	defer ticks.Stop()
	for quiet := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
			usage := t.index.Usage()
			quiet, p.lastBytes = usage.UnmergedBytes-p.lastBytes < t.cfg.SegmentSize, usage.UnmergedBytes
		case ended := <-p.ended:
			p.release(ended)
		}
		p.assign(ctx, quiet)
	}
}

func (p *planner) assign(ctx context.Context, quiet bool) {
	workers := slices.DeleteFunc(p.office.Workers(), func(w journal.Worker) bool { return p.busy[lane{w.Node, false}] })
	rand.Shuffle(len(workers), func(a, b int) { workers[a], workers[b] = workers[b], workers[a] })
	for _, worker := range workers {
		next := p.choose(quiet, !p.busy[lane{worker.Node, true}])
		if next.isEmpty() {
			continue
		}
		next.Planned = p.cfg.Journal.Position()
		slices.SortFunc(next.Inputs, segment.ID.Compare)
		p.busy[lane{worker.Node, next.compacts()}] = true
		for _, subject := range next.subjects() {
			p.held[subject] = time.Now().Add(next.timeout())
		}
		p.jobs.Go(func() {
			jobCtx, cancel := context.WithTimeout(ctx, next.timeout())
			defer cancel()
			_, err := worker.Call(jobCtx, mergeService, codec.Append(nil, &next))
			select {
			case p.ended <- endedJob{next, worker.Node, err}:
			case <-ctx.Done():
			}
		})
	}
}

// release frees a job's worker and subjects. After a failure the subjects rest,
// so that one bad object or disk does not hold up the others. They also do after
// a compaction, which a worker whose clock is behind may not have found due.
func (p *planner) release(ended endedJob) {
	delete(p.busy, lane{ended.worker, ended.compacts()})
	for _, subject := range ended.subjects() {
		delete(p.held, subject)
		if ended.err != nil || ended.compacts() {
			p.held[subject] = time.Now().Add(p.cfg.MergeInterval / 4)
		}
	}
	if ended.err != nil {
		p.metrics.mergeFailures.Inc()
		p.complain.Do(func() {
			p.log.Warn("a merge failed and will be tried again", zap.Stringer("node", ended.worker), zap.Bool("compaction", ended.compacts()), zap.Error(ended.err))
		})
	}
	for subject, until := range p.held {
		if time.Now().After(until) {
			delete(p.held, subject)
		}
	}
}

func (p *planner) available(match func(*index.Segment) bool) []index.Listed {
	now := time.Now()
	return p.index.Restless(func(id segment.ID, s *index.Segment) bool {
		return !s.Dead() && match(s) && now.After(p.held[id])
	})
}

// choose gives the next job, which is empty if there is none. Tidying comes
// first when it is due, or a busy cluster would never get round to it.
func (p *planner) choose(quiet, mayTidy bool) job {
	if mayTidy && time.Now().After(p.nextChore) {
		if chore := p.chooseChore(); !chore.isEmpty() {
			return chore
		}
		p.nextChore = time.Now().Add(p.cfg.MergeInterval)
	}
	usage := p.index.Usage()
	if usage.UnmergedSegments == 0 {
		return job{}
	}
	fresh := p.available(func(s *index.Segment) bool { return s.Level == index.Fresh })
	window, full := p.window(fresh)
	// Size alone waits for a lull, so that a burst has the machine to itself,
	// unless the debt is halfway to where it would slow produce down.
	pressed := quiet || usage.UnmergedBytes > p.sizes.unmerged/2
	if len(fresh) > 0 && (full && pressed || p.crowdsJournal(fresh) || age(fresh[0].Oldest) >= p.cfg.MergeInterval) {
		return job{Level: 1, Inputs: window}
	}
	return job{}
}

// age is the time since a moment of the journal's.
func age(millis int64) time.Duration { return time.Since(time.UnixMilli(millis)) }

// window takes the oldest segments that one job may have.
func (p *planner) window(segments []index.Listed) (ids []segment.ID, full bool) {
	var bytes, batches int64
	for _, s := range segments {
		ids, bytes, batches = append(ids, s.ID), bytes+s.Size, batches+s.Batches
		if bytes >= p.sizes.window || batches >= maxJobBatches || len(ids) == maxJobSegments {
			return ids, true
		}
	}
	return ids, false
}

// crowdsJournal reports whether inline segments are about to outgrow memory.
func (p *planner) crowdsJournal(fresh []index.Listed) bool {
	var bytes, count int64
	for _, s := range fresh {
		if s.ID.Kind == segment.Inline {
			bytes, count = bytes+s.Size, count+1
		}
	}
	return bytes >= p.sizes.inlineWindow || count >= maxJobSegments
}

// chooseChore gives a level of small extents that is due to be merged again, or
// segments whose dead space is due to be reclaimed, or else partitions to compact.
func (p *planner) chooseChore() job {
	type level struct {
		ids    []segment.ID
		merges map[journal.Position]bool
	}
	var levels [index.Settled]level
	for _, s := range p.available(func(s *index.Segment) bool { return s.Level != index.Fresh && s.Level != index.Settled }) {
		l := &levels[s.Level]
		if l.merges == nil {
			l.merges = map[journal.Position]bool{}
		}
		if len(l.ids) < maxJobSegments && (len(l.merges) < 2*fanIn || l.merges[s.Born]) {
			l.ids, l.merges[s.Born] = append(l.ids, s.ID), true
		}
	}
	for i, l := range levels {
		if len(l.merges) >= fanIn {
			p.log.Debug("merging small extents again", zap.Int("level", i), zap.Int("segments", len(l.ids)))
			return job{Level: index.Level(i + 1), Inputs: l.ids}
		}
	}
	sparse, _ := p.window(p.available(func(s *index.Segment) bool {
		since := age(s.Shrank)
		return s.Level != index.Fresh && s.Shrank != 0 &&
			(since > p.cfg.DeleteGrace && s.Live <= s.Size/2 || since > sparseGraces*p.cfg.DeleteGrace)
	}))
	if len(sparse) > 0 {
		p.log.Debug("reclaiming dead space", zap.Int("segments", len(sparse)))
		return job{Level: 1, Inputs: sparse}
	}
	return job{Compact: p.chooseCompaction()}
}

// chooseCompaction gives partitions that are due, up to about a stage of them. It
// goes on from the last, so that those that are always due starve no others.
func (p *planner) chooseCompaction() (due []index.Partition) {
	var partitions []index.Partition
	policies := map[index.TopicID]index.Policy{}
	for _, topic := range p.index.Topics() {
		policies[topic.ID] = topic.Policy
		for number := int32(0); topic.Policy.Compacts && number < topic.Partitions; number++ {
			partitions = append(partitions, topic.Partition(number))
		}
	}
	slices.SortFunc(partitions, index.Partition.Compare) // as archives are
	first := sort.Search(len(partitions), func(i int) bool { return partitions[i].Compare(p.compacted) > 0 })
	var bytes int64
	now := time.Now()
	for i := 0; i < len(partitions) && bytes < 2*p.sizes.window && len(due) < maxJobSegments; i++ {
		partition := partitions[(first+i)%len(partitions)]
		if now.Before(p.held[partition]) {
			continue
		}
		if size, isDue := p.index.CompactionDue(partition, policies[partition.Topic], now.UnixMilli()); isDue {
			due, bytes, p.compacted = append(due, partition), bytes+size, partition
		}
	}
	slices.SortFunc(due, index.Partition.Compare)
	return due
}
