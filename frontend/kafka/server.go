// Package kafka speaks Kafka's protocol, as a thin translation onto package broker.
//
// Each API has a file, and apis.go lists them with their versions. conn.go
// follows a request from the socket to its answer; errors.go chooses every
// error code.
package kafka

import (
	"context"
	"net"

	"varve/frontend/broker"
	"varve/frontend/listener"
)

// Config tunes a Server.
type Config = listener.Config

// Server answers Kafka clients on any number of listeners.
type Server struct {
	broker *broker.Broker
	cfg    Config
	apis   apiTable
	conns  *listener.Group
	stats  *metrics
}

// NewServer returns a Server for b. Shut it down before closing b.
func NewServer(b *broker.Broker, cfg Config) *Server {
	cfg = cfg.WithDefaults()
	s := &Server{
		broker: b,
		cfg:    cfg,
		apis:   newAPITable(),
		conns:  listener.NewGroup("Kafka", cfg),
	}
	s.stats = newMetrics(cfg.Metrics, s.apis)
	return s
}

// Serve answers the clients of l, and tells them that the cluster has a broker
// at each advertised address. It closes l, and returns nil after Shutdown.
func (s *Server) Serve(l net.Listener, advertise []Address) error {
	if err := checkAddresses(advertise); err != nil {
		_ = l.Close()
		return err
	}
	loopback := listener.OnLoopback(l, s.cfg.ProxyProtocol)
	return s.conns.Serve(l, func(link *listener.Conn) { newConn(s, link, advertise).serve(loopback) })
}

// Shutdown stops accepting and reading, cuts long polls short, answers what is
// in flight and closes the connections. If ctx ends first, it drops them;
// their produces are let go when the broker stops.
func (s *Server) Shutdown(ctx context.Context) error { return s.conns.Shutdown(ctx) }
