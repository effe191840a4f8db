package native

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"varve/frontend/listener"
	"varve/protocol/api"
)

func TestQuotasDelayCallsAndFrames(t *testing.T) {
	const rate, size, rounds = 10_000, 5_000, 100
	simulate(t, listener.Config{}, func(f *fixture) {
		f.create(1, nil)
		_, err := kadm.NewClient(f.kafka()).AlterClientQuotas(f.Context(), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user"}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: rate}, {Key: "consumer_byte_rate", Value: rate}},
		}})
		f.must(err)
		calls, frames, value := f.client(), f.connect(), strings.Repeat("v", size)
		paced := func(what string, round func(i uint64)) {
			start := time.Now()
			for i := range uint64(rounds) {
				round(i)
			}
			if share := rounds * size / time.Since(start).Seconds() / rate; share < 0.9 || share > 1.1 {
				f.Errorf("%s got %.2f of the quota", what, share)
			}
		}
		paced("plain produces", func(i uint64) {
			frames.write(encode(produce("t", value)))
			frames.expect(produced(i))
		})
		paced("publishes", func(uint64) {
			_, err := calls.Publish(f.Context(), &api.PublishRequest{Topic: "t", Records: []*api.NewRecord{{Value: []byte(value)}}})
			f.must(err)
		})
		paced("plain consumes", func(i uint64) {
			frames.write(encode(consume("t", i)))
			frames.expect(consumed(i, value))
		})
		paced("consume calls", func(uint64) {
			_, err := calls.Consume(f.Context(), &api.ConsumeRequest{Topic: "t", MaxRecords: 1})
			f.must(err)
		})
	})
}
