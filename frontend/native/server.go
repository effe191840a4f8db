// Package native speaks Varve's own protocol, as a thin translation onto packages
// broker and service.
//
// conn.go reads frames, plain.go answers types 1 to 7 in order, and call.go
// answers calls as they finish.
package native

import (
	"context"
	"net"

	"varve/frontend/broker"
	"varve/frontend/listener"
)

// Server answers native clients on any number of listeners.
type Server struct {
	broker *broker.Broker
	cfg    listener.Config
	conns  *listener.Group
	stats  *metrics
}

// NewServer returns a Server for b. Shut it down before closing b.
func NewServer(b *broker.Broker, cfg listener.Config) *Server {
	cfg = cfg.WithDefaults()
	return &Server{broker: b, cfg: cfg, conns: listener.NewGroup("native", cfg), stats: newMetrics(cfg.Metrics)}
}

// Serve answers the clients of l. It closes l, and returns nil after Shutdown.
func (s *Server) Serve(l net.Listener) error {
	loopback := listener.OnLoopback(l, s.cfg.ProxyProtocol)
	return s.conns.Serve(l, func(link *listener.Conn) { s.serveConn(link, loopback) })
}

// Shutdown stops accepting and reading, cuts waits for records short, answers
// what is in flight and closes the connections. If ctx ends first, it drops them.
func (s *Server) Shutdown(ctx context.Context) error { return s.conns.Shutdown(ctx) }
