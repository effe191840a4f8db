//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/api"
	"varve/protocol/batch"
	wire "varve/protocol/native"
	"varve/test/rig"
)

const (
	memoryCap = 1 << 30
	// The crowd stays for leastStay, and until the client has done leastRounds.
	leastStay   = 15 * time.Second
	leastRounds = 3
)

// A nuisance is a kind of ill-behaved connection. It comes back when it is dropped.
type nuisance struct {
	count int
	addr  string
	send  []byte
	// Unless it reads its answers, it then sends one more byte every few seconds or, if
	// it is silent, does nothing.
	reads, silent bool
}

// The cap is checked against the process's peak resident memory: setting a real
// one would need rights over control groups.
func TestAClientIsServedBesideAHostileCrowd(t *testing.T) {
	w := newWorld(t)
	f := w.serve(w.bucketURL("file"), "--log-level", "error")
	good := w.wellBehaved(f)
	w.must(good.round(w.ctx))
	w.storeBait(f)

	ctx, disperse := context.WithCancel(w.ctx)
	var crowd sync.WaitGroup
	var connected atomic.Int64
	defer crowd.Wait()
	defer disperse()
	for _, n := range slices.Concat(loiterers(f), liars(f), w.bombers(f), w.deafConsumers(f)) {
		for range n.count {
			crowd.Go(func() { n.pester(ctx, &connected) })
		}
	}
	w.await("5,000 connections", func() bool { return connected.Load() >= 5000 })
	rounds, slowest := 0, time.Duration(0)
	for gathered := time.Now(); rounds < leastRounds || time.Since(gathered) < leastStay; rounds++ {
		began := time.Now()
		w.must(good.round(w.ctx))
		slowest = max(slowest, time.Since(began))
	}
	disperse()
	crowd.Wait()

	usage, err := f.Usage()
	w.must(err)
	evictions, err := f.Metric("varve_client_evictions_total")
	w.must(err)
	t.Logf("%d rounds, the slowest in %s; %.0f evictions; peak memory %d MiB", rounds, slowest, evictions, usage.PeakRSSBytes>>20)
	// A client that was kept waiting for long would have timed out, and dropped its connection.
	if usage.PeakRSSBytes >= memoryCap || evictions == 0 || good.drops.Load() > 0 {
		t.Errorf("want some evictions, under %d MiB, and none of the client's connections dropped; %d were", memoryCap>>20, good.drops.Load())
	}
}

func (n nuisance) pester(ctx context.Context, connected *atomic.Int64) {
	for dawdle(ctx, rand.N(3*time.Second)) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.addr)
		if err != nil {
			continue
		}
		connected.Add(1)
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		_ = conn.(*net.TCPConn).SetReadBuffer(4 << 10)
		switch _, err = conn.Write(n.send); {
		case n.reads:
			_, _ = io.Copy(io.Discard, conn)
		case n.silent && len(n.send) == 0:
			_, _ = conn.Read(make([]byte, 1))
		default:
			for more := []byte{0}; err == nil && dawdle(ctx, 2*time.Second); {
				if n.silent {
					more = n.send // which finds out whether it was dropped
				}
				_, err = conn.Write(more)
			}
		}
		stop()
		_ = conn.Close()
		connected.Add(-1)
	}
}

func dawdle(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func kafkaFrame(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)
}

func produceFrame(topic string, batches ...[]byte) []byte {
	to := kmsg.ProduceRequestTopic{Topic: topic}
	for _, b := range batches {
		to.Partitions = append(to.Partitions, kmsg.ProduceRequestTopicPartition{Records: b})
	}
	return kafkaFrame(&kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{to}})
}

func callFrame(message []byte) []byte {
	return wire.Frame{Type: wire.Call, Format: wire.Protobuf, Payload: message}.Append(nil)
}

func post(path, headers string, body []byte) []byte {
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %d\r\n\r\n%s", path, headers, len(body), body)
}

// loiterers are idle, or stop in the middle of a request.
func loiterers(f *rig.Frontend) (all []nuisance) {
	for _, size := range []int{60 << 10, 8 << 20} {
		body := make([]byte, size)
		for addr, request := range map[string][]byte{
			f.KafkaAddr: produceFrame("bait", body), f.NativeAddr: callFrame(body), f.HTTPAddr: post("/v1/topics/bait/records", "", body),
		} {
			all = append(all, nuisance{count: 400, addr: addr, send: request[:min(size/2, 70<<10)]})
		}
	}
	return append(all,
		nuisance{count: 1300, addr: f.KafkaAddr, silent: true}, nuisance{count: 1300, addr: f.NativeAddr, silent: true},
		nuisance{count: 400, addr: f.HTTPAddr, send: []byte("GET / HTTP/1.1\r\nHost: localhost\r\nX: ")},
	)
}

// liars state more than they send, or send what is far larger once decoded.
func liars(f *rig.Frontend) (all []nuisance) {
	manyTopics := kafkaFrame(&kmsg.MetadataRequest{Version: 1})
	copy(manyTopics[len(manyTopics)-4:], kbin.AppendInt32(nil, 1<<31-1))
	emptyRecords := bytes.Repeat([]byte{2<<3 | 2, 0}, 400_000)
	publish, _ := wire.EncodeMessage(wire.Call, wire.Protobuf, 1, &api.Call{Request: &api.Call_Publish{
		Publish: &api.PublishRequest{Topic: "not a name", Records: slices.Repeat([]*api.NewRecord{{}}, 400_000)},
	}})
	for addr, requests := range map[string][][]byte{
		f.KafkaAddr: {
			[]byte("\x7f\xff\xff\xff\x00\x00\x00\x09\x00\x00\x00\x01"), []byte("\x06\x00\x00\x00\x00\x00\x00\x09\x00\x00\x00\x01"), manyTopics,
			kafkaFrame(&kmsg.FetchRequest{Version: 12, Topics: make([]kmsg.FetchRequestTopic, 400_000)}),
			kafkaFrame(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, 500_000)}),
		},
		f.NativeAddr: {[]byte("\x01\xff\xff\xff\xff"), []byte("\x10\x00\xff\xff\xff"), publish},
		f.HTTPAddr: {
			[]byte("POST /v1/topics/bait/records HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n"),
			post("/varve.v1.Varve/Publish", "Content-Type: application/proto\r\n", emptyRecords),
		},
	} {
		for _, request := range requests {
			all = append(all, nuisance{count: 10, addr: addr, send: request, reads: true})
		}
	}
	return all
}

func bomb(codec batch.Codec, size int) []byte {
	return batch.Build([]batch.Record{{Value: make([]byte, size), Timestamp: time.Now().UnixMilli()}}, batch.BuildOptions{Codec: codec})
}

func (w *world) bombers(f *rig.Frontend) (all []nuisance) {
	for codec := batch.Gzip; codec <= batch.Zstd; codec++ {
		b := bomb(codec, batch.MaxDecompressedBytes+1)
		all = append(all, nuisance{count: 10, addr: f.KafkaAddr, send: produceFrame("bombs", slices.Repeat([][]byte{b}, 1+2<<20/len(b))...), reads: true})
	}
	var zeros bytes.Buffer
	packer := gzip.NewWriter(&zeros)
	_, _ = packer.Write(make([]byte, 64<<20))
	w.must(packer.Close())
	for _, path := range []string{"/v1/topics/bait/records", "/varve.v1.Varve/Publish"} {
		request := post(path, "Content-Type: application/proto\r\nContent-Encoding: gzip\r\n", zeros.Bytes())
		all = append(all, nuisance{count: 20, addr: f.HTTPAddr, send: request, reads: true})
	}
	return all
}

// storeBait makes what is large to read: records, a batch that expands, and metadata.
func (w *world) storeBait(f *rig.Frontend) {
	w.must(f.CreateTopic(w.ctx, "wide", 20_000))
	w.must(f.CreateTopic(w.ctx, "bait", 1))
	client, err := f.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	w.must(err)
	defer client.Close()
	for range 32 {
		w.must(client.ProduceSync(w.ctx, &kgo.Record{Topic: "bait", Value: make([]byte, 900<<10)}).FirstErr())
	}
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: "bombs", NumPartitions: 1, ReplicationFactor: 1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "max.message.bytes", Value: new("8388608")}},
	}}
	_, err = create.RequestWith(w.ctx, client)
	w.must(err)
	conn, err := new(net.Dialer).DialContext(w.ctx, "tcp", f.KafkaAddr)
	w.must(err)
	defer conn.Close()
	_, err = conn.Write(produceFrame("bombs", bomb(batch.Zstd, 30<<20)))
	w.must(err)
	w.await("a batch that expands", func() bool { return w.records(f, "bombs") == 1 })
}

// deafConsumers ask for much, again and again, and read none of it.
func (w *world) deafConsumers(f *rig.Frontend) (all []nuisance) {
	from := kmsg.NewFetchRequestTopicPartition()
	from.PartitionMaxBytes = 1 << 30
	requests := map[string][][]byte{
		f.KafkaAddr: {
			kafkaFrame(&kmsg.FetchRequest{Version: 11, MaxBytes: 1 << 30, SessionEpoch: -1, Topics: []kmsg.FetchRequestTopic{{Topic: "bait", Partitions: []kmsg.FetchRequestTopicPartition{from}}}}),
			kafkaFrame(&kmsg.MetadataRequest{Version: 4}),
		},
		f.NativeAddr: {wire.Frame{Type: wire.Consume, Topic: []byte("bait")}.Append(nil)},
	}
	for _, topic := range []string{"bait", "bombs"} {
		consume, err := wire.EncodeMessage(wire.Call, wire.Protobuf, 1, &api.Call{Request: &api.Call_Consume{Consume: &api.ConsumeRequest{Topic: topic, MaxBytes: 8 << 20}}})
		w.must(err)
		requests[f.NativeAddr] = append(requests[f.NativeAddr], consume)
		requests[f.HTTPAddr] = append(requests[f.HTTPAddr],
			fmt.Appendf(nil, "GET /v1/topics/%s/events HTTP/1.1\r\nHost: localhost\r\n\r\n", topic),
			post("/varve.v1.Varve/Consume", "Content-Type: application/json\r\n", fmt.Appendf(nil, `{"topic":%q,"maxBytes":8000000}`, topic)))
	}
	for addr, kinds := range requests {
		for _, request := range kinds {
			all = append(all, nuisance{count: 25, addr: addr, send: bytes.Repeat(request, 10), silent: true})
		}
	}
	return all
}

// goodClient is a franz-go client with default settings, in a group.
type goodClient struct {
	*kgo.Client
	drops atomic.Int64
}

func (c *goodClient) OnBrokerRead(_ kgo.BrokerMetadata, _ int16, _ int, _, _ time.Duration, err error) {
	if err != nil {
		c.drops.Add(1)
	}
}

func (w *world) wellBehaved(f *rig.Frontend) *goodClient {
	w.must(f.CreateTopic(w.ctx, "good", 1))
	c := new(goodClient)
	var err error
	c.Client, err = f.Client(kgo.DefaultProduceTopic("good"), kgo.ConsumeTopics("good"), kgo.ConsumerGroup("good"), kgo.WithHooks(c))
	w.must(err)
	w.Cleanup(c.Close)
	return c
}

// round writes a small and a large record, reads them back and commits.
func (c *goodClient) round(ctx context.Context) error {
	for _, size := range []int{100, 300 << 10} {
		value := make([]byte, size)
		for i := range size / 2 { // the rest is for the compressor
			value[i] = byte(rand.Uint32())
		}
		if err := c.ProduceSync(ctx, &kgo.Record{Value: value}).FirstErr(); err != nil {
			return err
		}
		fetches := c.PollRecords(ctx, 1)
		if records := fetches.Records(); len(records) != 1 || !bytes.Equal(records[0].Value, value) {
			return fmt.Errorf("a record of %d bytes did not come back: %w", size, fetches.Err())
		}
	}
	return c.CommitUncommittedOffsets(ctx)
}
