// Package listener runs connections, whatever protocol they speak: it accepts
// them, bounds their memory, answers in order, and ends them when they should go.
package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"varve/frontend/budget"
)

const (
	// SeatBytes is what an idle connection takes in buffers and goroutines. TLS doubles it.
	SeatBytes = 32 << 10
	// acceptPause is the wait for descriptors or memory to come free.
	acceptPause = 100 * time.Millisecond
	// A closing connection waits for the peer to hang up or fall silent for
	// lingerQuiet, and no longer than lingerMax.
	lingerQuiet = 250 * time.Millisecond
	lingerMax   = 5 * time.Second
)

// Config tunes a [Group]. A zero field takes its default.
type Config struct {
	Logger  *zap.Logger
	Metrics prometheus.Registerer

	// ProxyProtocol requires a PROXY header at the start of every connection.
	ProxyProtocol bool
	// MaxConnections is the most open over the group's listeners: 10,000.
	MaxConnections int
	// Budget may be shared with other groups. By default the group has its own.
	Budget *budget.Budget
	// ConnectionBytes bounds one connection's unanswered requests: half of those in Budget.
	ConnectionBytes int64
	// IdleTimeout closes a connection that sends no request: 10 minutes.
	IdleTimeout time.Duration
	// TransferTimeout closes one that takes longer over a request's or a response's bytes: a minute.
	TransferTimeout time.Duration
}

// WithDefaults fills in the zero fields.
func (c Config) WithDefaults() Config {
	c.Logger = cmp.Or(c.Logger, zap.NewNop())
	c.MaxConnections = cmp.Or(c.MaxConnections, 10_000)
	c.Budget = cmp.Or(c.Budget, budget.New(budget.DefaultRequestBytes))
	c.ConnectionBytes = cmp.Or(c.ConnectionBytes, c.Budget.RequestBytes()/2)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 10*time.Minute)
	c.TransferTimeout = cmp.Or(c.TransferTimeout, time.Minute)
	return c
}

// Group owns listeners and the goroutines of their connections.
type Group struct {
	cfg           Config
	protocol      string
	dropped, shed prometheus.Counter

	// Shutdown ends draining at once, and aborted when its time is up.
	draining, aborted context.Context
	drain, abort      context.CancelFunc

	mu      sync.Mutex // guards conns, and orders running.Add before Shutdown's wait
	conns   int
	running sync.WaitGroup
}

// NewGroup returns a Group with no listeners. Logs and metrics use the protocol's name.
func NewGroup(protocol string, cfg Config) *Group {
	g := &Group{cfg: cfg.WithDefaults(), protocol: protocol}
	with, prefix := promauto.With(cfg.Metrics), "varve_"+strings.ToLower(protocol)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: prefix + "_connections", Help: "Open " + protocol + " connections.",
	}, func() float64 { return float64(g.Connections()) })
	g.dropped = with.NewCounter(prometheus.CounterOpts{
		Name: prefix + "_connections_dropped_total", Help: "Connections closed for a malformed or unanswerable request.",
	})
	g.shed = with.NewCounter(prometheus.CounterOpts{
		Name: prefix + "_connections_shed_total", Help: "Connections closed because other frontends have fewer.",
	})
	g.aborted, g.abort = context.WithCancel(context.Background())
	g.draining, g.drain = context.WithCancel(g.aborted)
	return g
}

// Serve runs handle on a goroutine for each connection of l, and closes the
// connection afterwards. It closes l, and returns nil once Shutdown is called.
func (g *Group) Serve(l net.Listener, handle func(*Conn)) error {
	defer l.Close()
	defer context.AfterFunc(g.draining, func() { _ = l.Close() })()
	secured, _ := l.(securedListener)
	for {
		raw, err := l.Accept()
		switch {
		case err == nil:
			g.start(raw, secured.config, handle)
		case g.draining.Err() != nil:
			return nil
		case exhausted(err):
			g.cfg.Logger.Warn("cannot accept connections for now", zap.Error(err))
			time.Sleep(acceptPause)
		default:
			return fmt.Errorf("accepting on %s: %w", l.Addr(), err)
		}
	}
}

func exhausted(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) ||
		errors.Is(err, syscall.ENOBUFS) || errors.Is(err, syscall.ENOMEM)
}

func (g *Group) start(raw net.Conn, secure *tls.Config, handle func(*Conn)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.draining.Err() != nil {
		_ = raw.Close()
		return
	}
	c, err := g.seat(raw, secure != nil)
	if err != nil {
		g.cfg.Logger.Warn("refused a "+g.protocol+" connection", zap.Error(err))
		_ = raw.Close()
		return
	}
	g.conns++
	g.running.Go(func() {
		g.run(c, secure, handle)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.conns--
	})
}

func (g *Group) seat(raw net.Conn, secure bool) (c *Conn, err error) {
	c = newConn(g, raw)
	seat := budget.Seat{Kind: g.protocol, Most: g.cfg.MaxConnections, Bytes: SeatBytes, Evict: c.evict}
	if secure {
		seat.Bytes *= 2
	}
	if c.Account, err = g.cfg.Budget.Open(seat); err != nil {
		c.Abandon()
	}
	return c, err
}

func (g *Group) run(c *Conn, secure *tls.Config, handle func(*Conn)) {
	defer context.AfterFunc(g.aborted, func() { _ = c.Raw.Close() })()
	defer c.Account.Close()
	defer c.close()
	defer context.AfterFunc(g.draining, c.Drain)()
	if (!g.cfg.ProxyProtocol || g.readProxyHeader(c)) && (secure == nil || g.startTLS(c, secure)) {
		c.In = input{c.In, c.Account}
		handle(c)
	}
}

// Connections returns how many connections are open.
func (g *Group) Connections() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.conns
}

// Shutdown stops accepting, drains every connection and waits for the handlers.
// If ctx ends first it aborts the connections, and returns ctx's error without
// waiting: a handler may be held by something that only the caller can stop.
func (g *Group) Shutdown(ctx context.Context) error {
	g.mu.Lock()
	g.drain()
	g.mu.Unlock()
	drained := make(chan struct{})
	go func() {
		g.running.Wait()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		g.abort()
		return ctx.Err()
	}
}
