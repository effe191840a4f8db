package node_test

import (
	"testing"

	"varve/frontend/broker"
	"varve/frontend/node"
	"varve/protocol/batch"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/memnet"
)

// BenchmarkSequencer measures the extents a second that one frontend validates,
// uploads, journals and applies on a store that takes no time, merging included.
func BenchmarkSequencer(b *testing.B) {
	const partitions, perRequest, inFlight = 10_000, 1000, 8
	ctx, network := b.Context(), memnet.New()
	n, err := node.Open(ctx, node.Config{
		Bucket: objstore.New(memory.New(), objstore.Options{}), DataDir: b.TempDir(),
		PeerListener: network.Listen("frontend"), DialPeer: network.Dialer("frontend"),
	})
	must(b, err)
	defer func() { must(b, n.Close(ctx)) }()
	client, err := n.Broker.Connect(ctx)
	must(b, err)
	defer client.Close()
	_, err = client.CreateTopics(ctx, []broker.TopicSpec{{Name: "t", Partitions: partitions}}, false)
	must(b, err)

	all := make([]broker.Records, partitions)
	for i := range all {
		all[i] = batchFor(partition{Topic: broker.TopicRef{Name: "t"}, Number: int32(i)}, batch.Record{Value: []byte("x")})
	}
	var pending []*broker.Produced
	drainTo := func(left int) {
		for ; len(pending) > left; pending = pending[1:] {
			results, err := pending[0].Wait()
			must(b, err)
			must(b, results[0].Err)
		}
	}
	extents := 0
	for ; b.Loop(); extents += perRequest {
		pending = append(pending, client.Produce(ctx, all[extents%partitions:][:perRequest]))
		drainTo(inFlight)
	}
	b.ReportMetric(float64(extents)/b.Elapsed().Seconds(), "extents/s")
	drainTo(0)
}
