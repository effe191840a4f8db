// Package kafka speaks Kafka's protocol, as a thin translation onto package broker.
//
// Each API has a file, and apis.go lists them with their versions. conn.go
// follows a request from the socket to its answer; errors.go chooses every
// error code.
package kafka

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"varve/frontend/broker"
	"varve/frontend/listener"
)

// Config tunes a Server. A zero field takes its default.
type Config struct {
	Logger  *zap.Logger
	Metrics prometheus.Registerer

	// ProxyProtocol requires a PROXY header on every connection.
	ProxyProtocol bool
	// MaxConnections is the most connections open over all listeners: 10,000.
	MaxConnections int
	// ProduceBytes bounds the unanswered produce requests of all connections: 128 MiB.
	ProduceBytes int64
	// ConnectionProduceBytes bounds those of one connection: half of ProduceBytes.
	ConnectionProduceBytes int64
	// IdleTimeout closes a connection that sends no request: 10 minutes.
	IdleTimeout time.Duration
	// TransferTimeout closes one that takes longer over a request's or a response's bytes: a minute.
	TransferTimeout time.Duration
}

func (c Config) withDefaults() Config {
	c.Logger = cmp.Or(c.Logger, zap.NewNop())
	c.MaxConnections = cmp.Or(c.MaxConnections, 10_000)
	c.ProduceBytes = cmp.Or(c.ProduceBytes, 128<<20)
	c.ConnectionProduceBytes = cmp.Or(c.ConnectionProduceBytes, c.ProduceBytes/2)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 10*time.Minute)
	c.TransferTimeout = cmp.Or(c.TransferTimeout, time.Minute)
	return c
}

// Server answers Kafka clients on any number of listeners.
type Server struct {
	broker *broker.Broker
	cfg    Config
	apis   apiTable
	budget *budget
	conns  *listener.Group
	stats  *metrics
}

// NewServer returns a Server for b. Shut it down before closing b.
func NewServer(b *broker.Broker, cfg Config) *Server {
	cfg = cfg.withDefaults()
	s := &Server{
		broker: b,
		cfg:    cfg,
		apis:   newAPITable(),
		budget: newBudget(cfg.ProduceBytes),
		conns:  listener.NewGroup(listener.Config{MaxConnections: cfg.MaxConnections, ProxyProtocol: cfg.ProxyProtocol, Log: cfg.Logger}),
	}
	s.stats = newMetrics(cfg.Metrics, s.apis, s.conns.Connections)
	return s
}

// Serve answers the clients of l, and tells them that the cluster has a broker
// at each advertised address. It closes l, and returns nil after Shutdown.
func (s *Server) Serve(l net.Listener, advertise []Address) error {
	if err := checkAddresses(advertise); err != nil {
		_ = l.Close()
		return err
	}
	return s.conns.Serve(l, func(link *listener.Conn) { newConn(s, link, advertise).serve() })
}

// Shutdown stops accepting and reading, cuts long polls short, answers what is
// in flight and closes the connections. If ctx ends first, it drops them;
// their produces are let go when the broker stops.
func (s *Server) Shutdown(ctx context.Context) error { return s.conns.Shutdown(ctx) }
