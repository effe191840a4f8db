package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

func TestLongPollWaitsForMinBytes(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		producer, consumer := f.connect(), f.connect()
		in := producer.create("t", 1)
		size := len(oneRecord())
		req := fetchRequest(12, in, 0)
		equal(t, "bytes when the wait ends", len(fetched(consumer.do(req))[0].RecordBatches), 0)
		req.MinBytes = int32(size + 1)
		consumer.send(req)
		for range 2 {
			synctest.Wait()
			producer.do(produceRequest(9, in, oneRecord()))
		}
		equal(t, "bytes", len(fetched(consumer.receive(req))[0].RecordBatches), 2*size)
	})
}

func TestFetchPassesMaxBytesOnlyForOneBatch(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in := c.create("t", 2)
		for range 2 {
			c.do(produceRequest(9, in, oneRecord(), oneRecord()))
		}
		req := fetchRequest(12, in, 0, 0)
		req.MaxBytes = 1
		got := fetched(c.do(req))
		equal(t, "bytes", len(got[0].RecordBatches)+len(got[1].RecordBatches), len(oneRecord()))
	})
}

func TestFetchRefuses(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in := c.create("t", 1)
		c.do(produceRequest(9, in, stamped(batch.BuildOptions{Codec: batch.Zstd}, time.Now().UnixMilli())))
		newEpoch := fetchRequest(12, in, 0)
		newEpoch.Topics[0].Partitions[0].CurrentLeaderEpoch = 1
		for want, req := range map[*kerr.Error]*kmsg.FetchRequest{
			kerr.UnsupportedCompressionType: fetchRequest(9, in, 0),
			kerr.OffsetOutOfRange:           fetchRequest(12, in, 2),
			kerr.UnknownTopicOrPartition:    fetchRequest(12, topic{name: "absent"}, 0),
			kerr.UnknownLeaderEpoch:         newEpoch,
		} {
			p := fetched(c.do(req))[0]
			hasCode(t, p.ErrorCode, want)
			equal(t, "high watermark", p.HighWatermark, -1)
			equal(t, "bytes", len(p.RecordBatches), 0)
		}
		session := fetchRequest(12, in, 0)
		session.SessionID, session.SessionEpoch = 5, 1
		hasCode(t, c.do(session).(*kmsg.FetchResponse).ErrorCode, kerr.FetchSessionIDNotFound)
	})
}
