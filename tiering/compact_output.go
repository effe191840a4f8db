package tiering

import (
	"context"
	"maps"
	"slices"

	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/buffer"
	"varve/storage/journal"
	"varve/storage/segment"
)

// compactedBatchSize is where a batch of surviving records ends, before compression.
const compactedBatchSize = 256 << 10

// rebatcher packs a partition's surviving records into plain batches that keep
// their offsets, timestamps and codec. Each batch spans the gap after its last
// record, so that batches still follow each other without a hole.
type rebatcher struct {
	stream    *archiveStream
	partition index.Partition
	step      int64 // of retention; see retentionSteps

	builder   batch.Builder
	scratch   []byte
	base      index.Offset // of the batch being built
	options   batch.BuildOptions
	timestamp int64 // of its last record
	committed int64 // of the extent being read
}

// enter begins an input extent.
func (r *rebatcher) enter(ctx context.Context, e index.Extent) {
	if r.step > 0 && r.committed/r.step != e.Committed/r.step && r.builder.Len() > 0 {
		r.flush(ctx, e.Base)
		r.stream.sealed = true
	}
	r.committed = e.Committed
	r.stream.consume(e.Segment)
}

func (r *rebatcher) add(ctx context.Context, from batch.Batch, record batch.Record) {
	offset, options := index.Offset(record.Offset), batch.BuildOptions{Codec: from.Codec(), LogAppendTime: from.LogAppendTime()}
	size := r.builder.Len() + len(record.Key) + len(record.Value)
	fits := options == r.options && size < compactedBatchSize && (!options.LogAppendTime || record.Timestamp == r.timestamp)
	if r.builder.Len() > 0 && !fits || offset-r.base >= batch.MaxSpan {
		r.flush(ctx, offset)
	}
	r.options, r.timestamp = options, record.Timestamp
	r.builder.Add(record, int32(offset-r.base))
}

// flush writes batches up to an offset; they are empty if no record survived.
func (r *rebatcher) flush(ctx context.Context, next index.Offset) {
	for r.base < next {
		if r.builder.Len() == 0 {
			r.options = batch.BuildOptions{}
		}
		span := min(next-r.base, batch.MaxSpan)
		b := r.builder.Finish(r.scratch, int32(span), r.options)
		b.Place(int64(r.base))
		r.stream.append(ctx, r.partition, b, r.committed)
		r.scratch, r.base = b, r.base+span
	}
}

// archiveStream writes batches into archives as they come, and swaps them in.
type archiveStream struct {
	*merger
	session *journal.Session
	planned journal.Position
	err     error // the first failure; nothing is written after it

	id     segment.ID
	object []byte // the archive being filled, pooled; nil if there is none
	sealed bool   // the next batch starts an extent
	inRun  bool

	// Since the last swap.
	inputs  map[segment.ID]bool
	outputs []index.Output
	runs    []index.Run
	cleaned []index.Cleaning
	extents int
}

// consume notes a segment whose extents the next swap replaces.
func (s *archiveStream) consume(id segment.ID) {
	if s.inputs == nil {
		s.inputs = map[segment.ID]bool{}
	}
	if id.Kind != segment.Marker {
		s.inputs[id] = true
	}
}

func (s *archiveStream) append(ctx context.Context, p index.Partition, b batch.Batch, committed int64) {
	if int64(len(s.object)+len(b)) > s.sizes.archive {
		s.upload(ctx)
	}
	if s.object == nil {
		var header []byte
		s.id, header = s.nextArchive(s.session)
		s.object = append(buffer.Get(int(s.sizes.archive))[:0], header...)
	}
	base := index.Offset(b.BaseOffset())
	e := index.Extent{
		Base: base, Next: base + index.Offset(b.Span()), Segment: s.id, Start: int64(len(s.object)), Size: int64(len(b)),
		MaxTimestamp: b.MaxTimestamp(), Committed: committed,
	}
	s.object = append(s.object, b...)
	if !s.inRun {
		s.runs, s.inRun = append(s.runs, index.Run{Partition: p}), true
	}
	run := &s.runs[len(s.runs)-1]
	if n := len(run.Extents); n == 0 || s.sealed || !run.Extents[n-1].Absorb(e) {
		run.Extents, s.extents, s.sealed = append(run.Extents, e), s.extents+1, false
	}
}

func (s *archiveStream) endRun(progress index.Cleaning) {
	s.cleaned, s.inRun = append(s.cleaned, progress), false
}

func (s *archiveStream) isRunEnded() bool { return !s.inRun && len(s.cleaned) > 0 }

// isLarge reports whether the next run might not fit in the same command.
func (s *archiveStream) isLarge() bool {
	return s.extents > maxStagePieces/4 || len(s.inputs) > maxStagePieces
}

func (s *archiveStream) upload(ctx context.Context) {
	if s.object == nil {
		return
	}
	if s.err == nil {
		s.outputs = append(s.outputs, index.Output{Number: s.id.Number, Size: int64(len(s.object)), Level: index.Settled})
		s.err = s.store(ctx, s.id, s.object)
		s.metrics.compactedBytes.Add(float64(len(s.object)))
	}
	buffer.Put(s.object)
	s.object = nil
}

// swap commits the runs that have ended. It gives errOverlapped if any was refused.
func (s *archiveStream) swap(ctx context.Context) error {
	if s.upload(ctx); s.err != nil || len(s.runs) == 0 {
		return s.err
	}
	defer s.close()
	result, err := index.Submit(s.session, &index.Swap{
		Planned: s.planned, Inputs: slices.SortedFunc(maps.Keys(s.inputs), segment.ID.Compare), Outputs: s.outputs, Runs: s.runs, Cleaned: s.cleaned,
	}, nil).Wait(ctx)
	if err == nil && slices.ContainsFunc(result.Each, func(p index.Placement) bool { return p.Refusal != 0 }) {
		return errOverlapped
	}
	return err
}

// close lets go of all since the last swap.
func (s *archiveStream) close() {
	for _, o := range s.outputs {
		s.disk.committed(segment.ID{Kind: segment.Archive, Owner: s.session.Incarnation, Number: o.Number})
	}
	buffer.Put(s.object)
	s.object, s.inputs, s.outputs, s.runs, s.cleaned, s.extents = nil, nil, nil, nil, nil, 0
}
