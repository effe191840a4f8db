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
	ready := Config{Pprof: true, Ready: func() error { return nil }}
	unready := Config{Ready: func() error { return errors.New("loading <the index>") }}
	draining := Config{Ready: func() error { return ErrDraining }}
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
		{unready, "/metrics", 503, "starting"}, // until Open, the cluster may turn out to have users
		{Config{PublicMetrics: true}, "/metrics", 200, "varve_test_total 3"},
		{unready, "/debug/pprof/", 404, ""},
		{ready, "/debug/pprof/", 503, "starting"},
		{ready, "/readyz", 200, "ok"},
		{ready, "/", 200, "/readyz"},
		{ready, "/other", 404, ""},
		{unready, "/v1/topics/t/events", 503, "STATUS_UNAVAILABLE"},
		{Config{ProbesOnly: true}, "/v1/topics/t/events", 403, "--http-probes-only"},
		{Config{ProbesOnly: true}, "/varve.v1.Varve/Metadata", 403, "--http-probes-only"},
		{Config{ProbesOnly: true, PublicMetrics: true}, "/metrics", 200, "varve_test_total 3"},
	} {
		c.cfg.Metrics = prometheus.NewRegistry()
		promauto.With(c.cfg.Metrics).NewCounter(prometheus.CounterOpts{Name: "varve_test_total"}).Add(3)
		got := httptest.NewRecorder()
		NewServer(c.cfg).http.Handler.ServeHTTP(got, httptest.NewRequest(http.MethodGet, "http://10.0.0.7:8092"+c.path, nil))
		if got.Code != c.status || !strings.Contains(got.Body.String(), c.body) {
			t.Errorf("%s gave %d %q", c.path, got.Code, got.Body)
		}
	}
}
