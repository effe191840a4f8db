//go:build e2e

package e2e

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"go.uber.org/zap"

	"varve/storage/objstore"
	"varve/storage/objstore/locate"
	"varve/test/rig"
)

var journals = []string{"bucket", "etcd"}

// Several clusters share a small machine, so their load is light.
var (
	gentle = pace{cycle: 100, burst: 16, pause: 60 * time.Millisecond, stride: 3}
	sparse = pace{cycle: 100, pause: 200 * time.Millisecond, stride: 2}
)

// busyCluster is a cluster under a workload.
type busyCluster struct {
	*workload
	*rig.Cluster

	balanced []*producer
	tails    []*consumer
	groups   []*consumerGroup
	// Each member also has a producer of its own, so that it has work waiting
	// whatever the balancer chose, and must itself recover from a fault.
	pinned map[*rig.Member]*producer

	rig.Leadership // when the cluster last settled
}

// onJournals runs a test on a busy cluster with each journal, and then verifies it.
func onJournals(t *testing.T, test func(c *busyCluster)) {
	onClusters(t, rig.ClusterConfig{}, test)
}

func onClusters(t *testing.T, cfg rig.ClusterConfig, test func(c *busyCluster)) {
	t.Parallel()
	for _, journal := range journals {
		t.Run(journal, func(t *testing.T) {
			t.Parallel()
			c := newWorld(t).busyCluster(journal, cfg)
			test(c)
			c.verifyAll()
		})
	}
}

func (w *world) busyCluster(journal string, cfg rig.ClusterConfig) *busyCluster {
	w.Helper()
	cfg.Etcd = journal == "etcd"
	// Merges, checkpoints and collections all happen within a few seconds.
	cfg.Flags = append(cfg.Flags, "--merge-interval", "1s", "--delete-grace", "1s", "--drain-delay", "1s")
	cluster, err := w.rig.StartCluster(w.ctx, cfg)
	w.must(err)
	c := &busyCluster{workload: w.newWorkload(cluster), Cluster: cluster, pinned: make(map[*rig.Member]*producer)}
	for range 2 {
		c.balanced = append(c.balanced, c.produceAt(cluster, gentle))
		c.tails = append(c.tails, c.tail(cluster))
	}
	c.groups = c.consumeInGroups(cluster)
	for _, m := range c.Members {
		c.pinned[m] = c.produceAt(m, sparse)
	}
	c.recovers(len(c.Members)) // all may stand for the first term
	return c
}

// awaitService waits for new acknowledgements through the balancer and through
// the given members, and for the consumers to get that far.
func (c *busyCluster) awaitService(members ...*rig.Member) {
	c.Helper()
	producers := slices.Clone(c.balanced)
	for _, m := range members {
		producers = append(producers, c.pinned[m])
	}
	awaitProgress(producers...)
	acked := int64(c.history.Stats().Acked)
	for _, tail := range c.tails {
		c.await("a consumer to catch up", func() bool { return tail.records.Load() >= acked })
	}
}

// spareTerms allows for a starved machine, on which a sequencer can fall silent
// by itself. Frontends that flap get through several terms a second.
const spareTerms = 2

// recovers demands that the whole cluster serves again by itself, having needed
// no more than so many new terms since it last settled.
func (c *busyCluster) recovers(terms int) {
	c.Helper()
	c.awaitService(slices.Collect(maps.Keys(c.pinned))...)
	settled, err := c.Settle()
	c.must(err)
	if settled.Term > c.Term+terms+spareTerms {
		c.Errorf("terms flapped: from %d to %d, where %d more would do", c.Term, settled.Term, terms)
	}
	c.Leadership = settled
}

// verifyAll ends the workload, destroys every frontend, and reads everything
// from the stores alone.
func (c *busyCluster) verifyAll() {
	c.Helper()
	c.history.Healed()
	c.recovers(0)
	for _, g := range c.groups {
		g.awaitCommits(c.Members[0])
	}
	c.stop()

	var least rig.Traffic
	for i := range c.balanced {
		least.FromClients += c.balanced[i].ackedBytes.Load()
		least.ToClients += c.tails[i].bytes.Load()
	}
	c.await("HAProxy to count the clients' bytes", func() bool {
		got, err := c.Balancer.Traffic()
		c.must(err)
		return got.FromClients >= least.FromClients && got.ToClients >= least.ToClients
	})

	for _, m := range c.Members {
		c.must(m.Wipe())
	}
	c.must(c.Members[0].Start())
	c.check(c.Members[0].Frontend)
	for _, g := range c.groups {
		g.check(c.Members[0])
	}
	c.Logf("%d terms, and at least %+v bytes through HAProxy", c.Term, least)
}

func (c *busyCluster) follower() *rig.Member { return c.Others(c.Sequencer)[0] }

func (c *busyCluster) metric(m *rig.Member, name string) int {
	c.Helper()
	value, err := m.Metric(name)
	c.must(err)
	return int(value)
}

// isUnready reports whether a member turns clients away, for a reason that
// contains the given words, and the balancer has noticed.
func (c *busyCluster) isUnready(m *rig.Member, reason string) bool {
	c.Helper()
	_, why := m.Get("/readyz")
	used, err := c.Balancer.Uses(m)
	c.must(err)
	return why != nil && strings.Contains(why.Error(), reason) && !used
}

func (c *busyCluster) awaitUnready(m *rig.Member, reason string) {
	c.Helper()
	c.await(m.String()+" to be unready with "+strconv.Quote(reason), func() bool { return c.isUnready(m, reason) })
	_, err := m.Get("/healthz")
	c.must(err)
}

func (c *busyCluster) awaitLog(m *rig.Member, words string) {
	c.Helper()
	c.await(m.String()+" to log "+strconv.Quote(words), func() bool { return strings.Contains(m.Log(), words) })
}

// awaitCollection waits until the floor has passed all that a member has applied by now.
func (c *busyCluster) awaitCollection(m *rig.Member) {
	c.Helper()
	position := c.metric(m, "varve_journal_position")
	c.await("the floor to pass entry "+strconv.Itoa(position), func() bool { return c.floor() > position })
}

// floor is the entry below which the journal has been collected, as its store has it.
func (c *busyCluster) floor() (highest int) {
	c.Helper()
	note := func(key string, err error) {
		c.must(err)
		floor, err := strconv.Atoi(path.Base(key))
		c.must(err)
		highest = max(highest, floor)
	}
	if c.Etcd == nil {
		client, err := rig.NewClient(c.Bucket.Addr)
		c.must(err)
		for object := range client.ListObjectsIter(c.ctx, c.Bucket.Name, minio.ListObjectsOptions{Prefix: "floor/"}) {
			note(object.Key, object.Err)
		}
		return highest
	}
	store, err := locate.Open(c.ctx, rig.JournalURL(c.Etcd.Addr), objstore.Options{Name: "journal", Log: zap.NewNop()})
	c.must(err)
	defer store.Close()
	for object, err := range store.List(c.ctx, "floor/") {
		note(object.Key, err)
	}
	return highest
}
