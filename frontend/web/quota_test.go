package web

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/index"
)

func (f *fixture) setQuota(flow index.Flow, rate float64) {
	admin, err := f.node.Broker.Visit(f.Context())
	f.must(err)
	defer admin.Close()
	answers, err := admin.AlterQuotas(f.Context(), []broker.QuotaChange{{
		Entity: index.Entity{User: index.Selector{Reach: index.Each}}, Ops: []broker.QuotaOp{{Key: broker.QuotaKeys[flow], Value: rate}},
	}}, false)
	f.must(err)
	f.must(answers[0])
}

func TestQuotasDelayRequestsAndThenRefuseThem(t *testing.T) {
	const rate, size, rounds = 10_000, 5_000, 100
	simulate(t, func(f *fixture) {
		post, value := "POST /v1/topics/t/records", strings.Repeat("v", size)
		paced := func(what string, rate float64, round func()) {
			start := time.Now()
			for range rounds {
				round()
			}
			if share := rounds * size / time.Since(start).Seconds() / rate; share < 0.9 || share > 1.1 {
				f.Errorf("%s got %.2f of the quota", what, share)
			}
		}
		f.setQuota(index.Producing, rate)
		paced("posts", rate, func() { f.expect(http.StatusOK, "offset", post, value) })
		f.expect(http.StatusOK, "offset", post, strings.Repeat(value, 150))
		f.expect(http.StatusServiceUnavailable, "over quota", post, value)
		f.call(http.StatusServiceUnavailable, "over quota", "Publish", `{"topic":"t","records":[{}]}`)

		const slow = size / 30 // each record is longer than a request's patience
		f.setQuota(index.Fetching, slow)
		next := f.follow("/v1/topics/t/events")
		paced("a stream", slow, func() {
			for event := next(); event["data"] == "" || event["event"] != ""; event = next() {
				if len(event) == 0 || event["event"] != "" {
					f.Fatalf("the stream ended with %v", event)
				}
			}
		})
	})
}
