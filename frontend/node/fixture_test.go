package node_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"varve/frontend/broker"
	"varve/frontend/node"
	"varve/storage/objstore"
	"varve/storage/objstore/dir"
	"varve/storage/objstore/memory"
	"varve/test/faulty"
	"varve/test/memnet"
)

const (
	segmentSize   = 64 << 10
	mergeInterval = 4 * time.Second
	grace         = 10 * time.Second

	// Sizes of values that travel inline, and that are uploaded but too short
	// to be settled without a merge.
	small = 100
	large = 3000
)

// cluster is frontends that share a bucket and a network, in a synctest bubble.
type cluster struct {
	t       *testing.T
	bucket  objstore.Driver
	network *memnet.Network
	config  node.Config // for the next frontend
	started int
	sent    int
	// acknowledged is each partition's values, by offset.
	acknowledged map[broker.PartitionRef]map[int64]string
}

func inCluster(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &cluster{
			t: t, bucket: memory.New(), network: memnet.New(), acknowledged: map[broker.PartitionRef]map[int64]string{},
			config: node.Config{SegmentSize: segmentSize, MergeInterval: mergeInterval, DeleteGrace: grace},
		})
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func within[T int | int64](t testing.TB, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Fatalf("%s: got %d, want %d to %d", what, got, least, most)
	}
}

// await lets the bubble's time pass until a condition holds.
func (c *cluster) await(what string, limit time.Duration, holds func() bool) {
	c.t.Helper()
	for start := time.Now(); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > limit {
			c.t.Fatalf("%s: not within %s", what, limit)
		}
	}
}

// frontend is a node with one connection.
type frontend struct {
	*cluster
	*broker.Client
	node     *node.Node
	address  string
	dir      string
	readOnly bool
	link     *faulty.Driver
	door     *door
	metrics  *prometheus.Registry
	logs     *observer.ObservedLogs
	stop     func()
}

func (c *cluster) start() *frontend { return c.startIn(c.t.TempDir()) }

func (c *cluster) startIn(dir string) *frontend {
	c.t.Helper()
	f := c.prepare(dir)
	must(c.t, f.open())
	return f
}

func (c *cluster) prepare(dir string) *frontend {
	c.started++
	f := &frontend{cluster: c, address: fmt.Sprint("frontend-", c.started), dir: dir, door: &door{Driver: c.bucket}, metrics: prometheus.NewRegistry()}
	f.link = faulty.Wrap(f.door, 1, faulty.Faults{})
	return f
}

func (f *frontend) open() (err error) {
	cfg := f.config
	core, logs := observer.New(zap.InfoLevel)
	cfg.Log, cfg.Metrics, f.logs = zap.New(core), f.metrics, logs
	var driver objstore.Driver = f.link
	if directory, isOne := f.bucket.(*dir.Driver); isOne {
		driver = lender{f.link, directory}
	}
	cfg.Bucket, cfg.DataDir = objstore.New(driver, objstore.Options{ReadOnly: f.readOnly}), f.dir
	if !f.readOnly {
		cfg.PeerListener, cfg.DialPeer = f.network.Listen(f.address), f.network.Dialer(f.address)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if f.node, err = node.Open(ctx, cfg); err != nil {
		return err
	}
	f.stop = sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if err := f.node.Close(ctx); err != nil {
			f.t.Error(err)
		}
		f.link.Wait()
		time.Sleep(time.Second) // for timers and lingering links
	})
	f.t.Cleanup(f.stop)
	f.Client = f.connect()
	return nil
}

func (f *frontend) connect() *broker.Client {
	f.t.Helper()
	client, err := f.node.Broker.Connect(f.t.Context())
	must(f.t, err)
	return client
}

// replace stops the frontend and starts one with an empty disk.
func (f *frontend) replace() *frontend {
	f.stop()
	return f.start()
}

// metric sums a metric's series, or those with a label of the given value.
func (f *frontend) metric(name string, label ...string) (sum int) {
	families, err := f.metrics.Gather()
	must(f.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && (len(label) == 0 || m.GetLabel()[0].GetValue() == label[0]) {
				sum += int(m.GetGauge().GetValue() + m.GetCounter().GetValue())
			}
		}
	}
	return sum
}

func (f *frontend) logged(text string) bool {
	return slices.ContainsFunc(f.logs.All(), func(e observer.LoggedEntry) bool {
		return strings.Contains(fmt.Sprint(e.Message, e.ContextMap()), text)
	})
}

func (f *frontend) awaitMerge() {
	f.t.Helper()
	f.await("merging", time.Minute, func() bool { return f.metric("varve_unmerged_bytes") == 0 })
}

func (f *frontend) scratch() string {
	root := f.dir
	if f.readOnly {
		root = filepath.Join(root, "read-only")
	}
	found, err := filepath.Glob(filepath.Join(root, "cluster-*", "scratch-*"))
	must(f.t, err)
	return found[0]
}

// cachedFiles gives the size of each.
func (f *frontend) cachedFiles() map[string]int {
	entries, err := os.ReadDir(f.scratch())
	must(f.t, err)
	files := map[string]int{}
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			files[filepath.Join(f.scratch(), e.Name())] = int(info.Size())
		}
	}
	return files
}

// holdPut makes the first PUT to a folder wait, before it is sent or before it
// returns, until release is called.
func (f *frontend) holdPut(folder string, after bool) (reached <-chan struct{}, release func()) {
	turn, arrived, released := make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	turn <- struct{}{}
	close(turn)
	f.link.SetHook(func(call faulty.Call) {
		if call.Op == faulty.Put && call.After == after && strings.HasPrefix(call.Key, folder) {
			if _, first := <-turn; first {
				close(arrived)
				<-released
			}
		}
	})
	release = sync.OnceFunc(func() { close(released) })
	f.t.Cleanup(release)
	return arrived, release
}

// door is one frontend's way into the bucket. It refuses chosen calls, and
// counts the reads of segments and archives.
type door struct {
	objstore.Driver

	mu      sync.Mutex // guards the rest
	op      faulty.Op
	prefix  string
	refusal error
	reads   reads
}

type reads struct{ count, bytes, largest int }

// refuse fails matching calls with err, until it is called again.
func (d *door) refuse(op faulty.Op, prefix string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.op, d.prefix, d.refusal = op, prefix, err
}

func (d *door) reopen() { d.refuse("", "", nil) }

func (d *door) admit(op faulty.Op, key string, size int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if op == d.op && strings.HasPrefix(key, d.prefix) {
		return d.refusal
	}
	if op == faulty.Get && (strings.HasPrefix(key, "segments/") || strings.HasPrefix(key, "archives/")) {
		d.reads = reads{d.reads.count + 1, d.reads.bytes + size, max(d.reads.largest, size)}
	}
	return nil
}

// takeReads gives the reads since the last call, once all that were begun are sent.
func (d *door) takeReads() (r reads) {
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	r, d.reads = d.reads, reads{}
	return r
}

func (d *door) Put(ctx context.Context, key string, body objstore.Body) error {
	if err := d.admit(faulty.Put, key, 0); err != nil {
		return err
	}
	return d.Driver.Put(ctx, key, body)
}

func (d *door) Get(ctx context.Context, key string, r objstore.Range) (io.ReadCloser, int64, error) {
	if err := d.admit(faulty.Get, key, int(r.Size)); err != nil {
		return nil, 0, err
	}
	return d.Driver.Get(ctx, key, r)
}

func (d *door) List(ctx context.Context, folder, token string) ([]objstore.Object, string, error) {
	if err := d.admit(faulty.List, folder, 0); err != nil {
		return nil, "", err
	}
	return d.Driver.List(ctx, folder, token)
}

func (c *cluster) store() *objstore.Store { return objstore.New(c.bucket, objstore.Options{}) }

func (c *cluster) keys(folder string) (keys []string) {
	for object, err := range c.store().List(c.t.Context(), folder) {
		must(c.t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

func (c *cluster) object(key string) []byte {
	content, err := c.store().Read(c.t.Context(), key)
	must(c.t, err)
	return content
}

func (c *cluster) putObject(key string, content []byte) {
	must(c.t, c.bucket.Put(c.t.Context(), key, objstore.NewBody(content)))
}

// copies counts a value in the objects of a folder.
func (c *cluster) copies(folder, value string) (n int) {
	synctest.Wait()
	for _, key := range c.keys(folder) {
		n += bytes.Count(c.object(key), []byte(value))
	}
	return n
}
