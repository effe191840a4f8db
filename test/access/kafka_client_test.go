package access

import (
	"encoding/binary"
	"io"
	"net"
	"reflect"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

// kafkaConn sends each request as it is.
type kafkaConn struct {
	*fixture
	conn     net.Conn
	versions map[kmsg.Key]kmsg.ApiVersionsResponseApiKey
}

func (f *fixture) kafka(who string) *kafkaConn {
	c := &kafkaConn{fixture: f, conn: f.connect(":9092"), versions: map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}}
	for _, api := range c.at(0, new(kmsg.ApiVersionsRequest)).(*kmsg.ApiVersionsResponse).ApiKeys {
		c.versions[kmsg.Key(api.ApiKey)] = api
	}
	if who != nobody {
		c.succeed(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
		c.succeed(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + who + "\x00" + password)})
	}
	return c
}

// at gives nil if the connection was closed instead.
func (c *kafkaConn) at(version int16, req kmsg.Request) kmsg.Response {
	req.SetVersion(version)
	var head [8]byte
	_, err := c.conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1))
	if err == nil {
		_, err = io.ReadFull(c.conn, head[:])
	}
	if err != nil {
		return nil
	}
	body, resp := make([]byte, binary.BigEndian.Uint32(head[:])-4), req.ResponseKind()
	_, err = io.ReadFull(c.conn, body)
	if c.must(err); resp.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	c.must(resp.ReadFrom(body))
	return resp
}

// ask uses the newest version.
func (c *kafkaConn) ask(req kmsg.Request) kmsg.Response {
	return c.at(c.versions[kmsg.Key(req.Key())].MaxVersion, req)
}

func (c *kafkaConn) expect(want *kerr.Error, req kmsg.Request) kmsg.Response {
	c.Helper()
	resp := c.ask(req)
	if resp == nil {
		c.Fatalf("%T closed the connection", req)
	}
	c.equal(kmsg.NameForKey(req.Key()), firstError(resp), want)
	return resp
}

func (c *kafkaConn) succeed(req kmsg.Request) kmsg.Response {
	c.Helper()
	return c.expect(nil, req)
}

// walk shows visit every plain field of a message.
func walk(name string, v reflect.Value, visit func(name string, v reflect.Value)) {
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				walk(field.Name, value, visit)
			}
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := range v.Len() {
			walk(name, v.Index(i), visit)
		}
	case v.IsValid():
		visit(name, v)
	}
}

func firstError(resp kmsg.Response) (first *kerr.Error) {
	walk("", reflect.ValueOf(resp), func(name string, v reflect.Value) {
		if name == "ErrorCode" && first == nil {
			first = kerr.TypedErrorForCode(int16(v.Int()))
		}
	})
	return first
}

func mentions(resp kmsg.Response, text string) (found bool) {
	walk("", reflect.ValueOf(resp), func(_ string, v reflect.Value) {
		found = found || v.Kind() == reflect.String && strings.Contains(v.String(), text)
	})
	return found
}

func oneRecord() []byte { return built(batch.BuildOptions{}) }

func built(o batch.BuildOptions) []byte {
	return batch.Build([]batch.Record{{Timestamp: time.Now().UnixMilli(), Value: []byte("secret")}}, o)
}

func createRequest(name string) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 1, ReplicationFactor: 1}}}
}

func metadataRequest(name string) *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
}

func (s scene) produce(records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: s.topic, TopicID: s.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}}
}

func (s scene) fetch(offset int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: s.topic, TopicID: s.id, Partitions: []kmsg.FetchRequestTopicPartition{{FetchOffset: offset, PartitionMaxBytes: 1 << 20}}}}
	return req
}

func (s scene) commit() *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Group: s.group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: s.topic, TopicID: s.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}},
	}}
}

func (s scene) initProducer() *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: &s.txn, TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1}
}

func (s scene) enlist() *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{TransactionalID: s.txn, ProducerID: s.producer, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}}
}

func (s scene) join() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Group: s.group, MemberID: "m", RebalanceTimeoutMillis: 60_000, SubscribedTopicNames: []string{s.topic}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}
