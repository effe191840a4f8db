package sim

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/test/faulty"
	"varve/test/history"
)

func TestACrashAtAnyStoreCallLosesNothingAndLeavesNothing(t *testing.T) {
	for _, separate := range []bool{false, true} {
		s := calm(1)
		s.SeparateJournal, s.Node.CheckpointEntries, s.Node.DeleteGrace = separate, 4, 300*time.Millisecond
		// A moment is just before a call or just after one.
		moments := simulate(t, 1, s, func(c *cluster) { crashAt(c, 0) }).count("moments")
		var hit tally
		t.Run(fmt.Sprintf("separate journal %v", separate), func(t *testing.T) {
			for moment := 1; moment <= moments; moment += slowdown {
				t.Run(fmt.Sprint(moment), func(t *testing.T) {
					t.Parallel()
					hit.addRun(simulate(t, 1, s, func(c *cluster) { crashAt(c, moment) }))
				})
			}
		})
		for _, call := range []string{
			"create cluster", "create journal", "put segments", "put archives", "put checkpoints", "get checkpoints",
			"create floor", "delete segments", "delete archives", "delete journal", "delete checkpoints",
		} {
			for _, when := range []string{"before", "after"} {
				if slowdown == 1 && hit.count("crash "+when+" "+call) == 0 {
					t.Errorf("none of %d crashes came %s a %s", moments, when, call)
				}
			}
		}
	}
}

// crashAt takes records through their whole life, with a crash at one moment.
func crashAt(c *cluster, moment int) {
	f := c.frontends[0]
	var moments atomic.Int64
	disarm := c.addTrap(func(p *process, call faulty.Call) {
		if moments.Add(1) == int64(moment) {
			folder, _, _ := strings.Cut(call.Key, "/")
			c.note(fmt.Sprintf("crash %s %s %s", map[bool]string{false: "before", true: "after"}[call.After], call.Op, folder))
			p.kill()
		}
	})
	f.start()
	w := newWorkload(c)
	first := f.process()
	w.actors.Go(func() {
		select {
		case <-first.exited:
			if moment%3 == 0 {
				f.wipe()
			}
			f.start()
		case <-w.ctx.Done():
		}
	})

	t := w.mustCreate(broker.TopicSpec{Name: "t", Partitions: 2})
	p := w.newProducer(history.Idempotent)
	for i := range 8 {
		p.mustSend(f, t.partitions[i%2], 2, []int{20, 3000, 600}[i%3])
		if time.Sleep(400 * time.Millisecond); i == 5 {
			c.must(f, "delete records", func(ctx context.Context, client *broker.Client) error {
				return w.deleteRecords(ctx, client, t.partitions[0], 5)
			})
		}
	}
	time.Sleep(4 * time.Second)
	disarm()
	c.paths.add("moments", int(moments.Load()))

	w.verify()
	w.mustDelete(t)
	if !within(patience, func() bool { return len(c.list(c.bucket, "segments/"))+len(c.list(c.bucket, "archives/")) == 0 }) {
		c.t.Errorf("objects outlive their topic: %v", c.objects())
	}
}
