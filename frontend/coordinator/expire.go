package coordinator

import (
	"time"

	"go.uber.org/zap"

	"varve/index"
	"varve/protocol/sleep"
)

const expiryInterval = 10 * time.Minute

// expireOffsets drops, now and then, the offsets that nobody has used for the
// retention period, and the groups that are left with nothing.
func (t *term) expireOffsets() {
	for sleep.For(t.ctx, min(expiryInterval, t.OffsetsRetention/2)) {
		now, err := t.Journal.Clock().Now(t.ctx)
		names := t.Index.GroupNames()
		for i := 0; i < len(names) && err == nil; i++ {
			err = t.with(names[i], func(g *live) { t.expire(g, now.Add(-t.OffsetsRetention).UnixMilli()) })
		}
		if err != nil && t.ctx.Err() == nil {
			t.Log.Error("the expiry of committed offsets is held up", zap.Error(err))
		}
	}
}

// expire keeps the offsets of topics that members read, however old. The period
// also runs from the group's last change, so that it starts when they leave.
func (t *term) expire(g *live, before int64) {
	stored, offsets := t.Index.Group(g.name), t.Index.Offsets(g.name)
	reads, known := g.Subscribed()
	if stored == nil || !known || g.saving != nil && !g.saving.Settled() {
		return
	}
	var doomed []index.Partition
	for _, o := range offsets {
		if max(o.Time, stored.Saved) < before && !reads(o.Topic.Name) {
			doomed = append(doomed, o.Partition)
		}
	}
	t.dropOffsets(g, doomed, before)
	if g.Idle() && len(doomed) == len(offsets) {
		t.submit(g, &index.DeleteGroup{Name: index.Name(g.name), KeepOffsets: true})
	}
}
