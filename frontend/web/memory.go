package web

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
	"go.uber.org/zap"

	"varve/frontend/budget"
	"varve/frontend/listener"
	"varve/protocol/api"
)

const (
	// seatBytes allows for a connection's buffers and goroutines, and for its headers.
	seatBytes = 2 * listener.SeatBytes
	// requestBytes is what a request takes, with its goroutines, before any body.
	requestBytes = 4 << 10
	// bodyGrowth allows for a body, its decoded copy and its batch.
	bodyGrowth = 3
	// gzipGrowth is the most that a byte of gzip can become.
	gzipGrowth = 1032
	// maxParked bounds the HTTP/2 requests that wait for memory, since net/http
	// meanwhile takes in up to a mebibyte for each.
	maxParked = 64
)

var errNoMemory = connect.NewError(connect.CodeUnavailable, fmt.Errorf("%d HTTP/2 requests are waiting for memory", maxParked))

// seatedListener charges each connection to the budget, or closes it.
type seatedListener struct {
	net.Listener
	cfg *Config
}

func (l seatedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		account, err := l.cfg.Budget.Open(budget.Seat{Kind: "HTTP", Most: maxConnections, Bytes: seatBytes, Evict: func() { _ = conn.Close() }})
		if err == nil {
			account.Recognize() // net/http drops one that sends no request
			return seatedConn{conn, account}, nil
		}
		l.cfg.Log.Warn("refused an HTTP connection", zap.Error(err))
		_ = conn.Close()
	}
}

type seatedConn struct {
	net.Conn
	account *budget.Account
}

func (c seatedConn) Close() error {
	c.account.Close()
	return c.Conn.Close()
}

// meter charges one request to the budget, and stands in for its ResponseWriter.
type meter struct {
	http.ResponseWriter
	ctx     context.Context // ends on eviction too
	cancel  context.CancelFunc
	account *budget.Account
	hold    budget.Hold

	mu     sync.Mutex // keeps an eviction from using the writer after the handler
	closed bool
}

func (s *Server) newMeter(w http.ResponseWriter, r *http.Request) *meter {
	m := &meter{ResponseWriter: w}
	m.ctx, m.cancel = context.WithCancel(r.Context())
	m.account = s.cfg.Budget.Visit(m.evict)
	m.hold = m.account.Request(r.ContentLength)
	m.hold.Resize(requestBytes)
	return m
}

func (m *meter) evict() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cancel(); !m.closed {
		control, past := http.NewResponseController(m.ResponseWriter), time.Unix(1, 0)
		_, _ = control.SetReadDeadline(past), control.SetWriteDeadline(past) // It may be gone already.
	}
}

func (m *meter) close() {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.cancel()
	m.hold.Release()
	m.account.Close()
}

// Write goes in strides, so that the budget can tell a slow reader from a long answer.
func (m *meter) Write(p []byte) (written int, err error) {
	defer m.account.End(budget.Sending)
	for err == nil && written < len(p) {
		m.account.Begin(budget.Sending)
		var n int
		n, err = m.ResponseWriter.Write(p[written:min(written+budget.StrideBytes, len(p))])
		written += n
	}
	return written, err
}

// Flush is for connect, which asks for an http.Flusher.
func (m *meter) Flush() { _ = m.FlushError() }

// FlushError is for http.ResponseController, as is Unwrap.
func (m *meter) FlushError() error {
	m.account.Begin(budget.Sending)
	defer m.account.End(budget.Sending)
	return http.NewResponseController(m.ResponseWriter).Flush()
}

func (m *meter) Unwrap() http.ResponseWriter { return m.ResponseWriter }

// meteredBody charges as bytes come, so that a stated size alone costs nothing.
// A compressed body counts as the most that it may become.
type meteredBody struct {
	io.ReadCloser
	*meter
	parked        chan struct{} // nil unless it comes over HTTP/2
	growth        int
	read, charged int
}

func (s *Server) meterBody(m *meter, r *http.Request) *meteredBody {
	b := &meteredBody{ReadCloser: http.MaxBytesReader(m.ResponseWriter, r.Body, maxBodyBytes), meter: m, growth: 1}
	if encoding := cmp.Or(r.Header.Get("Content-Encoding"), r.Header.Get("Grpc-Encoding")); encoding != "" && encoding != "identity" {
		b.growth = gzipGrowth
	}
	if r.ProtoMajor > 1 {
		b.parked = s.parked
	}
	return b
}

func (b *meteredBody) Read(p []byte) (int, error) {
	if b.read == 0 {
		b.account.Begin(budget.Receiving)
	}
	n, err := b.ReadCloser.Read(p)
	if b.account.Received(n); err != nil {
		b.account.End(budget.Receiving)
	}
	b.read += n
	more := bodyGrowth*min(b.read*b.growth, api.MaxCallBytes) - b.charged
	if b.charged += more; more == 0 || b.hold.Try(more, more) > 0 {
		return n, err
	}
	if b.parked != nil {
		select {
		case b.parked <- struct{}{}:
			defer func() { <-b.parked }()
		default:
			return 0, errNoMemory
		}
	}
	return n, cmp.Or(b.hold.Reserve(b.ctx, more), err)
}
