package native

import (
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"varve/frontend/listener"
	"varve/protocol/api"
	"varve/protocol/client"
	wire "varve/protocol/native"
)

func jsonCall(id uint32, message string) wire.Frame {
	return wire.Frame{Type: wire.Call, Format: wire.JSON, CorrelationID: id, Payload: []byte(message)}
}

func (s *socket) expectAnswer(format wire.Format, id uint32, status api.Status) *api.Answer {
	s.Helper()
	f, answer := s.receive(), new(api.Answer)
	s.equal("type, format and id", []any{f.Type, f.Format, f.CorrelationID}, []any{wire.Answer, format, id})
	if format == wire.JSON {
		s.must(protojson.Unmarshal(f.Payload, answer))
	} else {
		s.must(proto.Unmarshal(f.Payload, answer))
	}
	s.equal("status", answer.Status, status)
	return answer
}

const longPoll = `{"consume":{"topic":"t","waitMs":50000}}`

func TestAWaitingCallHoldsNothingUp(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		f.create(1, nil)
		s := f.connect()
		s.write(encode(jsonCall(1, longPoll), jsonCall(2, `{"ping":{}}`), produce("other", "x")))
		s.expectAnswer(wire.JSON, 2, api.Status_STATUS_OK)
		s.expect(produced(0))
		f.connect().write(encode(produce("t", "news")))
		f.equal("value", string(s.expectAnswer(wire.JSON, 1, api.Status_STATUS_OK).GetConsume().Records[0].Value), "news")
	})
}

func TestBadCallsGetAStatus(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		s := f.connect()
		for i, c := range []struct {
			sent, answered wire.Format
			message        string
			status         api.Status
		}{
			{0, wire.Protobuf, "", api.Status_STATUS_MALFORMED},
			{3, wire.Protobuf, `{"ping":{}}`, api.Status_STATUS_MALFORMED},
			{wire.Protobuf, wire.Protobuf, `{"ping":{}}`, api.Status_STATUS_MALFORMED},
			{wire.JSON, wire.JSON, "\x1a\x00\xff", api.Status_STATUS_MALFORMED},
			{wire.JSON, wire.JSON, `{"pong":{}}`, api.Status_STATUS_MALFORMED},
			{wire.Protobuf, wire.Protobuf, "", api.Status_STATUS_UNSUPPORTED},
			{wire.JSON, wire.JSON, longPoll, api.Status_STATUS_UNKNOWN_TOPIC},
		} {
			s.write(encode(wire.Frame{Type: wire.Call, Format: c.sent, CorrelationID: uint32(i), Payload: []byte(c.message)}))
			s.expectAnswer(c.answered, uint32(i), c.status)
		}
		s.write([]byte("\x10\x01\x00\x00\x0b\x02\x00\x00\x00\x63"))
		s.expectAnswer(wire.JSON, 99, api.Status_STATUS_TOO_LARGE)
		s.expectClosed()
	})
}

func TestShutdownAnswersWhatIsInFlight(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		f.create(2, nil)
		s := f.connect()
		s.write(encode(consume("t", 0)))
		s.expect(nothingNew)
		s.write(encode(jsonCall(1, `{"consume":{"topic":"t","waitMs":50000,"positions":[{"partition":1}]}}`), produce("t", "last")))
		synctest.Wait()
		began := time.Now()
		f.must(f.server.Shutdown(f.Context()))
		f.equal("waited for the poll", time.Since(began) > time.Second, false)
		s.expectAnswer(wire.JSON, 1, api.Status_STATUS_OK)
		s.expect(produced(0))
		s.expectClosed()
	})
}

func publishOne(value string) *api.PublishRequest {
	return &api.PublishRequest{Topic: "t", Records: []*api.NewRecord{{Value: []byte(value)}}}
}

func TestTheClientPipelinesInOrderAndSharesItsConnection(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		c := f.client()
		var sent []*client.Pending
		for i := range 2 * maxCalls {
			p, err := c.Send(f.Context(), &api.Call{Request: &api.Call_Publish{Publish: publishOne(strconv.Itoa(i))}})
			f.must(err)
			sent = append(sent, p)
		}
		for i, p := range sent {
			answer, err := p.Wait(f.Context())
			f.must(err)
			f.equal("offset", answer.GetPublish().Receipts[0].GetOffset(), int64(i))
		}
		var readers errgroup.Group
		for i := range 100 {
			readers.Go(func() error {
				read, err := c.Consume(f.Context(), &api.ConsumeRequest{Topic: "t", MaxRecords: 1, Positions: []*api.Position{{Offset: new(int64(i))}}})
				if err == nil && string(read.Records[0].Value) != strconv.Itoa(i) {
					f.Errorf("reader %d got %v", i, read)
				}
				return err
			})
		}
		f.must(readers.Wait())
		f.equal("connections", f.server.conns.Connections(), 1)
	})
}

func TestTheClientReadsBackOffsetsAndSettings(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		f.create(1, nil)
		c := f.client()
		_, err := c.Publish(f.Context(), &api.PublishRequest{Topic: "t", Records: []*api.NewRecord{{Value: []byte("x")}}})
		f.must(err)
		_, err = c.CommitOffsets(f.Context(), &api.CommitOffsetsRequest{
			Group: "g", Topic: "t", Positions: []*api.Position{{Partition: new(int32(0)), Offset: new(int64(1))}},
		})
		f.must(err)
		committed, err := c.FetchOffsets(f.Context(), &api.FetchOffsetsRequest{Group: "g", Topic: "t"})
		f.must(err)
		f.equal("the committed offset", committed.Positions[0].GetOffset(), int64(1))

		_, err = c.AlterConfigs(f.Context(), &api.AlterConfigsRequest{Topic: "t", Set: map[string]string{"retention.ms": "60000"}})
		f.must(err)
		described, err := c.DescribeConfigs(f.Context(), &api.DescribeConfigsRequest{Topic: "t"})
		f.must(err)
		changed := map[string]string{}
		for _, config := range described.Configs {
			if !config.IsDefault {
				changed[config.Name] = config.Value
			}
		}
		f.equal("the changed settings", changed, map[string]string{"retention.ms": "60000"})
	})
}

func TestTheClientRepeatsOnlyReadsOnANewConnection(t *testing.T) {
	simulate(t, listener.Config{}, func(f *fixture) {
		f.create(1, nil)
		c := client.New(nativeAddress, client.Options{Dial: f.network.DialClient, Credentials: &api.AuthenticateRequest{}})
		defer c.Close()
		var read *api.ConsumeResponse
		var reader, writer errgroup.Group
		reader.Go(func() (err error) {
			read, err = c.Consume(f.Context(), &api.ConsumeRequest{Topic: "t", WaitMs: 50_000})
			return err
		})
		writer.Go(func() error {
			_, err := c.Publish(f.Context(), publishOne("once"))
			return err
		})
		synctest.Wait()
		f.network.Reset("client")
		f.equal("the write's outcome is unknown", errors.Is(writer.Wait(), client.ErrConnectionLost), true)
		f.must(reader.Wait())
		f.equal("records", len(read.Records), 1)

		_, err := c.DeleteTopic(f.Context(), &api.DeleteTopicRequest{Topic: "none"})
		refusal, _ := errors.AsType[*client.Error](err)
		f.equal("status", refusal.Status, api.Status_STATUS_UNKNOWN_TOPIC)
		_, err = c.Publish(f.Context(), publishOne(string(make([]byte, api.MaxCallBytes))))
		refusal, _ = errors.AsType[*client.Error](err)
		f.equal("status", refusal.Status, api.Status_STATUS_TOO_LARGE)
		c.Close()
		_, err = c.Ping(f.Context(), &api.PingRequest{})
		f.equal("after Close", err, client.ErrClosed)
	})
}
