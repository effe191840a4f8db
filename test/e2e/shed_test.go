//go:build e2e

package e2e

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// The producers are not idempotent, so a connection closed with an answer owed
// would show as a repeated record.
func TestSheddingAnswersWhatItHasRead(t *testing.T) {
	w := newWorld(t)
	bucket := w.bucketURL("file")
	crowded := w.serve(bucket)
	w.serve(bucket)

	var acknowledged atomic.Int64
	var enough atomic.Bool
	var producers errgroup.Group
	for range 4 {
		client, err := kgo.NewClient(kgo.SeedBrokers(crowded.KafkaAddr), kgo.AllowAutoTopicCreation(), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0))
		w.must(err)
		w.Cleanup(client.Close)
		producers.Go(func() error {
			for !enough.Load() {
				if err := client.ProduceSync(w.ctx, &kgo.Record{Topic: "busy"}).FirstErr(); err != nil {
					return err
				}
				acknowledged.Add(1)
			}
			return nil
		})
	}
	w.await("three connections to be shed", func() bool {
		shed, err := crowded.Metric("varve_kafka_connections_shed_total")
		w.must(err)
		return shed >= 3
	})
	enough.Store(true)
	w.must(producers.Wait())
	if stored := w.records(crowded, "busy"); stored != acknowledged.Load() {
		t.Errorf("%d records were acknowledged, and %d stored", acknowledged.Load(), stored)
	}
}
