package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"varve/frontend/listener"
	"varve/frontend/service"
)

// handshakeRecord is the first byte of every TLS connection, and of no HTTP request.
const handshakeRecord = 0x16

// requireTLS refuses plain requests, which only the probes may be.
func (s *Server) requireTLS(next http.Handler) http.Handler {
	if s.cfg.TLS == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil {
			next.ServeHTTP(w, r)
			return
		}
		s.cfg.Log.Warn("refused an HTTP client that does not speak TLS; use https://, or name this listener in --tls-except", zap.String("client", r.RemoteAddr))
		w.Header().Set("Connection", "close")
		s.fail(w, r, fmt.Errorf("%w: this listener speaks TLS; use https://", service.ErrForbidden))
	})
}

// mixedListener gives TLS connections with their handshake done, and plain ones as
// they are, so that a health check needs neither trust nor a certificate.
type mixedListener struct {
	net.Listener
	config   *tls.Config
	log      *zap.Logger
	accepted chan accepted
	closed   context.Context
	close    context.CancelFunc
	running  sync.WaitGroup
}

type accepted struct {
	conn net.Conn
	err  error
}

func newMixedListener(l net.Listener, config *tls.Config, log *zap.Logger) *mixedListener {
	m := &mixedListener{Listener: l, config: config, log: log, accepted: make(chan accepted)}
	m.closed, m.close = context.WithCancel(context.Background())
	m.running.Go(func() {
		for m.closed.Err() == nil {
			if raw, err := l.Accept(); err != nil {
				m.hand(accepted{err: err}) // net/http decides whether to wait and try again
			} else {
				m.running.Go(func() { m.admit(raw) })
			}
		}
	})
	return m
}

func (m *mixedListener) admit(raw net.Conn) {
	stop := context.AfterFunc(m.closed, func() { _ = raw.Close() })
	conn, err := m.open(raw)
	if stop(); err != nil {
		listener.ReportHandshake(m.log, "web", raw.RemoteAddr(), err)
	}
	if err != nil || !m.hand(accepted{conn: conn}) {
		_ = raw.Close()
	}
}

func (m *mixedListener) open(raw net.Conn) (net.Conn, error) {
	_ = raw.SetReadDeadline(time.Now().Add(listener.HandshakeTimeout)) // If it is closed, the read says so.
	first := make([]byte, 1)
	if _, err := io.ReadFull(raw, first); err != nil {
		return nil, err
	}
	in := io.MultiReader(bytes.NewReader(first), raw)
	if first[0] != handshakeRecord {
		return plainConn{raw, in}, nil
	}
	return listener.Handshake(m.closed, raw, in, m.config)
}

func (m *mixedListener) hand(a accepted) bool {
	select {
	case m.accepted <- a:
		return true
	case <-m.closed.Done():
		return false
	}
}

func (m *mixedListener) Accept() (net.Conn, error) {
	select {
	case a := <-m.accepted:
		return a.conn, a.err
	case <-m.closed.Done():
		return nil, net.ErrClosed
	}
}

func (m *mixedListener) Close() error {
	m.close()
	defer m.running.Wait()
	return m.Listener.Close()
}

// plainConn is a connection with its first byte put back.
type plainConn struct {
	net.Conn
	in io.Reader
}

func (c plainConn) Read(p []byte) (int, error) { return c.in.Read(p) }
