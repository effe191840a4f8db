// Package web is a frontend's HTTP listener: health probes, metrics and, if
// asked for, profiles.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"golang.org/x/net/netutil"
)

const (
	maxConnections = 1024
	maxScrapes     = 8
)

// ErrDraining is why a frontend that is about to leave is not ready. It still
// serves the connections that it has.
var ErrDraining = errors.New("shutting down")

// Config says what a [Server] serves.
type Config struct {
	// Ready gives nil if the frontend should get traffic, and the reason if not.
	Ready   func() error
	Metrics prometheus.Gatherer
	Log     *zap.Logger // may be nil
	Pprof   bool        // serve /debug/pprof/
	// ProxyProtocol allows a PROXY header, which some balancers put on their
	// health checks too. It is never required.
	ProxyProtocol bool
}

// Server answers HTTP requests.
type Server struct {
	http          *http.Server
	proxyProtocol bool
}

// NewServer gives a Server that is not yet serving.
func NewServer(cfg Config) *Server {
	errorLog := zap.NewStdLog(cmp.Or(cfg.Log, zap.NewNop()))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, "Varve\n\n/healthz  the process is alive\n/readyz   it is ready for clients\n/metrics  Prometheus metrics")
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch err := cfg.Ready(); {
		case err == nil:
			reply(w, http.StatusOK, "ok")
		case errors.Is(err, ErrDraining) && r.URL.Query().Get("draining") == "404":
			// This is how HAProxy tells a server that is draining from one that is down.
			reply(w, http.StatusNotFound, "not ready: "+err.Error())
		default:
			reply(w, http.StatusServiceUnavailable, "not ready: "+err.Error())
		}
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(cfg.Metrics, promhttp.HandlerOpts{
		ErrorLog:            errorLog,
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes,
		DisableCompression:  true, // a compressor's tables outweigh the page
	}))
	if cfg.Pprof {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return &Server{proxyProtocol: cfg.ProxyProtocol, http: &http.Server{
		Handler:           mux,
		ErrorLog:          errorLog,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      30 * time.Second, // pprof adds a profile's length to it
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    16 << 10,
	}}
}

func reply(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, text)
}

// Serve answers requests on l, which it closes. It gives nil after Shutdown.
func (s *Server) Serve(l net.Listener) error {
	if s.proxyProtocol {
		l = &proxyproto.Listener{
			Listener: l, ReadHeaderTimeout: s.http.ReadHeaderTimeout,
			ConnPolicy: func(proxyproto.ConnPolicyOptions) (proxyproto.Policy, error) { return proxyproto.USE, nil },
		}
	}
	if err := s.http.Serve(netutil.LimitListener(l, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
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
