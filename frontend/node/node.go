// Package node assembles one frontend from its parts, and takes it apart again.
// It opens no socket and parses no flag, so tests run it just as the binary does.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"varve/frontend/broker"
	"varve/frontend/coordinator"
	"varve/frontend/pulse"
	"varve/index"
	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/objstore"
	"varve/tiering"
)

// Defaults of the settings in Config.
const (
	DefaultCacheSize        = 4 << 30
	DefaultMergeInterval    = 30 * time.Second
	DefaultDeleteGrace      = 5 * time.Minute
	DefaultOffsetsRetention = 7 * 24 * time.Hour
	DefaultSegmentSize      = 16 << 20

	defaultCheckpointEntries = 128
)

// Config describes a frontend. Zero settings take their defaults.
type Config struct {
	// The caller closes the stores, after the node. Stores that are read-only make
	// a read-only frontend, which needs none of the fields for peers.
	Bucket  *objstore.Store
	Journal *objstore.Store // nil keeps the journal in the bucket
	DataDir string

	// PeerListener takes other frontends' connections. The node closes it.
	PeerListener net.Listener
	PeerAddress  string                                                      // where they reach it; its own address by default
	DialPeer     func(ctx context.Context, address string) (net.Conn, error) // TCP by default

	// Settings for users.
	CacheSize         int64         // bytes of segments kept on local disk
	MergeInterval     time.Duration // how old fresh data gets before it is merged; also paces retention
	DeleteGrace       time.Duration // how long a dead object stays in the bucket
	OffsetsRetention  time.Duration // how long committed offsets outlast their group's members
	NoAutoCreate      bool          // topics must be made before they are used
	DefaultPartitions int32
	Auth              broker.Auth

	// OneClient makes a read-only frontend for a client in the same process, which
	// reads, once, what was committed before Open. It takes no barriers for that
	// client, and caches nothing on disk.
	OneClient bool

	// Settings that tests shrink, to meet every limit with little data.
	SegmentSize       int64 // of an uploaded segment; the sizes of merging follow from it
	CheckpointEntries int

	Log     *zap.Logger
	Metrics prometheus.Registerer
}

// Node is a running frontend, without its client listeners.
type Node struct {
	Broker *broker.Broker

	dir     *dataDir
	index   *index.Index
	journal *journal.Journal
	tiers   *tiering.Tiers
	pulse   *pulse.Pulse
	groups  *ownGroups // nil unless the frontend is read-only
	done    <-chan struct{}
}

// Open checks the stores, brings the index up to date and joins the cluster.
// The context bounds only that.
func Open(ctx context.Context, cfg Config) (_ *Node, err error) {
	cfg = cfg.withDefaults()
	n := new(Node)
	defer func() {
		if err != nil {
			if cfg.PeerListener != nil {
				_ = cfg.PeerListener.Close()
			}
			err = errors.Join(err, n.release(nil, nil))
		} else {
			n.pulse.Start()
		}
	}()
	if n.dir, err = lockDataDir(cfg.DataDir); err != nil {
		return nil, err
	}
	vetted, err := checkStores(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(vetted(), err) }() // an unfit store explains other failures
	id, err := findCluster(ctx, cfg, vetted)
	if err != nil {
		return nil, err
	}
	if err := n.dir.claim(id, cfg.Log); err != nil {
		return nil, err
	}
	if err := n.assemble(id, cfg, vetted); err != nil {
		return nil, err
	}
	if err := n.journal.Start(ctx); err != nil {
		return nil, err
	}
	if n.done = n.journal.Done(); n.groups != nil {
		return n, n.startOwnGroups(ctx)
	}
	return n, n.ensureAdmin(ctx, cfg)
}

func (n *Node) ensureAdmin(ctx context.Context, cfg Config) error {
	outdated, err := n.Broker.EnsureAdmin(ctx)
	if err != nil {
		_, closeErr := n.journal.Close(ctx)
		return errors.Join(err, closeErr)
	}
	if outdated {
		cfg.Log.Warn("the cluster's administrator has another name or password than this frontend was given, and keeps them; " +
			"`varve user update` changes a password")
	}
	return nil
}

// findCluster founds one in stores that have none, if it may and they are fit.
func findCluster(ctx context.Context, cfg Config, vetted func() error) (cluster.ID, error) {
	id, err := cluster.Find(ctx, cfg.Bucket, cfg.Journal)
	switch {
	case !errors.Is(err, objstore.ErrNotFound) || vetted() != nil:
		return id, err
	case cfg.Bucket.ReadOnly():
		return id, fmt.Errorf("there is no cluster in %s, which has no %q object: give --bucket as the cluster's frontends have it, prefix included", cfg.Bucket, cluster.Key)
	}
	return cluster.Establish(ctx, cfg.Bucket, cfg.Journal)
}

func (cfg Config) withDefaults() Config {
	cfg.Journal = cmp.Or(cfg.Journal, cfg.Bucket)
	if cfg.Bucket.ReadOnly() {
		cfg.DataDir, cfg.NoAutoCreate = filepath.Join(cfg.DataDir, readOnlyRoot), true
	} else {
		cfg.PeerAddress = cmp.Or(cfg.PeerAddress, cfg.PeerListener.Addr().String())
	}
	if cfg.DialPeer == nil {
		cfg.DialPeer = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	if cfg.CacheSize = cmp.Or(cfg.CacheSize, DefaultCacheSize); cfg.OneClient {
		cfg.CacheSize, cfg.Auth.Private = 0, true
	}
	cfg.MergeInterval = cmp.Or(cfg.MergeInterval, DefaultMergeInterval)
	cfg.DeleteGrace = cmp.Or(cfg.DeleteGrace, DefaultDeleteGrace)
	cfg.OffsetsRetention = cmp.Or(cfg.OffsetsRetention, DefaultOffsetsRetention)
	cfg.DefaultPartitions = cmp.Or(cfg.DefaultPartitions, 1)
	cfg.SegmentSize = cmp.Or(cfg.SegmentSize, DefaultSegmentSize)
	cfg.CheckpointEntries = cmp.Or(cfg.CheckpointEntries, defaultCheckpointEntries)
	cfg.Log = cmp.Or(cfg.Log, zap.NewNop())
	return cfg
}

// checkStores makes sure that the stores answer. Refusing those that would lose
// data takes as many round trips as loading the index, so it goes on meanwhile,
// and vetted waits for the verdict. The caller must call it.
func checkStores(ctx context.Context, cfg Config) (vetted func() error, err error) {
	if cfg.Journal.ReadOnly() != cfg.Bucket.ReadOnly() {
		return nil, errors.New("one store is read-only and the other is not")
	}
	stores := []*objstore.Store{cfg.Bucket}
	if cfg.Journal != cfg.Bucket {
		stores = append(stores, cfg.Journal)
	}
	access, accessCtx := errgroup.WithContext(ctx)
	for _, store := range stores {
		access.Go(func() error { return store.CheckAccess(accessCtx) })
	}
	if err := access.Wait(); err != nil {
		return nil, err
	}
	if cfg.Bucket.ReadOnly() {
		return func() error { return nil }, nil // fitness is the writers' concern
	}
	fitness, fitnessCtx := errgroup.WithContext(ctx)
	for _, store := range stores {
		fitness.Go(func() error { return store.CheckLifecycle(fitnessCtx) })
	}
	fitness.Go(func() error { return cfg.Journal.CheckCreate(fitnessCtx) })
	return fitness.Wait, nil
}

func (n *Node) assemble(id cluster.ID, cfg Config, vetted func() error) (err error) {
	var head []byte
	if n.index, head, err = index.Open(n.dir.state(), cfg.Log); err != nil {
		return err
	}
	n.journal, err = journal.New(journal.Config{
		Cluster: id, Store: cfg.Journal, Bucket: cfg.Bucket, Machine: n.index, Head: head,
		Inline:   func(p journal.Position, object []byte) { n.tiers.KeepInline(p, object) },
		SpoolDir: n.dir.scratch, Vetted: vetted, Watched: n.index.Watched, OneClient: cfg.OneClient,
		Listener: cfg.PeerListener, Address: cfg.PeerAddress, Dial: cfg.DialPeer,
		CheckpointEntries: cfg.CheckpointEntries, CollectInterval: cfg.MergeInterval,
		Log: cfg.Log, Metrics: cfg.Metrics,
	})
	if err != nil {
		return err
	}
	n.tiers = tiering.New(tiering.Config{
		Cluster: id, Bucket: cfg.Bucket, JournalStore: cfg.Journal, Journal: n.journal, Index: n.index,
		Dir: n.dir.scratch, CacheSize: cfg.CacheSize, SegmentSize: cfg.SegmentSize,
		MergeInterval: cfg.MergeInterval, DeleteGrace: cfg.DeleteGrace,
		Log: cfg.Log, Metrics: cfg.Metrics,
	})
	groups := coordinator.Config{Journal: n.journal, Index: n.index, OffsetsRetention: cfg.OffsetsRetention, Log: cfg.Log}
	if n.journal.ReadOnly() {
		n.groups = &ownGroups{path: filepath.Join(n.dir.state(), groupsFolder)}
		if err := n.groups.assemble(id, n.index, n.dir.scratch, cfg.Log); err != nil {
			return n.groups.explain(err)
		}
		groups.Journal, groups.Index = n.groups.journal, n.groups.index
	}
	n.pulse = pulse.New(pulse.Config{
		Journal: n.journal, Stores: slices.Compact([]*objstore.Store{cfg.Bucket, cfg.Journal}), PeerAddress: cfg.PeerAddress,
		Connections: func() int64 { return n.Broker.Connections() }, CachedBytes: n.tiers.CachedBytes,
	})
	n.Broker = broker.New(broker.Config{
		Cluster: id, Journal: n.journal, Index: n.index, Tiers: n.tiers, Coordinator: coordinator.New(groups), Pulse: n.pulse,
		AutoCreateTopics: !cfg.NoAutoCreate, DefaultPartitions: cfg.DefaultPartitions, Auth: cfg.Auth, Metrics: cfg.Metrics, Log: cfg.Log,
	})
	return nil
}

// Done is closed if the node stops by itself, because the stores hold something
// that it must not work with. Close gives the reason.
func (n *Node) Done() <-chan struct{} { return n.done }

// Close leaves the cluster, handing over if need be, and saves the index. Close
// the listeners first: produces that are still in flight are given up. Once ctx
// ends, it no longer waits for the store or for peers.
func (n *Node) Close(ctx context.Context) error {
	var groupsHead []byte
	var groupsErr error
	if n.groups != nil {
		groupsHead, groupsErr = n.groups.journal.Close(ctx)
		groupsErr = n.groups.explain(groupsErr)
	}
	head, err := n.journal.Close(ctx)
	return errors.Join(err, groupsErr, n.release(head, groupsHead))
}

func (n *Node) release(head, groupsHead []byte) (err error) {
	if n.pulse != nil {
		n.pulse.Close()
	}
	if n.tiers != nil {
		n.tiers.Close()
	}
	if n.groups != nil && n.groups.index != nil {
		err = n.groups.index.Close(groupsHead)
	}
	if n.index != nil {
		err = errors.Join(err, n.index.Close(head))
	}
	if n.dir != nil {
		err = errors.Join(err, n.dir.close())
	}
	return err
}
