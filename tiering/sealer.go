package tiering

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"varve/index"
	"varve/storage/segment"
)

const (
	uploadSlots = 6
	// maxUnanswered bounds the commits in flight when segments are tiny.
	maxUnanswered = 4096
	// maxUnmergedSegments is the debt, in segments, at which produce waits.
	maxUnmergedSegments = 100_000
	debtPoll            = 20 * time.Millisecond
)

// inlineBudget is how much of a frontend's data a journal store is asked to carry.
type inlineBudget struct {
	bytesPerSecond int64
	// kept bounds the inline bytes of the whole cluster that are not yet collected.
	kept int64
}

func (t *Tiers) inlineBudget() inlineBudget {
	if t.cfg.JournalStore.MaxObjectSize() < 64<<20 {
		// A store of small objects, as etcd is, also has a small quota.
		return inlineBudget{8 * t.sizes.inline, 512 * t.sizes.inline}
	}
	if t.cfg.JournalStore.KeepsFiles() {
		// Each file costs two syncs, which an upload would double, and no network is spared.
		return inlineBudget{512 * t.sizes.inline, 8192 * t.sizes.inline}
	}
	return inlineBudget{24 * t.sizes.inline, 8192 * t.sizes.inline}
}

// sealer is a Writer's goroutine. It decides when the active segment is sealed
// and how it travels, and hands commits to the journal in order.
type sealer struct {
	*Writer
	budget  inlineBudget
	tokens  *rate.Limiter // of inline bytes
	number  uint64        // of the last uploaded segment
	uploads sync.WaitGroup

	unsubmitted []*draft // sealed, and behind an upload or being one
	unanswered  []*draft
	lastUpload  time.Time // when it began
	indebted    bool

	uploading  atomic.Int32
	uploadTime atomic.Int64 // typical, in nanoseconds
}

func newSealer(w *Writer) *sealer {
	budget := w.tiers.inlineBudget()
	s := &sealer{Writer: w, budget: budget, tokens: rate.NewLimiter(rate.Limit(budget.bytesPerSecond), int(4*w.tiers.sizes.inline))}
	s.uploadTime.Store(int64(w.tiers.cfg.Bucket.CreateTime()))
	return s
}

func (s *sealer) run() {
	ctx, cancel := context.WithCancel(s.tiers.ctx)
	defer s.giveUp()
	defer cancel()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		var answered <-chan struct{}
		if len(s.unanswered) > 0 {
			answered = s.unanswered[0].pending.Done()
		}
		select {
		case <-ctx.Done():
			return
		case <-s.session.Done():
			return
		case <-answered:
			if !s.answer() {
				return
			}
		case <-s.wake:
		case <-timer.C:
		}
		if wait := s.sealDue(ctx); wait > 0 {
			timer.Reset(wait)
		}
		s.submitStored()
	}
}

// sealDue seals what should be, and says how long until more might.
//
// With no upload in flight the active segment is sealed at once, so a lone record
// waits for no timer. Otherwise it waits until it is full or half an upload's time
// has passed, which costs a quarter of an upload in latency and bounds the rate
// of small objects.
func (s *sealer) sealDue(ctx context.Context) time.Duration {
	for s.uploading.Load() < uploadSlots && len(s.unsubmitted)+len(s.unanswered) < maxUnanswered {
		usage := s.tiers.index.Usage()
		if s.mustWaitForMerge(usage) {
			return debtPoll
		}
		var wait time.Duration
		if s.uploading.Load() > 0 {
			wait = time.Duration(s.uploadTime.Load())/2 - time.Since(s.lastUpload)
		}
		d, more := s.seal(wait <= 0)
		if d == nil && more {
			return wait
		} else if d == nil {
			return 0
		}
		d.arrange()
		if s.unsubmitted = append(s.unsubmitted, d); !s.fitsInline(d, usage) {
			s.upload(ctx, d)
		}
		if !more {
			return 0
		}
	}
	return 0
}

func (s *sealer) mustWaitForMerge(usage index.Usage) bool {
	indebted := usage.UnmergedBytes > s.tiers.sizes.unmerged || usage.UnmergedSegments > maxUnmergedSegments
	if indebted && !s.indebted {
		s.tiers.metrics.stalls.Inc()
	}
	s.indebted = indebted
	return indebted
}

func (s *sealer) fitsInline(d *draft, usage index.Usage) bool {
	sizes := s.tiers.sizes
	return d.size <= sizes.inline && usage.UnmergedInlineBytes < 3*sizes.inlineWindow && usage.InlineBytes < s.budget.kept &&
		s.tokens.AllowN(time.Now(), int(d.size))
}

func (s *sealer) idOf(d *draft) segment.ID {
	return segment.ID{Kind: segment.Uploaded, Owner: s.session.Incarnation, Number: d.commit.Number}
}

// upload stores a segment in the bucket and on local disk. The store retries
// until it succeeds or the session ends.
func (s *sealer) upload(ctx context.Context, d *draft) {
	s.number++
	d.commit.Number, d.uploaded = s.number, make(chan struct{})
	id := s.idOf(d)
	header := segment.Header(s.tiers.cfg.Cluster, id)
	d.commit.Start = int64(len(header))
	batches := d.batches

	start := time.Now()
	s.lastUpload = start
	s.uploading.Add(1)
	s.uploads.Go(func() {
		defer s.rouse()
		defer s.uploading.Add(-1)
		if s.tiers.store(ctx, id, header, batches...) == nil {
			typical := s.uploadTime.Load()
			s.uploadTime.Store(typical + (min(int64(time.Since(start)), 2*typical+int64(time.Millisecond))-typical)/4)
			close(d.uploaded)
		}
	})
}

// submitStored hands over the commits that no earlier upload holds back.
func (s *sealer) submitStored() {
	for len(s.unsubmitted) > 0 {
		d := s.unsubmitted[0]
		var inline []byte
		if d.uploaded == nil {
			inline = bytes.Join(d.batches, nil)
		} else if !isClosed(d.uploaded) {
			return
		}
		d.pending = index.Submit(s.session, &d.commit, inline)
		s.unsubmitted[0], s.unsubmitted, s.unanswered = nil, s.unsubmitted[1:], append(s.unanswered, d)
	}
}

// answer finishes the segments whose commits were applied. It reports false if
// one has an unknown outcome.
func (s *sealer) answer() bool {
	for len(s.unanswered) > 0 && isClosed(s.unanswered[0].pending.Done()) {
		d := s.unanswered[0]
		result, err := d.pending.Wait(context.Background())
		if err != nil {
			s.tiers.log.Debug("giving up unanswered segments", zap.Error(err))
			return false
		}
		s.tiers.metrics.countSealed(d)
		s.release(d, result)
		s.unanswered[0], s.unanswered = nil, s.unanswered[1:]
	}
	return true
}

func (s *sealer) release(d *draft, result *index.Placements) {
	if d.uploaded != nil {
		s.tiers.disk.committed(s.idOf(d))
	}
	s.finish(d, result)
}

// giveUp ends the writer, once nothing refers to the batches any more.
func (s *sealer) giveUp() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.uploads.Wait()
	s.answer()
	for _, d := range append(s.unanswered, s.unsubmitted...) {
		s.release(d, nil)
	}
	for d, _ := s.seal(true); d != nil; d, _ = s.seal(true) {
		s.finish(d, nil)
	}
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
