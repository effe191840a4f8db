package native

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	wire "varve/protocol/native"
)

// metrics take their labels from the protocol, never from a client.
type metrics struct {
	requests *prometheus.CounterVec
	errors   *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

// plainNames names plain requests by their answers' types.
var plainNames = [...]string{wire.Produced: "plain_produce", wire.Consumed: "plain_consume", wire.Acknowledged: "plain_acknowledge"}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	return &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_native_requests_total", Help: "Native requests answered.",
		}, []string{"request"}),
		errors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_native_errors_total", Help: "Native answers with a status other than OK and NO_NEW_MESSAGES.",
		}, []string{"request", "status"}),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "varve_native_request_duration_seconds", Help: "Time from reading a call, or a run of plain frames, to having its answer, waits included.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 17),
		}, []string{"request"}),
	}
}

func (m *metrics) answered(request string, count int, received time.Time) {
	m.requests.WithLabelValues(request).Add(float64(count))
	m.seconds.WithLabelValues(request).Observe(time.Since(received).Seconds())
}
