package tiering

import (
	"slices"
	"time"

	"varve/index"
	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/segment"
)

const (
	mergeService = journal.Service("merge")

	mergeTimeout = 15 * time.Minute
	// A compaction rewrites whole partitions, however large.
	compactionTimeout = 24 * time.Hour
)

// job asks a frontend to rewrite all that is alive in some segments, or else to
// compact some partitions.
type job struct {
	Planned journal.Position
	Level   index.Level // of the archives for runs that are still small
	Inputs  []segment.ID
	Compact []index.Partition

	damaged []segment.ID // as the worker has found
}

func (j *job) Code(c *codec.Codec) {
	codec.Uint(c, &j.Planned)
	codec.Uint(c, &j.Level)
	segment.CodeList(c, &j.Inputs)
	codec.List(c, &j.Compact)
}

// subjects lists what no other job should be given meanwhile.
func (j *job) subjects() (subjects []any) {
	for _, id := range j.Inputs {
		subjects = append(subjects, id)
	}
	for _, p := range j.Compact {
		subjects = append(subjects, p)
	}
	return subjects
}

func (j *job) isEmpty() bool { return len(j.Inputs)+len(j.Compact) == 0 }

func (j *job) compacts() bool { return len(j.Compact) > 0 }

func (j *job) isDamaged(id segment.ID) bool { return slices.Contains(j.damaged, id) }

func (j *job) timeout() time.Duration {
	if j.compacts() {
		return compactionTimeout
	}
	return mergeTimeout
}
