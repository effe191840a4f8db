package web

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/semaphore"

	"varve/frontend/service"
	"varve/protocol/api"
)

const maxScrapes = 8

// callTimes takes its labels from the protocol, never from a client.
type callTimes struct{ seconds *prometheus.HistogramVec }

func newCallTimes(registry prometheus.Registerer) callTimes {
	return callTimes{promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name: "varve_http_request_duration_seconds", Help: "Time from reading an HTTP call or post to having its answer, waits included.",
		Buckets: prometheus.ExponentialBuckets(0.0005, 2, 17),
	}, []string{"request"})}
}

func (t callTimes) answered(call *api.Call, received time.Time) {
	t.seconds.WithLabelValues(service.CallName(call)).Observe(time.Since(received).Seconds())
}

// scrapes serves /metrics. The registry holds no name of a group or topic: those
// are added for each scraper, as far as its rights go.
func (s *Server) scrapes() http.HandlerFunc {
	running := semaphore.NewWeighted(maxScrapes)
	return func(w http.ResponseWriter, r *http.Request) {
		named := prometheus.NewRegistry()
		b := s.broker.Load()
		if b == nil && !s.cfg.PublicMetrics {
			s.fail(w, r, service.Unavailable(errStarting))
			return
		} else if b != nil {
			client := b.Onlooker()
			defer client.Close()
			if s.cfg.PublicMetrics && (s.cfg.ProbesOnly || r.Header.Get("Authorization") == "") {
				client.Introduce(originOf(r))
			} else if err := logIn(w, r, client); err != nil {
				s.fail(w, r, err)
				return
			}
			if !s.cfg.ProbesOnly {
				named.MustRegister(client.NamedMetrics())
			}
		}
		if !running.TryAcquire(1) {
			reply(w, http.StatusServiceUnavailable, "too many scrapes at once; try again")
			return
		}
		defer running.Release(1)
		promhttp.HandlerFor(prometheus.Gatherers{s.cfg.Metrics, named}, promhttp.HandlerOpts{
			ErrorLog:           s.http.ErrorLog,
			ErrorHandling:      promhttp.ContinueOnError,
			DisableCompression: true, // a compressor's tables outweigh the page
		}).ServeHTTP(w, r)
	}
}
