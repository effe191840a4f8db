package node_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/frontend/diagnose"
	identity "varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/faulty"
	"varve/test/memnet"
)

// elsewhere gives a cluster with an empty bucket and a network of its own.
func (c *cluster) elsewhere() *cluster {
	return &cluster{t: c.t, bucket: memory.New(), network: memnet.New(), config: c.config, started: 100, acknowledged: map[partition]map[int64]string{}}
}

func (c *cluster) backUp(to *cluster, keep int) *diagnose.Report {
	c.t.Helper()
	from, _ := c.distant(0)
	report, err := diagnose.Backup(c.t.Context(), from, to.store(), keep, nil)
	must(c.t, err)
	return report
}

// restored starts a frontend on a restore point, which must hold what the
// cluster acknowledged at the start of each partition, least records or more.
func (c *cluster) restored(backup *cluster, point journal.Position, least int) *frontend {
	c.t.Helper()
	twin := c.elsewhere()
	report, err := diagnose.Restore(c.t.Context(), backup.store(), point, alone(twin.store()), nil)
	must(c.t, err)
	equal(c.t, "findings", findings(report)+findings(twin.verify(true)), "")
	f := twin.start()
	for p, values := range c.acknowledged {
		end := f.offset(broker.Latest, p)
		within(c.t, "records", int(end), least, len(values))
		twin.acknowledged[p] = maps.Clone(values)
		maps.DeleteFunc(twin.acknowledged[p], func(offset int64, _ string) bool { return offset >= end })
		f.readAll(segmentSize, p)
	}
	return f
}

func expectRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %q", err, text)
	}
}

func TestEachBackupMadeUnderLoadRestores(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.CheckpointEntries, c.config.MergeInterval, c.config.DeleteGrace = 8, time.Second, time.Second
		f, backup := c.start(), c.elsewhere()
		p := f.createTopic("t", 3)
		from, link := c.distant(400 * time.Millisecond)
		var dawdle, missed atomic.Bool
		link.SetHook(func(call faulty.Call) {
			if call.Op != faulty.Get || !strings.HasPrefix(call.Key, "segments/") {
				return
			}
			if !call.After && dawdle.Swap(false) {
				time.Sleep(5 * time.Second)
			} else if call.Err != nil {
				missed.Store(true)
			}
		})
		rounds, stop := f.churn(p...)
		owed := map[journal.Position]int{}
		var report *diagnose.Report
		for range 6 {
			time.Sleep(3 * time.Second)
			dawdle.Store(true)
			before, err := rounds(), error(nil)
			report, err = diagnose.Backup(t.Context(), from, backup.store(), 4, nil)
			must(t, err)
			equal(t, "findings", findings(report), "")
			owed[report.Position] = before
		}
		stop()
		equal(t, "collection overtook a copy", missed.Load(), true)
		equal(t, "restore points", len(report.Points), 4)
		equal(t, "findings", findings(backup.verify(true)), "")
		for _, point := range report.Points {
			twin := c.restored(backup, point, owed[point])
			twin.write(3, large, p...)
			time.Sleep(30 * time.Second) // it merges and collects what was restored
			twin = twin.replace()
			twin.readAll(segmentSize, p...)
			equal(t, "findings", findings(twin.verify(true)), "")
			twin.stop()
		}
	})
}

func TestABackupCopiesOnlyWhatIsNewAndDropsWhatNoPointNeeds(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f, backup := c.start(), c.elsewhere()
		p := f.createTopic("t", 1)[0]
		f.write(5, large, p)
		equal(t, "objects copied", c.backUp(backup, 2).ObjectsRead, 5)
		f.write(1, large, p)
		equal(t, "objects copied", c.backUp(backup, 2).ObjectsRead, 1)
		f.deleteTopic(p)
		report := c.backUp(backup, 2)
		c.restored(backup, report.Points[0], 6)
		c.backUp(backup, 1)
		equal(t, "segments left", len(backup.keys("segments/")), 0)
	})
}

func TestABackupOrRestoreThatIsCutOffSpoilsNothingAndGoesOn(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f, backup := c.start(), c.elsewhere()
		p := f.createTopic("t", 1)[0]
		f.write(1, small, p)
		c.backUp(backup, 1)
		f.write(2, large, p)
		f.write(1, small, p)
		f.stop()
		// cutOff runs work with ever more writes allowed, and check after each failure.
		cutOff := func(to *cluster, work func(context.Context, *objstore.Store) (*diagnose.Report, error), check func()) {
			for allowed := 0; ; allowed++ {
				ctx, cancel := context.WithCancel(t.Context())
				link := faulty.Wrap(to.bucket, 1, faulty.Faults{})
				link.SetHook(func(faulty.Call) {
					if link.Calls(faulty.Put, faulty.Create, faulty.Delete) > allowed {
						link.Crash()
						cancel()
					}
				})
				_, err := work(ctx, objstore.New(link, objstore.Options{}))
				if cancel(); !link.Crashed() {
					must(t, err)
					within(t, "cuts", allowed, 3, 20)
					return
				}
				check()
			}
		}
		cutOff(backup, func(ctx context.Context, to *objstore.Store) (*diagnose.Report, error) {
			return diagnose.Backup(ctx, alone(c.store()), to, 1, nil)
		}, func() { c.restored(backup, 0, 1).stop() })
		c.restored(backup, 0, 4)

		twin := c.elsewhere()
		cutOff(twin, func(ctx context.Context, to *objstore.Store) (*diagnose.Report, error) {
			return diagnose.Restore(ctx, backup.store(), 0, alone(to), nil)
		}, func() {
			if len(twin.keys("")) > 0 {
				expectRefusal(t, twin.prepare(t.TempDir()).open(), `has no "cluster" object`)
			}
		})
		equal(t, "offsets", twin.verify(true).Offsets, 4)
	})
}

func TestABackupLeavesOutDamageUntilItIsMended(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f, backup := c.start(), c.elsewhere()
		p := f.createTopic("t", 1)[0]
		c.backUp(backup, 1)
		f.write(2, large, p)
		f.stop()
		key, at := c.holder("segments/", p, 1)
		mend := c.spoil(key, flippedAt(at))
		report := c.backUp(backup, 1)
		equal(t, "findings", findings(report), key+" [{t 0 1 2}]")
		equal(t, "restore points, as none is dropped", len(report.Points), 2)
		equal(t, "findings in the backup", findings(backup.verify(false)), key+" [{t 0 1 2}]")
		mend()
		equal(t, "findings", findings(c.backUp(backup, 1)), "")
		c.restored(backup, 0, 2)
	})
}

func TestHistoriesAreNeverMixed(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f, backup, other, littered := c.start(), c.elsewhere(), c.elsewhere(), c.elsewhere()
		f.write(1, large, f.createTopic("t", 1)...)
		other.start().createTopic("t", 1)
		littered.putObject("notes", []byte("mine"))
		c.backUp(backup, 1)
		twin := c.restored(backup, 0, 1).cluster
		for _, pair := range []struct {
			from, to *cluster
			want     string
		}{{c, c, "holds a cluster"}, {c, littered, "not empty"}, {other, backup, "another cluster"}, {twin, backup, "other side of a restore"}} {
			_, err := diagnose.Backup(t.Context(), alone(pair.from.store()), pair.to.store(), 1, nil)
			expectRefusal(t, err, pair.want)
		}
		for to, want := range map[*cluster]string{c: "already holds", backup: "already holds", littered: "not empty"} {
			before := fmt.Sprint(to.keys(""))
			_, err := diagnose.Restore(t.Context(), backup.store(), 0, alone(to.store()), nil)
			expectRefusal(t, err, want)
			equal(t, "objects", fmt.Sprint(to.keys("")), before)
		}
		expectRefusal(t, backup.prepare(t.TempDir()).open(), "holds a backup")
	})
}

func TestARestoreThatGoesOnLeavesAJournalThatAnotherClusterHasTaken(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		f, backup, shared := c.start(), c.elsewhere(), c.elsewhere()
		f.write(1, small, f.createTopic("t", 1)...)
		c.backUp(backup, 1)
		place := func(d objstore.Driver, name string) *objstore.Store {
			return objstore.New(d, objstore.Options{Location: name})
		}
		gate := &door{Driver: shared.bucket}
		gate.refuse(faulty.Put, "", objstore.ErrInvalid)
		to := diagnose.Stores{Bucket: place(memory.New(), "first"), Journal: place(gate, "shared")}
		_, err := diagnose.Restore(t.Context(), backup.store(), 0, to, nil)
		expectRefusal(t, err, "invalid request")
		gate.reopen()

		_, err = identity.Establish(t.Context(), place(memory.New(), "second"), to.Journal)
		must(t, err)
		_, err = diagnose.Restore(t.Context(), backup.store(), 0, to, nil)
		expectRefusal(t, err, "shared already holds")
		equal(t, "objects in the other cluster's journal", fmt.Sprint(shared.keys("")), "[cluster]")
	})
}
