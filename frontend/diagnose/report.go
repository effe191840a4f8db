package diagnose

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"varve/index"
	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/segment"
)

// maxSpans is how many ranges of offsets one report names.
const maxSpans = 100_000

// Report is the outcome of verifying, backing up or restoring.
type Report struct {
	Cluster  cluster.ID
	Position journal.Position // of the state that it speaks of
	// Points is a backup's restore points, ascending.
	Points []journal.Position

	Entries, Checkpoints   int // that were read
	Topics, Partitions     int
	Offsets, Objects       int64 // that the state holds, and is held in
	ObjectsRead, BytesRead int64
	ObjectsPruned          int
	// Unsettled means that the newest objects were merged away before they could be checked.
	Unsettled bool

	Findings []*Finding
	spans    int
}

// Finding is one thing that is wrong.
type Finding struct {
	Object, Problem string
	Effect, Fix     string
	Spans           []Span
	MoreSpans       int // that there was no room for
}

// Span is the offsets [From, Next) of a partition. Next is -1 if they have no known end.
type Span struct {
	Topic      string
	Partition  int32
	From, Next index.Offset
}

const (
	checkpointFolder = "checkpoints/"

	noRecordsLost = "No records are affected."
	unreadable    = "A fetch that reaches these offsets fails."
	putBack       = "Put a copy back at its key, from a backup or the bucket's versions"
	orRestore     = "; or restore a backup with `varve restore`."
)

// finding gives the one about an object, which it adds if need be.
func (rep *Report) finding(byObject map[string]*Finding, f Finding) *Finding {
	if byObject[f.Object] == nil {
		byObject[f.Object] = &f
		rep.Findings = append(rep.Findings, &f)
	}
	return byObject[f.Object]
}

func (rep *Report) affect(f *Finding, s Span) {
	if n := len(f.Spans); n > 0 {
		if last := &f.Spans[n-1]; last.Topic == s.Topic && last.Partition == s.Partition && last.Next == s.From {
			last.Next = s.Next
			return
		}
	}
	if rep.spans++; rep.spans > maxSpans {
		f.MoreSpans++
	} else {
		f.Spans = append(f.Spans, s)
	}
}

// report sums up the state, and says which of its offsets each fault takes away.
func (r *replica) report(ctx context.Context) (*Report, error) {
	rep := &Report{
		Cluster: r.cluster, Position: r.audit.Position(), Entries: r.audit.Entries, Checkpoints: r.audit.Checkpoints,
		ObjectsRead: r.read.objects, BytesRead: r.read.bytes,
	}
	byObject := map[string]*Finding{}
	for _, fault := range r.audit.Faults {
		rep.finding(byObject, r.explain(fault))
	}
	starts, err := r.surveyPartitions(rep)
	if err != nil {
		return nil, err
	}
	objects := map[segment.ID]bool{}
	err = r.eachExtent(ctx, func(topic *index.Topic, number int32, e index.Extent) {
		span := Span{topic.Name, number, max(e.Base, starts[topic.Partition(number)]), e.Next}
		if e.Size == 0 {
			rep.affect(rep.finding(byObject, Finding{
				Object: "the index", Problem: "its extents leave a gap or overlap", Effect: unreadable,
				Fix: "This is a fault in Varve: keep the checkpoints and the journal, and report it" + orRestore,
			}), span)
		}
		if !isStored(e) {
			return
		}
		objects[e.Segment] = true
		if d := r.checked[e.Segment]; d != nil {
			f := rep.finding(byObject, Finding{Object: e.Segment.Key(), Problem: d.problem, Effect: noRecordsLost, Fix: putBack + "."})
			if d.touches(e) {
				f.Effect, f.Fix = unreadable, putBack+"; or give up each partition's records through these with `varve topic trim`."
				rep.affect(f, span)
			}
		}
	})
	rep.Objects = int64(len(objects))
	slices.SortStableFunc(rep.Findings, func(a, b *Finding) int { return strings.Compare(a.Object, b.Object) })
	return rep, err
}

// surveyPartitions counts them and gives their starts. If the journal is broken, it
// adds to the finding at fault those that were written to beyond the break.
func (r *replica) surveyPartitions(rep *Report) (map[index.Partition]index.Offset, error) {
	var culprit *Finding
	if i := slices.IndexFunc(r.audit.Faults, r.stops); i >= 0 {
		culprit = rep.Findings[i]
	}
	stranded := maps.Clone(r.stranded)
	maps.DeleteFunc(stranded, func(_ index.Partition, p journal.Position) bool { return p <= r.audit.Position() })
	starts := map[index.Partition]index.Offset{}
	for _, topic := range r.index.Topics() {
		rep.Topics++
		for number := range topic.Partitions {
			p := topic.Partition(number)
			bounds, err := r.index.Bounds(p)
			if err != nil {
				return nil, err
			}
			starts[p], rep.Partitions, rep.Offsets = bounds.Start, rep.Partitions+1, rep.Offsets+int64(bounds.Next-bounds.Start)
			if culprit != nil && stranded[p] > 0 {
				rep.affect(culprit, Span{topic.Name, number, bounds.Next, -1})
				delete(stranded, p)
			}
		}
	}
	if culprit != nil && len(stranded) > 0 {
		culprit.Effect += fmt.Sprintf(" Later entries also write to partitions that were made after it: %d.", len(stranded))
	}
	return starts, nil
}

// stops reports whether a fault is one that no checkpoint leads past.
func (r *replica) stops(f journal.Fault) bool {
	return r.audit.Stuck() && f.Position > r.audit.Position()
}

func (r *replica) explain(fault journal.Fault) Finding {
	f := Finding{Object: fault.Key, Problem: fault.Problem, Effect: noRecordsLost, Fix: putBack + "."}
	isCheckpoint := fault.Position == 0 && strings.HasPrefix(fault.Key, checkpointFolder)
	switch {
	case r.isBackup:
		f.Effect, f.Fix = "This restore point cannot be used.", "Delete its checkpoint, and run `varve backup` again."
	case isCheckpoint && r.audit.Stuck():
		f.Effect, f.Fix = "No frontend can start, so every offset of every topic is affected.", putBack+orRestore
	case isCheckpoint:
		f.Effect += " The journal and the other checkpoints give the same state."
		f.Fix = "Delete it. The sequencer takes new checkpoints by itself."
	case r.stops(fault):
		f.Effect = "No frontend can start. What it held is unknown: any partition may have lost records from its end on."
		f.Fix = putBack + orRestore
	case fault.Anchor:
		f.Effect, f.Fix = "No frontend can start, since the newest checkpoint ends on this entry.", putBack+orRestore
	case fault.Position > 0:
		f.Effect += " A later checkpoint leads past it."
		f.Fix = putBack + ", or leave it to be collected."
	default:
		f.Fix = "Leave it: only its key counts, and the next collection replaces it."
	}
	return f
}
