package tiering

import (
	"context"
	"fmt"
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

// rebatcher packs surviving records into plain batches that keep their offsets,
// timestamps and codec. Batches still follow each other without a hole: each spans
// the gap before its first record. Only the last of a run reaches past its last
// record, since some clients go on from there, and cross such a gap by one offset
// a fetch until records follow. An empty batch there would be worse: on an answer
// with nothing else, kafka-go reads the partition again from its start.
type rebatcher struct {
	stream  *archiveStream
	builder batch.Builder
	scratch []byte

	partition index.Partition
	step      int64 // of retention; see retentionSteps
	reading   int64 // when the extent being read was committed
	committed int64 // the same, for the batch being built

	// Of the batch being built.
	base, next index.Offset
	options    batch.BuildOptions
	timestamp  int64 // of its last record
}

// begin turns to a partition.
func (r *rebatcher) begin(k *cleaning) {
	r.partition, r.step, r.base = k.Partition, k.policy.RetentionMillis/retentionSteps, k.Extents[0].Base
}

// enter turns to an input extent.
func (r *rebatcher) enter(e index.Extent) {
	r.reading = e.Committed
	r.stream.consume(e.Segment)
}

// keepStep starts an extent if what comes next belongs to another step of retention.
func (r *rebatcher) keepStep(ctx context.Context) {
	if !sameStep(r.step, r.committed, r.reading) {
		r.flush(ctx)
		r.stream.sealed = true
	}
	r.committed = r.reading
}

func (r *rebatcher) add(ctx context.Context, from batch.Batch, record batch.Record) {
	offset, options := index.Offset(record.Offset), batch.BuildOptions{Codec: from.Codec(), LogAppendTime: from.LogAppendTime()}
	size := len(record.Key) + len(record.Value)
	for _, h := range record.Headers {
		size += len(h.Key) + len(h.Value) + 2
	}
	r.keepStep(ctx)
	switch {
	case offset-r.base >= batch.MaxSpan, size > batch.MaxDecompressedBytes/2: // even its offset might not fit
		r.skipTo(ctx, offset)
	case options != r.options, r.builder.Len()+size > compactedBatchSize, options.LogAppendTime && record.Timestamp != r.timestamp:
		r.flush(ctx)
	}
	r.next, r.options, r.timestamp = offset+1, options, record.Timestamp
	r.builder.Add(record, int32(offset-r.base))
}

// isEmpty reports whether no record has been added since a run last ended.
func (r *rebatcher) isEmpty() bool { return r.builder.Len() == 0 }

// flush writes the batch being built, if it has a record.
func (r *rebatcher) flush(ctx context.Context) {
	if r.builder.Len() > 0 {
		r.write(ctx, r.next, r.options)
	}
}

// endAt ends a run at an offset.
func (r *rebatcher) endAt(ctx context.Context, next index.Offset) {
	if r.builder.Len() > 0 && next-r.base <= batch.MaxSpan {
		r.write(ctx, next, r.options)
		return
	}
	r.keepStep(ctx)
	r.skipTo(ctx, next)
}

// skipTo flushes, and writes empty batches up to an offset.
func (r *rebatcher) skipTo(ctx context.Context, next index.Offset) {
	for r.flush(ctx); r.base < next; {
		r.write(ctx, min(next, r.base+batch.MaxSpan), batch.BuildOptions{})
	}
}

func (r *rebatcher) write(ctx context.Context, next index.Offset, options batch.BuildOptions) {
	b := r.builder.Finish(r.scratch, int32(next-r.base), options)
	b.Place(int64(r.base))
	r.stream.append(ctx, r.partition, b, r.committed)
	r.scratch, r.base = b, next
}

// archiveStream writes batches into archives as they come, and swaps them in.
type archiveStream struct {
	*merger
	session *journal.Session
	planned journal.Position
	err     error // the first failure; nothing is written after it

	hasTurn bool
	id      segment.ID
	object  []byte // the archive being filled, pooled; nil if there is none
	sealed  bool   // the next batch starts an extent

	// Since the last swap.
	inputs  map[segment.ID]bool
	outputs []index.Output
	runs    []index.Run
	cleaned []index.Cleaning // of the runs that have ended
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
	if s.err == nil && !s.hasTurn {
		s.err = s.turn.Acquire(ctx, 1)
		s.hasTurn = s.err == nil
	}
	if s.err != nil {
		return
	}
	if s.object == nil {
		var header []byte
		s.id, header = s.nextArchive(s.session)
		s.object = buffer.Get(int(s.sizes.archive))
		s.object = append(s.object[:0], header...)
	}
	base := index.Offset(b.BaseOffset())
	e := index.Extent{
		Base: base, Next: base + index.Offset(b.Span()), Segment: s.id, Start: int64(len(s.object)), Size: int64(len(b)),
		MaxTimestamp: b.MaxTimestamp(), Committed: committed,
	}
	s.object = append(s.object, b...)
	if len(s.runs) == len(s.cleaned) {
		s.runs = append(s.runs, index.Run{Partition: p})
	}
	run := &s.runs[len(s.runs)-1]
	if n := len(run.Extents); n == 0 || s.sealed || !run.Extents[n-1].Absorb(e) {
		run.Extents, s.extents, s.sealed = append(run.Extents, e), s.extents+1, false
	}
}

func (s *archiveStream) endRun(progress index.Cleaning) { s.cleaned = append(s.cleaned, progress) }

// isLarge reports whether the next run might not fit in the same command.
func (s *archiveStream) isLarge() bool {
	return s.extents > maxStagePieces/4 || len(s.inputs) > maxStagePieces
}

func (s *archiveStream) upload(ctx context.Context) {
	if s.object == nil {
		return
	}
	s.outputs = append(s.outputs, index.Output{Number: s.id.Number, Size: int64(len(s.object)), Level: index.Settled})
	header := segment.Header(s.cfg.Cluster, s.id)
	if s.err = s.store(ctx, s.id, header, s.object[len(header):]); s.err == nil {
		s.metrics.compactedBytes.Add(float64(len(s.object)))
	}
	buffer.Put(s.object)
	s.object = nil
}

// swap commits the runs, which have all ended, and reports whether the last was
// taken. One is refused if its partition was trimmed, deleted or rewritten meanwhile.
func (s *archiveStream) swap(ctx context.Context) (taken bool, err error) {
	defer s.close()
	if s.upload(ctx); s.err != nil || len(s.runs) == 0 {
		return false, s.err
	}
	result, err := index.Submit(s.session, &index.Swap{
		Planned: s.planned, Inputs: slices.SortedFunc(maps.Keys(s.inputs), segment.ID.Compare), Outputs: s.outputs, Runs: s.runs, Cleaned: s.cleaned,
	}, nil).Wait(ctx)
	if err != nil {
		return false, fmt.Errorf("swap in the compacted archives: %w", err)
	}
	return result.Each[len(s.runs)-1].Refusal == 0, nil
}

// close lets go of all since the last swap.
func (s *archiveStream) close() {
	for _, o := range s.outputs {
		s.disk.committed(segment.ID{Kind: segment.Archive, Owner: s.session.Incarnation, Number: o.Number})
	}
	if s.hasTurn {
		s.turn.Release(1)
	}
	buffer.Put(s.object)
	*s = archiveStream{merger: s.merger, session: s.session, planned: s.planned, err: s.err}
}
