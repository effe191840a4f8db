package index

import "varve/storage/codec"

// cleanliness is how far compaction has got in a partition.
type cleanliness struct {
	// Clean is the offset below which no key has two records.
	Clean Offset
	// Rewrites counts the compacted runs that were swapped in.
	Rewrites int64
	// Graves says since when the tombstones below some offsets have been clean,
	// oldest first. There are at most two: the later one absorbs newer tombstones,
	// so that none waits more than twice its time.
	Graves []grave
}

type grave struct {
	Below Offset
	Since int64
}

func (k *cleanliness) Code(c *codec.Codec) {
	codec.Int(c, &k.Clean)
	codec.Int(c, &k.Rewrites)
	codec.ListOf(c, &k.Graves, func(c *codec.Codec, g *grave) {
		codec.Int(c, &g.Below)
		codec.Int(c, &g.Since)
	})
}

// Cleaning is what a compacted run has achieved. Runs of one partition are
// swapped in order from its start, and none after one that was refused.
type Cleaning struct {
	// Rewrites is the partition's count that the run follows. One made from an
	// earlier state could bring back records that another compaction has dropped.
	Rewrites int64
	Through  Offset // no record below it has been superseded by one below it
	Purged   Offset // tombstones below it were dropped
	// Tombstones is set if it keeps any that were not clean before.
	Tombstones bool
}

// Code implements codec.Value.
func (k *Cleaning) Code(c *codec.Codec) {
	codec.Int(c, &k.Rewrites)
	codec.Int(c, &k.Through)
	codec.Int(c, &k.Purged)
	codec.Bool(c, &k.Tombstones)
}

// cleaned notes that the offsets [from, next) were swapped for compacted ones,
// which hold no aborted records and no markers.
func (a *applier) cleaned(p Partition, log *partitionLog, from, next Offset, k Cleaning) {
	a.forgetAborts(p, log, from, next)
	log.Clean, log.Rewrites = max(log.Clean, min(k.Through, next)), log.Rewrites+1
	for len(log.Graves) > 0 && log.Graves[0].Below <= min(k.Purged, next) {
		log.Graves = log.Graves[1:]
	}
	if k.Tombstones {
		log.Graves = append(log.Graves[:min(len(log.Graves), 1)], grave{log.Clean, a.Time})
	}
}

// Compaction is what there is to compact in a partition.
type Compaction struct {
	Partition    Partition
	Start, Clean Offset
	Rewrites     int64
	// Purge is the offset below which tombstones have been clean for long enough.
	Purge   Offset
	Extents []Extent // from the start; all merged, decided and old enough
	Aborts  []Abort
}

// lagSteps is how finely max.compaction.lag.ms is kept: an extent is dated by its
// last batch, so it spans at most one step of the lag, and is due one step early.
const lagSteps = 8

// LagStep is the longest time that an extent which awaits compaction may span,
// in milliseconds, or zero if any will do.
func (p Policy) LagStep() int64 {
	if !p.Compacts {
		return 0
	}
	return max(p.MaxLagMillis/lagSteps, 1000)
}

// cleanable finds where compaction must stop, and whether it is due. It stops
// short of markers that no merge has written out: the next merge takes them.
func (s *state) cleanable(p Partition, log *partitionLog, policy Policy, now int64) (end, purge Offset, due bool) {
	for _, g := range log.Graves {
		if now-g.Since >= policy.TombstoneMillis {
			purge = g.Below
		}
	}
	var dirty, beyond int64
	var blocked, overdue bool
	end = log.Next
	for e := range s.extentsFrom(p, log, max(log.Start, log.Clean)) {
		young := policy.MinLagMillis > 0 && now-max(e.MaxTimestamp, e.Committed) < policy.MinLagMillis
		blocked = blocked || young || e.Next > log.stable() || s.locate(e).FreshSize > 0
		if blocked || e.isMarker() {
			end, beyond = min(end, e.Base), beyond+e.Size
			continue
		}
		end, dirty, beyond = e.Next, dirty+beyond+e.Size, 0
		overdue = overdue || now-e.Committed > policy.MaxLagMillis-policy.LagStep()
	}
	ripe := dirty > 0 && float64(dirty) >= policy.DirtyRatio*float64(log.Bytes-beyond)
	return end, purge, policy.Compacts && (ripe || overdue || purge > log.Start && purge <= end)
}

// CompactionDue reports whether a policy wants a partition compacted at a time,
// and gives the bytes that it holds.
func (ix *Index) CompactionDue(p Partition, policy Policy, now int64) (bytes int64, due bool) {
	// A partition that is gone, or cannot be read, has nothing due.
	due, _ = viewLog(ix, p, func(s *state, log *partitionLog) (bool, error) {
		_, _, due := s.cleanable(p, log, policy, now)
		bytes = log.Bytes
		return due, nil
	})
	return bytes, due
}

// PlanCompaction gives what a policy wants rewritten at a time. The plan has no
// extents unless compaction is due.
func (ix *Index) PlanCompaction(p Partition, policy Policy, now int64) (Compaction, error) {
	return viewLog(ix, p, func(s *state, log *partitionLog) (Compaction, error) {
		end, purge, due := s.cleanable(p, log, policy, now)
		if !due {
			return Compaction{}, nil
		}
		plan := Compaction{
			Partition: p, Start: log.Start, Clean: log.Clean, Rewrites: log.Rewrites, Purge: purge, Aborts: log.abortsIn(log.Start, end),
		}
		for e := range s.extentsFrom(p, log, log.Start) {
			if e.Next > end {
				break
			}
			plan.Extents = append(plan.Extents, e)
		}
		return plan, nil
	})
}
