package node

import (
	"cmp"
	"context"
	"net"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"varve/frontend/broker"
	"varve/storage/objstore"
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
