package web

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

func TestRoutes(t *testing.T) {
	registry := prometheus.NewRegistry()
	promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: "varve_test_total"}).Add(3)
	ready := Config{Metrics: registry, Pprof: true, Ready: func() error { return nil }}
	unready := Config{Metrics: registry, Ready: func() error { return errors.New("loading <the index>") }}
	draining := Config{Metrics: registry, Ready: func() error { return ErrDraining }}
	for _, c := range []struct {
		cfg    Config
		path   string
		status int
		body   string
	}{
		{unready, "/healthz", 200, "ok"},
		{unready, "/readyz", 503, "not ready: loading <the index>"},
		{unready, "/readyz?draining=404", 503, "not ready"},
		{draining, "/readyz", 503, "shutting down"},
		{draining, "/readyz?draining=404", 404, "shutting down"},
		{unready, "/metrics", 200, "varve_test_total 3"},
		{unready, "/debug/pprof/", 404, ""},
		{ready, "/debug/pprof/", 200, "goroutine"},
		{ready, "/readyz", 200, "ok"},
		{ready, "/", 200, "/readyz"},
		{ready, "/other", 404, ""},
	} {
		got := httptest.NewRecorder()
		NewServer(c.cfg).http.Handler.ServeHTTP(got, httptest.NewRequest(http.MethodGet, c.path, nil))
		if got.Code != c.status || !strings.Contains(got.Body.String(), c.body) {
			t.Errorf("%s gave %d %q", c.path, got.Code, got.Body)
		}
	}
}
