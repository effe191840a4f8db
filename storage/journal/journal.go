// Package journal puts commands from every frontend into one durable order and
// applies them to a [Machine]. It does not know what a command means.
//
// Order and durability rest only on the store's create-if-absent: entry n+1
// belongs to whoever creates it. One frontend, the sequencer, writes for all
// and pushes entries to the rest, but that is an optimisation, and nothing is
// lost when two believe they hold the role.
//
// One goroutine applies entries, whether it reads them from the store
// (catchup.go), hears them from the sequencer (follower.go) or writes them
// itself (sequencer.go); election.go moves it between the three. Over a store that
// is read-only it only ever does the first (readonly.go).
package journal

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"varve/storage/cluster"
	"varve/storage/codec"
	"varve/storage/journal/peer"
	"varve/storage/objstore"
)

// Config is what a Journal is made of.
type Config struct {
	Cluster cluster.ID
	Store   *objstore.Store // entries and floors
	Bucket  *objstore.Store // checkpoints, peers' keys and the clock; may be Store
	Machine Machine
	// Head is what Close gave when the machine was last in use, or nil if the
	// machine is empty.
	Head []byte
	// Inline, if set, is shown each entry that holds inline bytes just before
	// it is applied. It may keep the object, but not change it.
	Inline func(p Position, object []byte)
	// Vetted, if set, waits for the verdict on the stores. Start reads them
	// meanwhile, but writes no entry unless it gives nil.
	Vetted func() error
	// Watched, if set, says whether anyone waits for new entries. A read-only
	// journal looks for them between barriers only then.
	Watched func() bool
	// OneClient is for a read-only journal whose only client began before Start,
	// and uses no other frontend. Start then serves as all of that client's barriers.
	OneClient bool
	// SpoolDir holds a checkpoint on its way to the bucket.
	SpoolDir string

	Listener net.Listener // for peers, if it can have any; the journal closes it
	Address  string       // where peers reach Listener
	Dial     func(ctx context.Context, address string) (net.Conn, error)

	// CheckpointEntries is how many entries make a checkpoint due.
	CheckpointEntries int
	// CollectInterval is how often old entries are collected, and the least
	// time for which they are kept.
	CollectInterval time.Duration

	Log     *zap.Logger
	Metrics prometheus.Registerer
}

// ErrClosed means that the journal has stopped on this frontend.
var ErrClosed = errors.New("the frontend is stopping")

// Journal is one frontend's view of the journal.
//
// Lock order: applying, mu, then a sequencer's or a link's own.
type Journal struct {
	cfg      Config
	log      *zap.Logger
	endpoint *peer.Endpoint
	clock    *Clock
	metrics  *metrics
	handlers map[Service]Handler
	duties   []func(context.Context, *Office)

	cancel   context.CancelFunc
	stopping chan struct{} // closed to ask a sequencer to hand over
	done     chan struct{} // closed when every goroutine has ended
	err      error         // why; set before done is closed
	demand   signal        // a command, barrier or session is wanted

	publishedAt time.Time // when our key was last written; only run uses it

	// applying is held while the machine and the head are at different positions.
	applying sync.Mutex

	mu sync.Mutex // guards the rest
	// head changes only on the goroutine of run, which may read it unlocked.
	head            head
	sinceCheckpoint backlog
	route           route         // to the sequencer; nil while there is none
	office          *Office       // while this frontend is the sequencer
	claiming        chan struct{} // while a claim is undecided; closed when it is
	changed         broadcast     // route, session, barriers or readiness changed
	membership
	barriers
	readiness
	load
}

// New prepares a journal. Register handlers and duties, then call Start.
func New(cfg Config) (*Journal, error) {
	endpoint, err := peer.NewEndpoint(cfg.Cluster, cfg.Bucket)
	if err != nil {
		return nil, err
	}
	j := &Journal{
		cfg: cfg, log: cfg.Log, endpoint: endpoint,
		clock:    &Clock{store: cfg.Bucket},
		handlers: map[Service]Handler{},
		stopping: make(chan struct{}), done: make(chan struct{}), demand: newSignal(),
		head: head{Cluster: cfg.Cluster},
	}
	j.trouble = errStarting
	j.metrics = newMetrics(cfg.Metrics, j)
	return j, nil
}

// Start brings the machine up to date and then keeps it so until Close. The
// context bounds only the first part.
func (j *Journal) Start(ctx context.Context) error {
	first, firstCtx := errgroup.WithContext(ctx)
	if !j.ReadOnly() {
		first.Go(func() error { return j.endpoint.Publish(firstCtx) })
		first.Go(func() error { return j.clock.measure(firstCtx) })
	}
	first.Go(func() error { return j.resume(firstCtx) })
	if j.cfg.Vetted != nil {
		first.Go(j.cfg.Vetted)
	}
	var checkpoints, entries []numbered
	first.Go(func() (err error) {
		if checkpoints, err = listNumbered(firstCtx, j.cfg.Bucket, checkpointFolder); err != nil {
			return err
		}
		// The journal must reach the newest checkpoint anyway, and may be long before it.
		entries, err = listNumberedAfter(firstCtx, j.cfg.Store, entryFolder, EntryKey(highest(checkpoints)))
		return err
	})
	if err := first.Wait(); err != nil {
		return err
	}
	if err := j.checkNoHole(ctx, highest(entries)); err != nil {
		return err
	}
	if err := j.checkReaches(ctx, highest(checkpoints)); err != nil {
		return err
	}
	j.publishedAt = time.Now()

	ctx, j.cancel = context.WithCancel(context.WithoutCancel(ctx))
	tasks, ctx := errgroup.WithContext(ctx)
	if j.ReadOnly() {
		tasks.Go(func() error { return j.trail(ctx) })
	} else {
		tasks.Go(func() error { return j.run(ctx) })
		tasks.Go(func() error { _ = j.cfg.Store.CollectProbes(ctx); return nil }) // the next start tries again
	}
	if j.cfg.Listener != nil {
		tasks.Go(func() error { j.acceptPeers(ctx); return nil })
	}
	tasks.Go(func() error { j.stayCurrent(ctx); return nil })
	go func() {
		defer close(j.done)
		if err := tasks.Wait(); !errors.Is(err, context.Canceled) && !errors.Is(err, ErrClosed) {
			j.err = err
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		j.leaving = true
		j.endSession()
		j.setTrouble(ErrClosed)
	}()
	return nil
}

// Done is closed when the journal has stopped, by Close or because the stores
// hold something that it must not work with. Close tells which.
func (j *Journal) Done() <-chan struct{} { return j.done }

// Close retires this frontend, hands over if it is the sequencer, and stops.
// It skips what it has no time for once ctx ends. It gives the head that goes
// with the machine's state, or the error that had already stopped the journal.
func (j *Journal) Close(ctx context.Context) ([]byte, error) {
	j.leave(ctx)
	close(j.stopping)
	_ = j.await(ctx, func() bool { return j.office == nil })
	j.cancel()
	<-j.done
	if j.err != nil {
		return nil, j.err
	}
	if ctx.Err() == nil && !j.ReadOnly() {
		_ = j.endpoint.Withdraw(ctx) // collection removes a key that is left behind
	}
	if j.damaged {
		return nil, nil
	}
	return codec.Append(nil, &j.head), nil
}

// Position is the last entry applied.
func (j *Journal) Position() Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.head.Position
}

// Clock is the local clock, checked against the store's.
func (j *Journal) Clock() *Clock { return j.clock }

func (j *Journal) self() contact { return contact{j.endpoint.ID, j.cfg.Address} }

// await waits until a condition, evaluated under mu, holds.
func (j *Journal) await(ctx context.Context, holds func() bool) error {
	for {
		j.mu.Lock()
		if holds() {
			j.mu.Unlock()
			return nil
		}
		changed := j.changed.next()
		j.mu.Unlock()
		select {
		case <-changed:
		case <-j.done:
			return ErrClosed
		case <-ctx.Done():
			return fmt.Errorf("wait for the journal: %w", ctx.Err())
		}
	}
}

// route carries this frontend's commands, barriers and calls to the sequencer,
// which may be itself. Only call blocks.
type route interface {
	propose(p *parcel)
	askBarrier(id uint64)
	reportLoad(connections int)
	call(ctx context.Context, service Service, request []byte) ([]byte, error)
}

// attach makes r the way to the sequencer, and sends it all that is unanswered.
// A nil route detaches.
func (j *Journal) attach(r route) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.route = r
	j.changed.fire()
	if r == nil {
		return
	}
	j.setTrouble(nil)
	if s := j.session; s != nil {
		s.forwarded, s.forwardedBytes = 0, 0
		s.forward()
	}
	j.sendErrand()
	if j.asked > j.proved {
		r.askBarrier(j.asked)
	}
}
