// Package web is a frontend's HTTP listener: the calls of protocol/api, two
// plain routes to post and follow records, the console, probes, metrics and, if
// asked for, profiles.
package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"github.com/pires/go-proxyproto"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"varve/frontend/broker"
	"varve/frontend/budget"
	"varve/frontend/web/console"
	"varve/protocol/api/apiconnect"
)

const (
	// maxConnections leaves room for probes beside the most requests.
	maxConnections = 2 * maxRequests
	// transferTimeout is the time for a request's bytes, and for each write of a stream.
	transferTimeout = time.Minute
)

// ErrDraining is why a frontend that is about to leave is not ready. It still
// serves the connections that it has.
var ErrDraining = errors.New("shutting down")

// Config says what a [Server] serves.
type Config struct {
	// Ready gives nil if the frontend should get traffic, and the reason if not.
	Ready   func() error
	Metrics *prometheus.Registry
	Log     *zap.Logger // may be nil
	Pprof   bool        // serve /debug/pprof/
	// Hosts, from ParseHosts, are our names beside localhost and IP addresses.
	Hosts []string
	// PublicMetrics serves /metrics to anyone.
	PublicMetrics bool
	// ProbesOnly refuses every route that reaches records or topics.
	ProbesOnly bool
	// Budget is charged for connections, bodies and answers. If nil, the server has its own.
	Budget *budget.Budget
	// ProxyProtocol allows a PROXY header, which some balancers put on their
	// health checks too. It is never required.
	ProxyProtocol bool
	// TLS, if not nil, is required of every request but the two probes.
	TLS *tls.Config
}

// Server answers HTTP requests.
type Server struct {
	cfg        Config
	http       *http.Server
	callErrors *connect.ErrorWriter
	answers    *prometheus.CounterVec
	callTimes  callTimes

	broker            atomic.Pointer[broker.Broker] // nil until Open
	requests, streams *semaphore.Weighted
	parked            chan struct{} // one for each HTTP/2 request that waits for memory
	draining          context.Context
	drain             context.CancelCauseFunc
}

// NewServer gives a Server that is not yet serving.
func NewServer(cfg Config) *Server {
	cfg.Log, cfg.Budget = cmp.Or(cfg.Log, zap.NewNop()), cmp.Or(cfg.Budget, budget.New(budget.DefaultRequestBytes))
	s := &Server{
		cfg: cfg, callErrors: connect.NewErrorWriter(), callTimes: newCallTimes(cfg.Metrics),
		requests: semaphore.NewWeighted(maxRequests), streams: semaphore.NewWeighted(maxStreams), parked: make(chan struct{}, maxParked),
		answers: promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "varve_http_answers_total", Help: "HTTP calls and posts answered, and streams that failed.",
		}, []string{"status"}),
	}
	s.draining, s.drain = context.WithCancelCause(context.Background())
	s.http = &http.Server{
		BaseContext:       s.baseContext,
		ErrorLog:          zap.NewStdLog(cfg.Log),
		Protocols:         new(http.Protocols),
		HTTP2:             &http.HTTP2Config{MaxReadFrameSize: 16 << 10}, // each connection keeps a buffer of that size
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       transferTimeout,
		WriteTimeout:      3 * transferTimeout, // to read, to wait and to write; pprof adds a profile's length
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10, // the longest Last-Event-ID has 27,000 bytes
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	s.http.Handler = s.probes(s.requireTLS(s.guard(s.routes())))
	return s
}

// probes answers them whatever the Host, and passes all else on.
func (s *Server) probes(others http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", others)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch err := s.cfg.Ready(); {
		case err == nil:
			reply(w, http.StatusOK, "ok")
		case errors.Is(err, ErrDraining) && r.URL.Query().Get("draining") == "404":
			// This is how HAProxy tells a server that is draining from one that is down.
			reply(w, http.StatusNotFound, "not ready: "+err.Error())
		default:
			reply(w, http.StatusServiceUnavailable, "not ready: "+err.Error())
		}
	})
	return mux
}

const frontPage = `Varve

GET  /console/                 the web console
POST /v1/topics/TOPIC/records  publish the body as a record
GET  /v1/topics/TOPIC/events   follow a topic as server-sent events
POST /varve.v1.Varve/CALL      the calls of varve.proto: Connect, gRPC
GET  /healthz                  the process is alive
GET  /readyz                   it is ready for clients
GET  /metrics                  Prometheus metrics`

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.serveFront)
	mux.HandleFunc("GET /console/{file...}", s.serveConsole)
	mux.Handle("GET /console/api/session", s.view(console.Session))
	mux.Handle("GET /console/api/overview", s.view(console.Overview))
	mux.Handle("GET /console/api/topics", s.view(console.Topics))
	mux.Handle("GET /console/api/topics/{topic}", s.view(console.Topic))
	mux.Handle("GET /console/api/topics/{topic}/seek", s.view(console.Seek))
	mux.Handle("GET /console/api/groups", s.view(console.Groups))
	mux.Handle("GET /console/api/group", s.view(console.Group))
	path, serveCall := newCalls()
	mux.Handle(path, s.data((*broker.Broker).Visit, serveCall))
	reflector, small := grpcreflect.NewStaticReflector(apiconnect.VarveName), connect.WithReadMaxBytes(4<<10)
	path, reflect := grpcreflect.NewHandlerV1(reflector, small)
	mux.Handle(path, s.forUsers(false, reflect))
	path, reflect = grpcreflect.NewHandlerV1Alpha(reflector, small)
	mux.Handle(path, s.forUsers(false, reflect))
	for _, end := range []string{"", "/{$}"} {
		mux.Handle("POST /v1/topics/{topic}/records"+end, s.data((*broker.Broker).Visit, (*request).post))
		mux.Handle("GET /v1/topics/{topic}/events"+end, s.data((*broker.Broker).Connect, (*request).follow))
	}
	mux.Handle("GET /metrics", s.scrapes())
	if s.cfg.Pprof {
		mux.Handle("GET /debug/pprof/", s.forUsers(true, http.HandlerFunc(pprof.Index)))
		mux.Handle("GET /debug/pprof/profile", s.forUsers(true, http.HandlerFunc(pprof.Profile)))
		mux.Handle("GET /debug/pprof/trace", s.forUsers(true, http.HandlerFunc(pprof.Trace)))
	}
	return mux
}

// Open starts to serve a broker's data. Until then those routes are unavailable.
func (s *Server) Open(b *broker.Broker) { s.broker.Store(b) }

// Drain refuses new requests for data, ends streams, cuts waits short, and waits
// for the answers until ctx ends. Probes and metrics are served until Shutdown.
func (s *Server) Drain(ctx context.Context) error {
	s.drain(ErrDraining)
	return s.requests.Acquire(ctx, maxRequests)
}

func reply(w http.ResponseWriter, status int, text string) {
	replyAs(w, "text/plain; charset=utf-8", status, text)
}

func replyAs(w http.ResponseWriter, contentType string, status int, text string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, text)
}

// Serve answers requests on l, which it closes. It gives nil after Shutdown.
func (s *Server) Serve(l net.Listener) error {
	if s.cfg.ProxyProtocol {
		l = &proxyproto.Listener{
			Listener: l, ReadHeaderTimeout: s.http.ReadHeaderTimeout,
			ConnPolicy: func(proxyproto.ConnPolicyOptions) (proxyproto.Policy, error) { return proxyproto.USE, nil },
		}
	}
	if l = (seatedListener{l, &s.cfg}); s.cfg.TLS != nil {
		l = newMixedListener(l, s.cfg.TLS, s.cfg.Log)
	}
	if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving HTTP on %s: %w", l.Addr(), err)
	}
	return nil
}

// Shutdown lets requests in flight finish until ctx ends, and then drops them.
func (s *Server) Shutdown(ctx context.Context) {
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}
