package index

import (
	"math"

	"varve/storage/codec"
)

// Trim moves partitions' starts forward. Its placements are the new starts.
type Trim struct{ Cuts []Cut }

// Cut is where a partition is to start. ToEnd stands for its end.
type Cut struct {
	Partition Partition
	Start     Offset
}

// MaxCuts is how many cuts are sure to fit one command.
const MaxCuts = 16384

// ToEnd cuts off all that a partition holds when the command is applied.
const ToEnd Offset = -1

// Code implements codec.Value.
func (t *Trim) Code(c *codec.Codec) {
	codec.ListOf(c, &t.Cuts, func(c *codec.Codec, cut *Cut) {
		cut.Partition.Code(c)
		codec.Int(c, &cut.Start)
	})
}

func (*Trim) tag() tag { return trimTag }

func (t *Trim) apply(a *applier) *Placements {
	result := &Placements{Time: a.Time, Each: make([]Placement, len(t.Cuts))}
	for i, cut := range t.Cuts {
		log, refusal := a.log(cut.Partition)
		if log != nil && cut.Start == ToEnd {
			cut.Start = log.Next
		}
		switch {
		case log == nil:
			result.Each[i].Refusal = refusal
		case cut.Start < 0 || cut.Start > log.Next:
			result.Each[i].Refusal = ErrOffsetOutOfRange
		default:
			a.trim(cut.Partition, log, max(cut.Start, log.Start))
			result.Each[i].Offset = log.Start
		}
	}
	a.sweep()
	return result
}

// trim keeps whole an extent that start falls inside. It reads only that one's
// page, and leaves those before it to sweep.
func (a *applier) trim(p Partition, log *partitionLog, start Offset) {
	log.Start = start
	log.Bytes -= a.discardPages(p, log)
	a.replaceExtents(p, log, math.MinInt64, start, nil)
	a.forgetAborts(p, log, math.MinInt64, start)
	a.changed = append(a.changed, p)
}

// Expired gives where a policy wants a partition to start at a time, in Unix
// milliseconds, and whether that is past its present start. As in Kafka, age
// goes by the records' own timestamps, and a size limit is never undershot.
func (ix *Index) Expired(p Partition, policy Policy, now int64) (cut Cut, due bool, err error) {
	cut.Partition = p
	due, err = viewLog(ix, p, func(s *state, log *partitionLog) (bool, error) {
		bytes := log.Bytes
		for e := range s.extentsFrom(p, log, log.Start) {
			newest := e.MaxTimestamp
			if newest < 0 {
				newest = e.Committed
			}
			bytes -= e.Size
			tooOld := policy.RetentionMillis >= 0 && now-newest > policy.RetentionMillis
			tooMuch := policy.RetentionBytes >= 0 && bytes >= policy.RetentionBytes
			if !tooOld && !tooMuch {
				break
			}
			cut.Start = e.Next
		}
		return cut.Start > log.Start, nil
	})
	return cut, due, err
}
