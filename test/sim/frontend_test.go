package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"varve/frontend/broker"
	"varve/frontend/node"
	"varve/protocol/sleep"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/faulty"
)

// stopPatience bounds a clean shutdown.
const stopPatience = 5 * time.Second

var errNotRunning = errors.New("the frontend is not running")

// frontend is a machine, on which one process runs at a time.
type frontend struct {
	*cluster
	host    string
	dataDir string
	seeds   dice
	// turn is held by a fault that stops or starts processes here.
	turn chan struct{}
	// skew is how far the store's clock is from that of processes yet to start.
	skew time.Duration

	currentMu sync.Mutex // guards the rest
	current   *process
	started   int
}

func (c *cluster) newFrontend(number int) *frontend {
	host := fmt.Sprintf("frontend-%d", number)
	return &frontend{cluster: c, host: host, dataDir: filepath.Join(c.dir, host), seeds: c.dice.fork(), turn: make(chan struct{}, 1)}
}

// process is one run of a frontend.
type process struct {
	*frontend
	log    *zap.Logger
	config node.Config
	stores []*faulty.Driver // its links to the bucket and, if apart, the journal

	ctx     context.Context // ends when it is told to stop
	cancel  context.CancelFunc
	alive   context.Context // ends when it crashes
	die     context.CancelFunc
	clients sync.WaitGroup
	exited  chan struct{}

	stateMu sync.Mutex // guards the rest
	broker  *broker.Broker
	metrics *prometheus.Registry
	awake   chan struct{} // non-nil while it sleeps
}

func (f *frontend) process() *process {
	f.currentMu.Lock()
	defer f.currentMu.Unlock()
	return f.current
}

// start starts a process, without waiting for it to serve.
func (f *frontend) start() {
	f.currentMu.Lock()
	defer f.currentMu.Unlock()
	f.started++
	name := fmt.Sprintf("%s.%d", f.host, f.started)
	p := &process{frontend: f, log: f.log.Named(name), config: f.Node, exited: make(chan struct{}), metrics: prometheus.NewRegistry()}
	p.alive, p.die = context.WithCancel(context.Background())
	p.ctx, p.cancel = context.WithCancel(p.alive)

	cfg := &p.config
	cfg.DataDir, cfg.Log, cfg.NoAutoCreate = f.dataDir, p.log, true
	if cfg.PeerAddress = f.host; f.NewAddresses {
		cfg.PeerAddress = name
	}
	cfg.DialPeer = func(ctx context.Context, to string) (net.Conn, error) { return f.network.dial(ctx, f.host, to) }
	cfg.Bucket = p.connect(f.bucket, objstore.Options{Name: "bucket"})
	if f.SeparateJournal {
		cfg.Journal = p.connect(f.journal, objstore.Options{Name: "journal", MaxObjectSize: 3 << 19})
	}
	f.current = p
	f.tasks.Go(p.run)
}

func (p *process) connect(store *memory.Driver, options objstore.Options) *objstore.Store {
	link := faulty.Wrap(store, p.seeds.Uint64(), p.Link)
	link.SetSkew(p.skew)
	link.SetHook(p.onCall)
	p.stores = append(p.stores, link)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links = append(p.links, link)
	if p.KeepsFiles && store == p.bucket {
		return objstore.New(lender{link, p}, options)
	}
	return objstore.New(link, options)
}

// lender is a link to a bucket that passes for a directory.
type lender struct {
	*faulty.Driver
	process *process
}

// OpenFile gives a file that outlives its object, as an open one does.
func (l lender) OpenFile(key string) (objstore.File, error) {
	l.process.paths.add("borrowed a file", 1)
	content, err := objstore.New(l.process.bucket, objstore.Options{}).Read(context.Background(), key)
	return struct {
		io.ReaderAt
		io.Closer
	}{bytes.NewReader(content), io.NopCloser(nil)}, err
}

func (p *process) onCall(call faulty.Call) {
	p.paths.addCall(call)
	p.mu.Lock()
	traps := p.traps
	p.mu.Unlock()
	for _, trap := range traps {
		(*trap)(p, call)
	}
	p.stateMu.Lock()
	awake := p.awake
	p.stateMu.Unlock()
	if awake != nil {
		select {
		case <-awake:
		case <-p.alive.Done():
		}
	}
}

func (p *process) run() {
	defer close(p.exited)
	n := p.open()
	if n == nil {
		return
	}
	p.setBroker(n.Broker)
	select {
	case <-p.ctx.Done():
	case <-n.Done():
		p.t.Errorf("%s stopped by itself", p.log.Name())
		p.cancel()
	}
	p.setBroker(nil)
	p.clients.Wait()
	p.countMetrics()

	ctx, cancel := context.WithTimeout(p.alive, stopPatience)
	defer cancel()
	if err := n.Close(ctx); err != nil {
		p.t.Errorf("close %s: %v", p.log.Name(), err)
	}
	if p.alive.Err() != nil {
		// A crash leaves no mark of a clean shutdown.
		seals, _ := filepath.Glob(filepath.Join(p.dataDir, "*", "index.seal"))
		for _, seal := range seals {
			_ = os.Remove(seal)
		}
	}
}

// open tries again, as a supervisor would, when start-up finds a store down.
func (p *process) open() *node.Node {
	for live := true; live; live = sleep.For(p.ctx, time.Second) {
		metrics := prometheus.NewRegistry()
		p.config.Metrics, p.config.PeerListener = metrics, p.network.listen(p.host)
		n, err := node.Open(p.ctx, p.config)
		if err == nil {
			p.stateMu.Lock()
			defer p.stateMu.Unlock()
			p.metrics = metrics
			return n
		}
		p.log.Info("could not start", zap.Error(err))
		if p.ctx.Err() == nil && !strings.HasPrefix(err.Error(), "cannot use") {
			p.t.Errorf("%s refused to start: %v", p.log.Name(), err)
		}
	}
	return nil
}

func (p *process) setBroker(b *broker.Broker) {
	p.stateMu.Lock()
	defer p.stateMu.Unlock()
	p.broker = b
}

// kill crashes the process without waiting, so a trap may call it.
func (p *process) kill() {
	for _, link := range p.stores {
		link.Crash()
	}
	p.die()
}

// setAsleep freezes or thaws the process as others see it: its store calls stop
// where they are, whatever their deadlines, and its peers hear nothing.
func (p *process) setAsleep(asleep bool) {
	p.setAround(map[bool]condition{true: delaying, false: open}[asleep])
	p.stateMu.Lock()
	defer p.stateMu.Unlock()
	if asleep && p.awake == nil {
		p.awake = make(chan struct{})
	} else if !asleep && p.awake != nil {
		close(p.awake)
		p.awake = nil
	}
}

func (p *process) setStoresDown(down bool) {
	for _, link := range p.stores {
		link.SetDown(down)
	}
}

func (f *frontend) crash() { f.end((*process).kill) }
func (f *frontend) stop()  { f.end(func(p *process) { p.cancel() }) }

func (f *frontend) end(how func(*process)) {
	if p := f.process(); p != nil {
		how(p)
		<-p.exited
		p.die()
	}
}

func (f *frontend) wipe() {
	if err := os.RemoveAll(f.dataDir); err != nil {
		f.t.Error(err)
	}
}

// visit is one client connection. The session's context ends when a listener
// would close it.
func (f *frontend) visit(ctx context.Context, s session) error {
	p := f.process()
	b := p.admit()
	if b == nil {
		return errNotRunning
	}
	defer p.clients.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	client, err := b.Connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	f.tasks.Go(func() {
		select {
		case <-client.Done():
			cancel()
		case <-ctx.Done():
		}
	})
	return s(ctx, client)
}

func (p *process) admit() *broker.Broker {
	p.stateMu.Lock()
	defer p.stateMu.Unlock()
	if p.broker != nil {
		p.clients.Add(1)
	}
	return p.broker
}
