package node_test

import (
	"cmp"
	"testing"
	"time"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
)

func TestMergedMarkersTakeNoRoomInTheIndex(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.SegmentSize = 16 << 20
		f := c.start()
		p, client, ctx := f.createTopic("t", 1)[0], f.connect(), t.Context()
		who := broker.Transactor{ID: "x", Producer: index.NoProducer}
		heed := func(grant broker.Grant, err error) {
			must(t, cmp.Or(err, grant.Err))
			who.Producer = grant.Producer
		}
		heed(client.InitTransactions(ctx, who, time.Minute))
		for range 4 {
			for range 100 {
				records := batchFor(p)
				records.Enlists, records.Batch = true, batch.Build([]batch.Record{c.record(small)}, batch.BuildOptions{
					Idempotent: true, Transactional: true, ProducerID: who.Producer.ID, ProducerEpoch: who.Producer.Epoch,
				})
				appended, err := client.Produce(ctx, []broker.Records{records}).Wait()
				must(t, cmp.Or(err, appended[0].Err))
				heed(client.EndTransaction(ctx, who, true, true))
			}
			f.awaitMerge()
		}
		ix := f.node.Index()
		found, err := ix.Locate(nil, ix.Topic("t").Partition(0), 0, 1<<30, true)
		must(t, err)
		equal(t, "stable offset", found.Stable, 800)
		within(t, "extents", len(found.Extents), 1, 8)
	})
}
