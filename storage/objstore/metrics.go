package objstore

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// operation is a kind of request, as metrics and messages name it.
type operation string

const (
	opPut    operation = "put"
	opCreate operation = "create"
	opGet    operation = "get"
	opList   operation = "list"
	opDelete operation = "delete"
	opNow    operation = "now"
)

func (op operation) writes() bool { return op == opPut || op == opCreate }

// Metrics counts attempts, which are what a store bills. Several stores may
// share one.
type Metrics struct {
	requests *prometheus.CounterVec
	bytes    *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

// NewMetrics registers the store metrics with r, which may be nil.
func NewMetrics(r prometheus.Registerer) *Metrics {
	factory := promauto.With(r)
	return &Metrics{
		requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_store_requests_total",
			Help: "Requests sent to shared storage, retries included, by outcome: ok, not_found, exists, timeout, canceled or error.",
		}, []string{"store", "op", "outcome"}),
		bytes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_store_bytes_total",
			Help: "Object bytes carried by requests that succeeded.",
		}, []string{"store", "op"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "varve_store_request_duration_seconds",
			Help:    "Time taken by one request to shared storage.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 16),
		}, []string{"store", "op"}),
	}
}

// measure runs and records one attempt, which gives the bytes that it moved.
func (s *Store) measure(ctx context.Context, op operation, attempt func() (int64, error)) error {
	began := time.Now()
	size, err := attempt()
	s.bill.note(op)
	if m := s.options.Metrics; m != nil {
		m.requests.WithLabelValues(s.options.Name, string(op), outcome(ctx, err)).Inc()
		m.duration.WithLabelValues(s.options.Name, string(op)).Observe(time.Since(began).Seconds())
		if err == nil && size > 0 {
			m.bytes.WithLabelValues(s.options.Name, string(op)).Add(float64(size))
		}
	}
	return err
}

// measured wraps an attempt that moves no object bytes.
func (s *Store) measured(op operation, attempt func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		return s.measure(ctx, op, func() (int64, error) { return 0, attempt(ctx) })
	}
}

func outcome(ctx context.Context, err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, ErrNotFound):
		return "not_found"
	case errors.Is(err, ErrExists):
		return "exists"
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "timeout"
	case ctx.Err() != nil:
		return "canceled"
	default:
		return "error"
	}
}
