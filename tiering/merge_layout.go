package tiering

import (
	"iter"

	"varve/index"
	"varve/storage/segment"
)

const (
	// maxStagePieces keeps a swap within one command.
	maxStagePieces = 10_000
	// retentionSteps is how finely retention by time can cut: records that were
	// committed in different steps of the period never share an extent.
	retentionSteps = 8
)

// piece is consecutive extents of a partition that become one.
type piece struct {
	partition index.Partition
	inputs    []index.Extent
	merged    index.Extent // its place is set by pack
	level     index.Level
}

// cutPieces divides runs into pieces. Those of small runs get the given level,
// to be merged again; the others are settled.
func cutPieces(runs []index.Run, policies map[index.TopicID]index.Policy, level index.Level, sizes sizes) (pieces []piece) {
	for _, run := range runs {
		policy := policies[run.Partition.Topic]
		runLevel := level
		if run.Size() >= sizes.smallRun {
			runLevel = index.Settled
		}
		first := 0
		for i, e := range run.Extents {
			e.Segment, e.Start = segment.ID{}, 0
			if i > 0 {
				last := &pieces[len(pieces)-1]
				e.Start = last.merged.End()
				together := sameStep(policy.RetentionMillis/retentionSteps, last.merged.Committed, e.Committed) &&
					sameStep(policy.LagStep(), last.merged.Committed, e.Committed)
				if together && last.merged.Size+e.Size <= sizes.archive/16 && last.merged.Absorb(e) {
					last.inputs = run.Extents[first : i+1]
					continue
				}
			}
			first, e.Start = i, 0
			pieces = append(pieces, piece{run.Partition, run.Extents[i : i+1], e, runLevel})
		}
	}
	return pieces
}

// sameStep reports whether two times fall in one step, which may be none.
func sameStep(step, a, b int64) bool { return step <= 0 || a/step == b/step }

// stages divides pieces into those that are rewritten and swapped together.
// Archives are sorted as pieces are, so each stage reads its own part of them.
func stages(pieces []piece, sizes sizes) iter.Seq[[]piece] {
	return func(yield func([]piece) bool) {
		for len(pieces) > 0 {
			n, bytes := 0, int64(0)
			for ; n < len(pieces) && n < maxStagePieces && bytes < 2*sizes.window; n++ {
				bytes += pieces[n].merged.Size
			}
			if !yield(pieces[:n]) {
				return
			}
			pieces = pieces[n:]
		}
	}
}

// archive is an object to be written.
type archive struct {
	id     segment.ID
	header []byte
	size   int64
	level  index.Level
	pieces []*piece
}

// pack places pieces, in order, in archives of one level each.
func pack(pieces []piece, maxSize int64, name func() (segment.ID, []byte)) (archives []archive) {
	open := map[index.Level]int{}
	for i := range pieces {
		p := &pieces[i]
		at, isOpen := open[p.level]
		if !isOpen || archives[at].size+p.merged.Size > maxSize {
			id, header := name()
			at, archives = len(archives), append(archives, archive{id: id, header: header, size: int64(len(header)), level: p.level})
			open[p.level] = at
		}
		a := &archives[at]
		p.merged.Segment, p.merged.Start = a.id, a.size
		a.size, a.pieces = a.size+p.merged.Size, append(a.pieces, p)
	}
	return archives
}

// runsOf gives placed pieces as runs.
func runsOf(pieces []piece) (runs []index.Run) {
	for i, p := range pieces {
		if i == 0 || pieces[i-1].partition != p.partition || pieces[i-1].merged.Next != p.merged.Base {
			runs = append(runs, index.Run{Partition: p.partition})
		}
		run := &runs[len(runs)-1]
		run.Extents = append(run.Extents, p.merged)
	}
	return runs
}
