package sim

import (
	"context"
	"fmt"
	"strings"
	"sync"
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
		var moments []moment
		simulate(t, 1, s, func(c *cluster) { moments = crashAt(c, moment{}, false) })
		var hit tally
		t.Run(fmt.Sprintf("separate journal %v", separate), func(t *testing.T) {
			for i := 0; i < len(moments); i += slowdown {
				t.Run(fmt.Sprint(moments[i].place, " ", moments[i].nth), func(t *testing.T) {
					t.Parallel()
					hit.addRun(simulate(t, 1, s, func(c *cluster) { crashAt(c, moments[i], i%3 == 2) }))
				})
			}
		})
		for _, call := range []string{
			"create cluster", "create journal", "put segments", "put archives", "put checkpoints", "get checkpoints",
			"create floor", "delete segments", "delete archives", "delete journal", "delete checkpoints",
		} {
			for _, when := range []string{"before", "after"} {
				if slowdown == 1 && hit.count("crash "+when+" "+call) == 0 {
					t.Errorf("none of %d crashes came %s a %s", len(moments), when, call)
				}
			}
		}
	}
}

// A moment is just before a store call or just after one. Moments are counted by
// place, since calls of different kinds come in another order from run to run.
type moment struct {
	place string // such as "after put segments"
	nth   int
}

// crashAt takes records through their whole life, with a crash at one moment, and
// gives the moments that there were.
func crashAt(c *cluster, crash moment, wipe bool) (moments []moment) {
	f := c.frontends[0]
	var mu sync.Mutex // guards moments and passed
	passed := map[string]int{}
	disarm := c.addTrap(func(p *process, call faulty.Call) {
		folder, _, _ := strings.Cut(call.Key, "/")
		place := fmt.Sprintf("%s %s %s", map[bool]string{false: "before", true: "after"}[call.After], call.Op, folder)
		mu.Lock()
		passed[place]++
		now := moment{place, passed[place]}
		moments = append(moments, now)
		mu.Unlock()
		if now == crash {
			c.note("crash " + place)
			p.kill()
		}
	})
	f.start()
	w := newWorkload(c)
	first := f.process()
	w.actors.Go(func() {
		select {
		case <-first.exited:
			if wipe {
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

	w.verify()
	w.mustDelete(t)
	if !within(patience, func() bool { return len(c.list(c.bucket, "segments/"))+len(c.list(c.bucket, "archives/")) == 0 }) {
		c.t.Errorf("objects outlive their topic: %v", c.objects())
	}
	return moments
}
