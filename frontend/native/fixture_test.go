package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/frontend/kafka"
	"varve/frontend/listener"
	"varve/frontend/node"
	"varve/protocol/api"
	"varve/protocol/buffer"
	"varve/protocol/client"
	wire "varve/protocol/native"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/memnet"
)

const (
	nativeAddress = "varve:7092"
	kafkaAddress  = "varve:9092"
	putTime       = 20 * time.Millisecond
)

// slowStore counts its creates, which take simulated time.
type slowStore struct {
	objstore.Driver
	creates atomic.Int64
}

func (s *slowStore) Create(ctx context.Context, key string, body objstore.Body) error {
	s.creates.Add(1)
	time.Sleep(putTime)
	return s.Driver.Create(ctx, key, body)
}

// fixture is a whole frontend, with both listeners and an in-memory bucket.
type fixture struct {
	*testing.T
	store   *slowStore
	network *memnet.Network
	metrics *prometheus.Registry
	server  *Server
}

func simulate(t *testing.T, cfg listener.Config, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, store: &slowStore{Driver: memory.New()}, network: memnet.New(), metrics: prometheus.NewRegistry()}
		n, err := node.Open(t.Context(), node.Config{
			Bucket: objstore.New(f.store, objstore.Options{}), DataDir: t.TempDir(), MergeInterval: time.Minute, Metrics: f.metrics,
			PeerListener: f.network.Listen("varve:6092"), DialPeer: f.network.Dialer("varve"),
		})
		f.must(err)
		f.server = NewServer(n.Broker, cfg)
		other := kafka.NewServer(n.Broker, cfg)
		var serving sync.WaitGroup
		var failures [2]error
		own, others := f.network.Listen(nativeAddress), f.network.Listen(kafkaAddress)
		serving.Go(func() { failures[0] = f.server.Serve(own) })
		serving.Go(func() { failures[1] = other.Serve(others, []kafka.Address{{Host: "varve", Port: 9092}}) })
		t.Cleanup(func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			f.must(errors.Join(f.server.Shutdown(ctx), other.Shutdown(ctx)))
			serving.Wait()
			f.must(errors.Join(failures[0], failures[1], n.Close(ctx)))
		})
		test(f)
	})
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Fatalf("%s: got %.300v, want %.300v", what, got, want)
	}
}

func (f *fixture) client() *client.Client {
	c := client.New(nativeAddress, client.Options{Dial: f.network.DialClient})
	f.Cleanup(c.Close)
	return c
}

func (f *fixture) kafka(opts ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(opts, kgo.SeedBrokers(kafkaAddress), kgo.Dialer(f.network.DialClient), kgo.DefaultProduceTopic("t"))...)
	f.must(err)
	f.Cleanup(c.Close)
	return c
}

// create makes the topic t.
func (f *fixture) create(partitions int32, configs map[string]string) {
	_, err := f.client().CreateTopic(f.Context(), &api.CreateTopicRequest{Topic: "t", PartitionCount: partitions, Configs: configs})
	f.must(err)
}

// socket is a connection that sends and receives frames as they are.
type socket struct {
	*fixture
	conn net.Conn
	in   *buffer.Reader
}

func (f *fixture) connect() *socket {
	conn, err := f.network.DialClient(f.Context(), "", nativeAddress)
	f.must(err)
	f.Cleanup(func() { _ = conn.Close() })
	return &socket{f, conn, buffer.NewReader(conn)}
}

func (s *socket) write(b []byte) {
	s.Helper()
	_, err := s.conn.Write(b)
	s.must(err)
}

func encode(frames ...wire.Frame) (b []byte) {
	for _, f := range frames {
		b = f.Append(b)
	}
	return b
}

func (s *socket) receive() wire.Frame {
	s.Helper()
	h, err := wire.PeekHeader(s.in)
	s.must(err)
	frame, err := s.in.Take(int(h.Size), nil)
	s.must(err)
	f, err := wire.Decode(frame)
	s.must(err)
	return f
}

func (s *socket) expect(answers ...wire.Frame) {
	s.Helper()
	for _, want := range answers {
		if got := s.receive(); string(encode(got)) != string(encode(want)) {
			s.Fatalf("got %s, want %s", describe(got), describe(want))
		}
	}
}

func (s *socket) expectClosed() {
	s.Helper()
	began := time.Now()
	if _, err := s.in.Peek(1); !errors.Is(err, io.EOF) || time.Since(began) > time.Second {
		s.Fatalf("got %v after %v, want the connection closed at once", err, time.Since(began))
	}
}

func produce(topic, payload string) wire.Frame {
	return wire.Frame{Type: wire.Produce, Topic: []byte(topic), Payload: []byte(payload)}
}

func consume(topic string, offset uint64) wire.Frame {
	return wire.Frame{Type: wire.Consume, Topic: []byte(topic), Offset: offset}
}

func acknowledge(topic string, offset uint64) wire.Frame {
	return wire.Frame{Type: wire.Acknowledge, Topic: []byte(topic), Offset: offset}
}

func produced(offset uint64) wire.Frame { return wire.Frame{Type: wire.Produced, Offset: offset} }

func consumed(offset uint64, payload string) wire.Frame {
	return wire.Frame{Type: wire.Consumed, Offset: offset, Payload: []byte(payload)}
}

func refused(t wire.Type, status api.Status) wire.Frame { return wire.Frame{Type: t, Status: status} }

var nothingNew = refused(wire.Consumed, api.Status_STATUS_NO_NEW_MESSAGES)

func describe(f wire.Frame) string {
	return fmt.Sprintf("type %d, %s, offset %d, id %d, %.80q", f.Type, f.Status, f.Offset, f.CorrelationID, f.Payload)
}
