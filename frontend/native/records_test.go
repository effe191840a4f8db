package native

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/frontend/listener"
	"varve/protocol/api"
)

// readAll follows every partition of t to its end, some records at a time.
func (f *fixture) readAll(step uint32) (records []*api.Record) {
	c, request := f.client(), &api.ConsumeRequest{Topic: "t", MaxRecords: step}
	for {
		read, err := c.Consume(f.Context(), request)
		f.must(err)
		if len(read.Records) == 0 {
			return records
		}
		f.equal("within maxRecords", len(read.Records) <= int(step), true)
		records, request.Positions = append(records, read.Records...), read.Next
	}
}

// expectValues reads partition 0 of t through plain frames and through calls.
func (f *fixture) expectValues(want []string) {
	f.Helper()
	var got []string
	for s, next := f.connect(), uint64(0); ; {
		s.write(encode(consume("t", next)))
		answer := s.receive()
		if answer.Status != api.Status_STATUS_OK {
			f.equal("status", answer.Status, api.Status_STATUS_NO_NEW_MESSAGES)
			break
		}
		got, next = append(got, string(answer.Payload)), answer.Offset+1
	}
	f.equal("plain frames", got, want)
	for _, step := range []uint32{3, 1000} {
		got = nil
		for _, r := range f.readAll(step) {
			got = append(got, string(r.Value))
		}
		f.equal("calls", got, want)
	}
}

func (f *fixture) bytesRead() (sum float64) {
	families, err := f.metrics.Gather()
	f.must(err)
	for _, family := range families {
		if family.GetName() == "varve_read_bytes_total" {
			for _, m := range family.Metric {
				sum += m.GetCounter().GetValue()
			}
		}
	}
	return sum
}

func TestKafkaReadsWhatIsPublishedWhereItWouldHavePutIt(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		f.create(7, map[string]string{"max.message.bytes": "500"})
		request := &api.PublishRequest{Topic: "t"}
		for i := range 200 {
			request.Records = append(request.Records, &api.NewRecord{
				Key: []byte(strings.Repeat("k", i%50)), Value: []byte(strconv.Itoa(i)), TimestampMs: int64(1000 + i*i),
				Headers: []*api.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}},
			})
		}
		published, err := f.client().Publish(f.Context(), request)
		f.must(err)
		other := f.kafka(kgo.ConsumeTopics("t"), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)))
		var read []*kgo.Record
		for len(read) < len(request.Records) {
			fetches := other.PollFetches(f.Context())
			f.must(fetches.Err())
			read = append(read, fetches.Records()...)
		}
		for _, r := range read {
			i, err := strconv.Atoi(string(r.Value))
			f.must(err)
			f.equal("receipt", []any{r.Partition, r.Offset}, []any{published.Receipts[i].GetPartition(), published.Receipts[i].GetOffset()})
			f.equal("record", []any{r.Key, r.Timestamp.UnixMilli(), r.Headers},
				[]any{request.Records[i].Key, int64(1000 + i*i), []kgo.RecordHeader{{Key: "null"}, {Key: "empty", Value: []byte{}}}})
			again, err := other.ProduceSync(f.Context(), &kgo.Record{Key: r.Key}).First()
			f.must(err)
			f.equal("partition", r.Partition, again.Partition)
		}
		f.equal("records over all partitions", len(f.readAll(7)), 2*len(read))
	})
}

func TestEveryCodecIsReadOnceABatch(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		f.create(1, nil)
		var want []string
		for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
			var records []*kgo.Record
			for range 100 {
				want = append(want, strings.Repeat(strconv.Itoa(len(want)), 300))
				records = append(records, kgo.StringRecord(want[len(want)-1]))
			}
			f.must(f.kafka(kgo.ProducerBatchCompression(codec)).ProduceSync(f.Context(), records...).FirstErr())
		}
		f.expectValues(want)
		threePasses := f.bytesRead()
		f.readAll(1000)
		onePass := f.bytesRead() - threePasses
		f.equal("bytes read by three passes, one a record at a time", threePasses, 3*max(onePass, 1))
	})
}

func TestOnlyCommittedRecordsAreRead(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		f.create(1, nil)
		random := rand.New(rand.NewPCG(7, 7))
		producers := []*kgo.Client{f.kafka(kgo.TransactionalID("a")), f.kafka(kgo.TransactionalID("b")), f.kafka(kgo.TransactionalID("c"))}
		open, commits := make([]bool, len(producers)), make([]bool, len(producers))
		var want []string
		end := func(i int) {
			f.must(producers[i].EndTransaction(f.Context(), kgo.TransactionEndTry(commits[i])))
			open[i] = false
		}
		for step := range 150 {
			i := random.IntN(len(producers))
			if !open[i] {
				f.must(producers[i].BeginTransaction())
				open[i], commits[i] = true, random.IntN(2) == 0
			}
			value := fmt.Sprintf("%d %05000x", step, random.Uint64())
			f.must(producers[i].ProduceSync(f.Context(), kgo.StringRecord(value)).FirstErr())
			if commits[i] {
				want = append(want, value)
			}
			if random.IntN(3) == 0 {
				end(i)
			}
		}
		for i := range producers {
			end(i)
		}
		f.must(producers[0].BeginTransaction())
		f.must(producers[0].ProduceSync(f.Context(), kgo.StringRecord("undecided")).FirstErr())
		_, err := f.client().Publish(f.Context(), publishOne("behind it"))
		f.must(err)
		f.expectValues(want)
		commits[0] = false
		end(0)
		f.expectValues(append(want, "behind it"))
	})
}

func TestReadersPassOverCompactedRecords(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		f.create(1, map[string]string{"cleanup.policy": "compact", "max.compaction.lag.ms": "1000"})
		c := f.client()
		for _, keys := range []string{"abcb", "ddd", "edcf", "f"} {
			request := &api.PublishRequest{Topic: "t"}
			for _, key := range keys {
				request.Records = append(request.Records, &api.NewRecord{Key: []byte{byte(key)}, Value: []byte(string(key) + " of " + keys)})
			}
			_, err := c.Publish(f.Context(), request)
			f.must(err)
		}
		time.Sleep(20 * time.Minute)
		f.expectValues([]string{"a of abcb", "b of abcb", "e of edcf", "d of edcf", "c of edcf", "f of f"})
	})
}

func TestWhatWasReadAheadDoesNotOutliveItsDeletion(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		s, c := f.connect(), f.client()
		s.write(encode(produce("t", "0"), produce("t", "1"), produce("t", "2"), produce("t", "3"), consume("t", 0)))
		s.expect(produced(0), produced(1), produced(2), produced(3), consumed(0, "0"))
		_, err := c.DeleteRecords(f.Context(), &api.DeleteRecordsRequest{Topic: "t", Before: []*api.Position{{Offset: new(int64(2))}}})
		f.must(err)
		s.write(encode(consume("t", 1)))
		s.expect(consumed(2, "2"))
		_, err = c.DeleteTopic(f.Context(), &api.DeleteTopicRequest{Topic: "t"})
		f.must(err)
		s.write(encode(produce("t", "w"), produce("t", "x"), produce("t", "y"), produce("t", "z"), consume("t", 3)))
		s.expect(produced(0), produced(1), produced(2), produced(3), consumed(3, "z"))
	})
}
