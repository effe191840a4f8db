package kafka

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

// pipes is a listener whose connections stay in memory.
type pipes struct {
	accepted chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func newPipes() *pipes { return &pipes{accepted: make(chan net.Conn), closed: make(chan struct{})} }

func (p *pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
func (p *pipes) Close() error   { p.once.Do(func() { close(p.closed) }); return nil }

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.accepted:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.accepted <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// client sends requests at exactly the version that they state.
type client struct {
	net.Conn
	t              *testing.T
	sent, received int32
}

func (c *client) frame(req kmsg.Request) []byte {
	c.sent++
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, c.sent)
}

func (c *client) send(req kmsg.Request) {
	c.t.Helper()
	_, err := c.Write(c.frame(req))
	must(c.t, err)
}

func (c *client) receive(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	var head [8]byte
	_, err := io.ReadFull(c, head[:])
	must(c.t, err)
	body := make([]byte, binary.BigEndian.Uint32(head[:])-4)
	_, err = io.ReadFull(c, body)
	must(c.t, err)
	c.received++
	equal(c.t, "correlation id", int32(binary.BigEndian.Uint32(head[4:])), c.received)
	resp := req.ResponseKind()
	if resp.IsFlexible() && kmsg.Key(req.Key()) != kmsg.ApiVersions {
		body = body[1:]
	}
	must(c.t, resp.ReadFrom(body))
	return resp
}

func (c *client) do(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.send(req)
	return c.receive(req)
}

// expectClosed fails unless the server hangs up, with no answer and before any timeout.
func (c *client) expectClosed() {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(20 * time.Second))
	rest, err := io.ReadAll(c)
	must(c.t, err)
	equal(c.t, "bytes before the close", len(rest), 0)
}

type topic struct {
	name string
	id   [16]byte
}

func (c *client) create(name string, partitions int32) topic {
	c.t.Helper()
	made := c.do(&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: name, NumPartitions: partitions, ReplicationFactor: 3},
	}}).(*kmsg.CreateTopicsResponse).Topics[0]
	hasCode(c.t, made.ErrorCode, nil)
	return topic{name, made.TopicID}
}

// produceRequest sends the i-th batch to partition i.
func produceRequest(version int16, to topic, batches ...[]byte) *kmsg.ProduceRequest {
	t := kmsg.ProduceRequestTopic{Topic: to.name, TopicID: to.id}
	for i, b := range batches {
		t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: b})
	}
	return &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{t}}
}

func produced(resp kmsg.Response) []kmsg.ProduceResponseTopicPartition {
	return resp.(*kmsg.ProduceResponse).Topics[0].Partitions
}

// fetchRequest reads partition i from the i-th offset.
func fetchRequest(version int16, from topic, offsets ...int64) *kmsg.FetchRequest {
	t := kmsg.FetchRequestTopic{Topic: from.name, TopicID: from.id}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 1<<20
		t.Partitions = append(t.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxWaitMillis, req.Topics = version, 1, 10_000, []kmsg.FetchRequestTopic{t}
	return req
}

func fetched(resp kmsg.Response) []kmsg.FetchResponseTopicPartition {
	return resp.(*kmsg.FetchResponse).Topics[0].Partitions
}

func (c *client) listOffset(version int16, in topic, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	return c.do(&kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: in.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: timestamp, MaxNumOffsets: 1}},
	}}}).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
}

// stamped builds a batch with a record for each timestamp.
func stamped(o batch.BuildOptions, timestamps ...int64) batch.Batch {
	var records []batch.Record
	for _, at := range timestamps {
		records = append(records, batch.Record{Timestamp: at, Value: []byte("value")})
	}
	return batch.Build(records, o)
}

func oneRecord() batch.Batch { return stamped(batch.BuildOptions{}, time.Now().UnixMilli()) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func hasCode(t *testing.T, got int16, want *kerr.Error) {
	t.Helper()
	equal(t, "error code", kerr.TypedErrorForCode(got), want)
}
