package tiering

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"varve/index"
	"varve/storage/journal"
	"varve/storage/segment"
)

const (
	// An object that nothing refers to is an orphan after orphanGraces grace
	// periods, and the bucket is searched for them every searchGraces.
	orphanGraces = 3
	searchGraces = 12
	// Inline segments wait only this fraction of a grace period: they hold back
	// the whole journal, which keeps them for two checkpoints more in any case.
	inlineGraceDivisor = 10
	// maxCollected is how many segments one command names.
	maxCollected = 32768
)

// collector deletes objects. It never judges for itself that one is unused: it
// deletes only what apply has listed as dead, which is final.
type collector struct {
	*Tiers
	office     *journal.Office
	nextSearch time.Time
}

func (c *collector) collect(ctx context.Context, now time.Time) error {
	if err := c.deleteDead(ctx, now); err != nil || time.Now().Before(c.nextSearch) {
		return err
	}
	c.nextSearch = time.Now().Add(searchGraces * c.cfg.DeleteGrace)
	if err := c.condemnOrphans(ctx, segment.Uploaded, now); err != nil {
		return err
	}
	return c.condemnOrphans(ctx, segment.Archive, now)
}

// deleteDead deletes the objects that have been dead for a grace period, in which
// readers that had just looked them up can finish.
func (c *collector) deleteDead(ctx context.Context, now time.Time) error {
	dead := c.index.Restless(func(id segment.ID, s *index.Segment) bool {
		grace := c.cfg.DeleteGrace
		if id.Kind == segment.Inline {
			grace /= inlineGraceDivisor
		}
		return s.Dead() && now.Sub(time.UnixMilli(s.Shrank)) >= grace
	})
	for dead := range slices.Chunk(dead, maxCollected) {
		var forget index.Forget
		var keys []string
		for _, s := range dead {
			// The journal deletes its own entries, once they are forgotten here.
			if forget.Segments = append(forget.Segments, s.ID); s.ID.Kind != segment.Inline {
				keys = append(keys, s.ID.Key())
			}
		}
		if err := c.cfg.Bucket.Delete(ctx, keys...); err != nil {
			return err
		}
		if _, err := index.ProposeIn(ctx, c.office, &forget); err != nil {
			return err
		}
	}
	return nil
}

// condemnOrphans proposes the names of old objects that the index does not know:
// uploads and archives whose frontend died before their commit.
func (c *collector) condemnOrphans(ctx context.Context, kind segment.Kind, now time.Time) error {
	var orphans []segment.ID
	for object, err := range c.cfg.Bucket.List(ctx, segment.Folders[kind]) {
		if err != nil {
			return err
		}
		id, ours := segment.ParseKey(kind, object.Key)
		if !ours || now.Sub(object.Modified) < orphanGraces*c.cfg.DeleteGrace {
			continue
		}
		if row, err := c.index.Segment(id); err != nil {
			return err
		} else if row == nil {
			orphans = append(orphans, id)
		}
	}
	for orphans := range slices.Chunk(orphans, maxCollected) {
		c.log.Debug("condemning orphans", zap.Int("objects", len(orphans)))
		if _, err := index.ProposeIn(ctx, c.office, &index.Condemn{Segments: orphans}); err != nil {
			return err
		}
	}
	return nil
}
