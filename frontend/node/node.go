// Package node assembles one frontend from its parts, and takes it apart again.
// It opens no socket and parses no flag, so tests run it just as the binary does.
package node

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"varve/frontend/broker"
	"varve/frontend/coordinator"
	"varve/frontend/pulse"
	"varve/index"
	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/storage/objstore"
	"varve/tiering"
)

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
