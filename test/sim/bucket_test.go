package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/faulty"
	"varve/test/history"
)

// objects lists what both stores hold.
func (c *cluster) objects() []objstore.Object {
	if !c.SeparateJournal {
		return c.list(c.bucket, "")
	}
	return append(c.list(c.bucket, ""), c.list(c.journal, "")...)
}

func (c *cluster) plant(store *memory.Driver, key string) {
	if err := store.Put(context.Background(), key, objstore.NewBody([]byte(key))); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) holds(store *memory.Driver, key string) bool {
	return slices.ContainsFunc(c.list(store, ""), func(o objstore.Object) bool { return o.Key == key })
}

func TestTheBucketShrinksOnceRecordsAreGone(t *testing.T) {
	for _, way := range []string{"retention", "DeleteRecords", "DeleteTopics"} {
		for seed := range uint64(6/slowdown + 1) {
			t.Run(fmt.Sprint(way, seed), func(t *testing.T) {
				t.Parallel()
				s := drawSettings(newDice(seed))
				s.Node.MergeInterval, s.Node.DeleteGrace = 2*time.Second, 3*time.Second
				simulate(t, seed, s, func(c *cluster) { fillAndEmpty(c, way) })
			})
		}
	}
}

func fillAndEmpty(c *cluster, way string) {
	c.startAll()
	w, spec := newWorkload(c), broker.TopicSpec{Name: "t", Partitions: 4}
	if way == "retention" {
		spec.Settings = map[string]string{"retention.ms": "300000"}
	}
	t, p := w.mustCreate(spec), w.newProducer(history.Idempotent)
	for i := range 400 {
		f := pick(c.dice, c.frontends...)
		p.mustSend(f, pick(c.dice, t.partitions...), 2, pick(c.dice, 100, 4000))
		if i%100 == 50 {
			crashMidCall(c.dice, f)
		}
	}
	time.Sleep(40 * time.Second) // so that the last checkpoints list every record
	switch way {
	case "DeleteTopics":
		w.mustDelete(t)
	case "DeleteRecords":
		for _, each := range t.partitions {
			c.must(c.frontends[0], "delete records", func(ctx context.Context, client *broker.Client) error {
				_, end := each.reached()
				return w.deleteRecords(ctx, client, each, end)
			})
		}
	}
	time.Sleep(12 * time.Minute) // the keys of crashed frontends stay for ten

	// Each frontend has a key, and each term a claim.
	allowed := map[string]int{"cluster": 2, "checkpoints": 3, "floor": 2, "members": len(c.frontends), "journal": c.term() + 12}
	for _, object := range c.objects() {
		folder, _, _ := strings.Cut(object.Key, "/")
		if allowed[folder]--; allowed[folder] < 0 || object.Size > 2<<10 {
			c.t.Errorf("%s, of %d bytes, is still there", object.Key, object.Size)
		}
	}
}

func TestObjectsAndIndexLevelOffUnderATrickle(t *testing.T) {
	for name, limits := range map[string]map[string]string{"kept": nil, "expiring": {"retention.ms": "60000"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := calm(1)
			s.Node.SegmentSize = 0 // the default, so that a trickle never fills an object
			simulate(t, 1, s, func(c *cluster) {
				c.startAll()
				w := newWorkload(c)
				w.mustCreate(broker.TopicSpec{Name: name, Partitions: 4, Settings: limits})
				p := w.newProducer(history.Idempotent)
				early := trickle(p, 400)
				trickle(p, 1600)
				late := trickle(p, 400)
				// Six times the records may cost one more level of small extents.
				if late.objects > early.objects*3/2 || late.checkpoint > early.checkpoint*3/2 {
					c.t.Errorf("the peak grew from %+v to %+v", early, late)
				}
				w.verify()
			})
		})
	}
}

type footprint struct{ objects, checkpoint int64 }

// trickle sends a small record every half second, and gives the peak footprint.
func trickle(p *producer, records int) (peak footprint) {
	for range records {
		p.mustSend(p.frontends[0], pick(p.dice, p.partitions()...), 1, 20)
		time.Sleep(500 * time.Millisecond)
		peak.objects = max(peak.objects, int64(len(p.objects())))
		for _, checkpoint := range p.list(p.bucket, "checkpoints/") {
			peak.checkpoint = max(peak.checkpoint, checkpoint.Size)
		}
	}
	return peak
}

func TestOrphansAreCollected(t *testing.T) {
	for _, folder := range []string{"segments/", "archives/", "probes/"} {
		simulate(t, 1, calm(1), func(c *cluster) {
			orphans := make(chan string, 1)
			disarm := c.addTrap(func(p *process, call faulty.Call) {
				written := call.After && call.Err == nil && (call.Op == faulty.Put || call.Op == faulty.Create)
				if written && strings.HasPrefix(call.Key, folder) {
					p.kill()
					select {
					case orphans <- call.Key:
					default:
					}
				}
			})
			f, w := c.frontends[0], newWorkload(c)
			f.start()
			w.actors.Go(func() {
				<-f.process().exited
				disarm()
				f.start()
			})
			kept, p := w.mustCreate(broker.TopicSpec{Name: "kept", Partitions: 1}), w.newProducer(history.Idempotent)
			p.mustSend(f, kept.partitions[0], 1, 2000)
			orphan := <-orphans
			if !c.holds(c.bucket, orphan) || !within(patience, func() bool { return !c.holds(c.bucket, orphan) }) {
				c.t.Errorf("%s was not left behind and then collected", orphan)
			}
			w.verify()
		})
	}
}

// Some of these are only just not ours.
var foreignKeys = []string{
	"notes.txt", "other/journal/00000000000000000001", "journal/readme", "journal/1", "journal/00000000000000000002.bak",
	"floor/99999", "checkpoints/latest", "checkpoints/old/00000000000000000001", "members/list.csv", "probes/mars.jpg",
	"segments/1-1", "segments/0000000001-000000000001.copy", "archives/2019.tar", "archives/old/0000000001-000000000001",
}

func TestForeignKeysAreNeverTouched(t *testing.T) {
	for _, separate := range []bool{false, true} {
		s := calm(2)
		s.SeparateJournal = separate
		paths := simulate(t, 1, s, func(c *cluster) {
			c.addTrap(func(_ *process, call faulty.Call) {
				if slices.Contains(foreignKeys, call.Key) {
					c.t.Errorf("a frontend asked to %s %s", call.Op, call.Key)
				}
			})
			c.startAll()
			w := newWorkload(c)
			w.start()
			for _, key := range foreignKeys {
				c.plant(c.bucket, key)
				c.plant(c.journal, key)
			}
			time.Sleep(20 * time.Second)
			w.verify()
			time.Sleep(12 * time.Minute)
			for _, key := range foreignKeys {
				if !c.holds(c.bucket, key) || !c.holds(c.journal, key) {
					c.t.Errorf("%s was deleted", key)
				}
			}
		})
		for _, path := range []string{"delete journal", "delete checkpoints", "delete members", "list segments", "list archives"} {
			if paths.count(path) == 0 {
				t.Errorf("collection never came to %s", path)
			}
		}
	}
}
