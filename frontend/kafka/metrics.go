package kafka

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// metrics take their labels from the API table and errors.go, never from a client.
type metrics struct {
	byAPI map[kmsg.Key]*apiMetrics
}

type apiMetrics struct {
	requests prometheus.Counter
	seconds  prometheus.Observer
	errors   *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer, apis apiTable) *metrics {
	with := promauto.With(registry)
	requests := with.NewCounterVec(prometheus.CounterOpts{
		Name: "varve_kafka_requests_total", Help: "Kafka requests received.",
	}, []string{"api"})
	failures := with.NewCounterVec(prometheus.CounterOpts{
		Name: "varve_kafka_errors_total", Help: "Error codes answered, one for each topic or partition that failed.",
	}, []string{"api", "code"})
	seconds := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "varve_kafka_request_duration_seconds", Help: "Time from reading a request to having its answer, long polls included.",
		Buckets: prometheus.ExponentialBuckets(0.0005, 2, 17),
	}, []string{"api"})

	m := &metrics{byAPI: map[kmsg.Key]*apiMetrics{}}
	for _, a := range apis {
		m.byAPI[a.key] = &apiMetrics{
			requests: requests.WithLabelValues(a.key.Name()),
			seconds:  seconds.WithLabelValues(a.key.Name()),
			errors:   failures.MustCurryWith(prometheus.Labels{"api": a.key.Name()}),
		}
	}
	return m
}

func (m *apiMetrics) answered(received time.Time) { m.seconds.Observe(time.Since(received).Seconds()) }
func (m *apiMetrics) failed(code *kerr.Error)     { m.errors.WithLabelValues(code.Message).Inc() }

// counted counts the codes in an answer about groups, which the coordinator writes
// itself and so never pass through call.code.
func (c *call) counted(resp kmsg.Response, err error) (kmsg.Response, error) {
	if err == nil {
		eachGroupCode(resp, func(code int16) {
			if code != 0 {
				c.counts.failed(kerr.TypedErrorForCode(code))
			}
		})
	}
	return resp, err
}

func eachGroupCode(resp kmsg.Response, visit func(code int16)) {
	switch resp := resp.(type) {
	case *kmsg.JoinGroupResponse:
		visit(resp.ErrorCode)
	case *kmsg.SyncGroupResponse:
		visit(resp.ErrorCode)
	case *kmsg.HeartbeatResponse:
		visit(resp.ErrorCode)
	case *kmsg.ConsumerGroupHeartbeatResponse:
		visit(resp.ErrorCode)
	case *kmsg.ListGroupsResponse:
		visit(resp.ErrorCode)
	case *kmsg.LeaveGroupResponse:
		visit(resp.ErrorCode)
		if resp.Version >= 3 { // before that, the one member's code is the answer's
			for _, m := range resp.Members {
				visit(m.ErrorCode)
			}
		}
	case *kmsg.DescribeGroupsResponse:
		for _, g := range resp.Groups {
			visit(g.ErrorCode)
		}
	case *kmsg.ConsumerGroupDescribeResponse:
		for _, g := range resp.Groups {
			visit(g.ErrorCode)
		}
	case *kmsg.DeleteGroupsResponse:
		for _, g := range resp.Groups {
			visit(g.ErrorCode)
		}
	case *kmsg.OffsetDeleteResponse:
		visit(resp.ErrorCode)
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				visit(p.ErrorCode)
			}
		}
	}
}
