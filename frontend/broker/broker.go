// Package broker is what Varve does, whatever the wire: produce, fetch and
// administration. Listeners translate their protocol to and from these calls.
//
// Errors wrap the sentinels of this package, of index and of protocol/batch. An
// error for a whole call, rather than for one of its parts, means that the
// outcome is unknown or the frontend is stopping: the connection must close.
package broker

import (
	"cmp"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"varve/frontend/budget"
	"varve/frontend/coordinator"
	"varve/frontend/pulse"
	"varve/index"
	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/tiering"
)

// Config is what a Broker is made of.
type Config struct {
	Cluster     cluster.ID
	Journal     *journal.Journal
	Index       *index.Index
	Tiers       *tiering.Tiers
	Coordinator *coordinator.Coordinator
	Pulse       *pulse.Pulse
	Metrics     prometheus.Registerer // may be nil
	Log         *zap.Logger           // may be nil

	// AutoCreateTopics lets clients make a topic by using it.
	AutoCreateTopics bool
	// DefaultPartitions is how many a topic gets unless its creator says.
	DefaultPartitions int32

	Auth Auth
}

// Broker serves the clients of one frontend.
type Broker struct {
	cfg     Config
	journal *journal.Journal
	index   *index.Index
	tiers   *tiering.Tiers

	sessions  sessions
	passwords *passwords
	denials   *denialLog

	meters    *meters
	overQuota *prometheus.CounterVec

	groupMetrics *groupMetrics

	roster    roster
	producers atomic.Uint32   // ids given out
	commits   atomic.Uint64   // of offsets, received
	keptBytes atomic.Int64    // in the cursors and fetch sets of all clients
	unmetered *budget.Account // of clients that are charged to no other
	visitors  cursors         // shared by the clients of Visit
}

// New makes a broker. Call it before the journal is started.
func New(cfg Config) *Broker {
	b := &Broker{cfg: cfg, journal: cfg.Journal, index: cfg.Index, tiers: cfg.Tiers, meters: newMeters(), overQuota: newOverQuota(cfg.Metrics)}
	b.sessions.open, b.passwords = map[*session]struct{}{}, newPasswords()
	b.denials = newDenialLog(cmp.Or(cfg.Log, zap.NewNop()))
	b.registerMetrics(cfg.Metrics)
	b.reviewSessions()
	b.index.WatchUsers(b.reviewSessions)
	b.unmetered = budget.New(1 << 50).Visit(func() {})
	// The journal asks every few seconds, which also paces shedding.
	b.journal.CountLoad(func() int { return b.roster.balance(b.journal.MeanLoad()) })
	return b
}

// ClusterID is the cluster's id, as Kafka spells one.
func (b *Broker) ClusterID() string { return b.cfg.Cluster.String() }

// Ready says why the frontend should be sent no clients, or nil if it should.
func (b *Broker) Ready() error { return b.journal.Ready() }
