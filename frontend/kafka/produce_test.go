package kafka

import (
	"bytes"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/frontend/budget"
	"varve/protocol/batch"
)

func TestClientRoundTripKeepsCodecAndRecords(t *testing.T) {
	for codec, option := range map[batch.Codec]kgo.CompressionCodec{
		batch.None: kgo.NoCompression(), batch.Gzip: kgo.GzipCompression(), batch.Snappy: kgo.SnappyCompression(),
		batch.LZ4: kgo.Lz4Compression(), batch.Zstd: kgo.ZstdCompression(),
	} {
		t.Run(codec.String(), func(t *testing.T) {
			f := start(t, Config{})
			cl, err := kgo.NewClient(kgo.SeedBrokers(f.listenTCP()), kgo.ProducerBatchCompression(option),
				kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("t"))
			must(t, err)
			defer cl.Close()
			var sent []*kgo.Record
			for i := range 3000 {
				r := &kgo.Record{Key: fmt.Appendf(nil, "%0200d", i), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte{0}}}}
				if i%5 > 0 {
					r.Value = bytes.Repeat([]byte("\x00\nv"), 300)
				}
				sent = append(sent, r)
			}
			must(t, cl.ProduceSync(t.Context(), sent...).FirstErr())
			cl.AddConsumeTopics("t")
			for seen := 0; seen < len(sent); {
				fetches := cl.PollFetches(t.Context())
				must(t, fetches.Err())
				for _, got := range fetches.Records() {
					want := sent[seen]
					if got.Offset != int64(seen) || !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) ||
						(got.Value == nil) != (want.Value == nil) || len(got.Headers) != 1 {
						t.Fatalf("record %d came back as %+v", seen, got)
					}
					equal(t, "codec", batch.Codec(got.Attrs.CompressionType()), codec)
					seen++
				}
			}
		})
	}
}

func TestBadBatchFailsOnlyItsPartition(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		to := c.create("t", 6)
		flipped := oneRecord()
		flipped[len(flipped)-2] ^= 1
		huge := batch.Build([]batch.Record{{Value: make([]byte, 20<<20)}}, batch.BuildOptions{})
		zstd := stamped(batch.BuildOptions{Codec: batch.Zstd}, 1)
		answers := produced(c.do(produceRequest(6, to, flipped, nil, huge, zstd, append(oneRecord(), oneRecord()...), oneRecord(), oneRecord())))
		stored := fetched(c.do(fetchRequest(11, to, 0, 0, 0, 0, 0, 0, 0)))
		for i, want := range []*kerr.Error{
			kerr.CorruptMessage, kerr.InvalidRecord, kerr.MessageTooLarge, kerr.UnsupportedCompressionType,
			kerr.InvalidRecord, nil, kerr.UnknownTopicOrPartition,
		} {
			hasCode(t, answers[i].ErrorCode, want)
			equal(t, "has no offset", answers[i].BaseOffset == -1, want != nil)
			equal(t, "stored", len(stored[i].RecordBatches) > 0, want == nil)
		}
		req := produceRequest(9, to, oneRecord())
		req.Acks = 2
		hasCode(t, produced(c.do(req))[0].ErrorCode, kerr.InvalidRequiredAcks)
	})
}

func TestNoAcksIsSilentAndClosesOnError(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		to := c.create("t", 1)
		req := produceRequest(9, to, oneRecord())
		req.Acks = 0
		c.send(req)
		c.received++
		equal(t, "latest", c.listOffset(1, to, -1).Offset, 1)
		req.Topics[0].Partitions[0].Records = []byte("rubbish")
		c.send(req)
		c.expectClosed()
	})
}

func TestProducesPipelineWithinTheirBudget(t *testing.T) {
	for name, cfg := range map[string]Config{
		"connection": {ConnectionBytes: 200 << 10},
		"server":     {Budget: budget.New(200 << 10), ConnectionBytes: 1 << 30},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, cfg, func(t *testing.T, f *fixture) {
				c := f.connect()
				to := c.create("t", 1)
				req := produceRequest(9, to, batch.Build([]batch.Record{{Value: make([]byte, 60<<10)}}, batch.BuildOptions{}))
				resume := f.stallWrites()
				read := make(chan struct{}, 10)
				go func() {
					for range cap(read) {
						c.send(req)
						read <- struct{}{}
					}
				}()
				synctest.Wait()
				equal(t, "requests read while the store stalls", len(read), 3)
				resume()
				for i := range int64(cap(read)) {
					equal(t, "offset", produced(c.receive(req))[0].BaseOffset, i)
				}
			})
		})
	}
}
