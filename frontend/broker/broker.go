// Package broker is what Varve does, whatever the wire: produce, fetch and
// administration. Listeners translate their protocol to and from these calls.
//
// Errors wrap the sentinels of this package, of index and of protocol/batch. An
// error for a whole call, rather than for one of its parts, means that the
// outcome is unknown or the frontend is stopping: the connection must close.
package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"varve/frontend/budget"
	"varve/frontend/coordinator"
	"varve/frontend/pulse"
	"varve/index"
	"varve/protocol/batch"
	"varve/storage/cluster"
	"varve/storage/journal"
	"varve/tiering"
)

// connectPatience is how long a new connection waits for the frontend to be ready.
const connectPatience = 5 * time.Second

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

// Client is one connection. NoteArrival, Fetch and the methods that write records,
// offsets or transactions are called one at a time, in the order of the requests.
// Consume, administration and every Wait may be used beside them.
type Client struct {
	*Broker
	serving  <-chan struct{}
	seat     *seat
	standing standing
	account  *budget.Account
	answer   budget.Hold // of the last Fetch
	sender   batch.Sender
	session  session
	// writer is that of the client's first produce. Once it has given up one
	// batch it refuses all, so a later batch cannot overtake a lost one.
	writer   *tiering.Writer
	fetching *fetchSet        // nil before the first fetch
	arrived  journal.Position // zero unless the listener calls NoteArrival
	cursors  cursors          // of Consume
	verdicts verdicts
}

// Connect admits a connection, or says why the frontend is not ready. The
// client must be closed.
func (b *Broker) Connect(ctx context.Context) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectPatience)
	defer cancel()
	serving, err := b.journal.Serving(ctx)
	if err != nil {
		return nil, err
	}
	return b.newClient(serving, b.roster.join()), nil
}

// Done is closed when the frontend stops being ready. The connection must then
// close, so that the balancer can take the client elsewhere.
func (c *Client) Done() <-chan struct{} { return c.serving }

// Close releases the client. Produces still in flight go on.
func (c *Client) Close() {
	c.endSession()
	c.cancelBooking()
	if c.visiting() {
		return
	}
	c.roster.leave(c.seat)
	c.cursors.close()
	if c.fetching != nil {
		c.answer.Release()
		c.endFetching()
	}
}

// TopicRef names a topic by Name or, if that is empty, by UUID.
type TopicRef struct {
	Name string
	UUID [16]byte
}

// PartitionRef names a partition as clients do.
type PartitionRef struct {
	Topic  TopicRef
	Number int32
}

// findTopic looks in the local index only, for a topic on which the client has a
// permission. A name is judged first, so a refusal does not tell whether it is in use.
func (c *Client) findTopic(op index.Operation, ref TopicRef) (*index.Topic, error) {
	t, name := c.lookUp(ref)
	if name != "" {
		if err := c.authorizeTopic(op, ref, name); err != nil {
			return nil, err
		}
	}
	if t == nil {
		return nil, index.ErrUnknownTopic
	}
	return t, nil
}

// lookUp gives a topic, or nil, and its name if that is known. It judges nothing.
func (b *Broker) lookUp(ref TopicRef) (t *index.Topic, name string) {
	if ref.Name != "" {
		return b.index.Topic(ref.Name), ref.Name
	}
	if t = b.index.TopicByUUID(ref.UUID); t != nil {
		name = t.Name
	}
	return t, name
}

// findPartition is findTopic for a partition.
func (c *Client) findPartition(op index.Operation, ref PartitionRef) (*index.Topic, index.Partition, error) {
	t, err := c.findTopic(op, ref.Topic)
	if err != nil {
		return nil, index.Partition{}, err
	}
	if ref.Number < 0 || ref.Number >= t.Partitions {
		return nil, index.Partition{}, index.ErrUnknownPartition
	}
	return t, t.Partition(ref.Number), nil
}

// inDoubt reports whether a barrier could change what findPartition gives.
func (c *Client) inDoubt(op index.Operation, ref PartitionRef) bool {
	_, _, err := c.findPartition(op, ref)
	return mayBeLag(err)
}

// mayBeLag reports whether an answer could be due to a local index that is
// behind. Such an answer is given only after a barrier.
func mayBeLag(err error) bool {
	return err != nil && (errors.Is(err, index.ErrUnknownTopic) || errors.Is(err, index.ErrUnknownPartition) || errors.Is(err, index.ErrOffsetOutOfRange) ||
		errors.Is(err, index.ErrUnknownProducer) || errors.Is(err, ErrForbidden))
}

func newUUID() (id [16]byte) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}
