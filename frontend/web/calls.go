package web

import (
	"context"
	"errors"
	"math"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"varve/frontend/service"
	"varve/protocol/api"
	"varve/protocol/api/apiconnect"
)

// codec is connect's own, but for decoders that bound what a message may become.
type codec struct {
	name   string
	encode func([]byte, proto.Message) ([]byte, error)
	decode func([]byte, proto.Message, func(n int) error) error
}

func (c codec) Name() string                  { return c.name }
func (c codec) Marshal(m any) ([]byte, error) { return c.MarshalAppend(nil, m) }

func (c codec) MarshalAppend(to []byte, m any) ([]byte, error) {
	return c.encode(to, m.(proto.Message))
}

// A codec cannot tell whose request it decodes, so it cannot wait for memory. It
// leaves a message that takes more than its body has paid for as unknown fields,
// behind a mark that no real field starts with, for decodePostponed.
const (
	postponedProto = iota
	postponedJSON
)

var errPostponed = errors.New("postponed")

func (c codec) Unmarshal(data []byte, m any) error {
	message := m.(proto.Message)
	err := c.decode(data, message, func(n int) error {
		if n > len(data)+requestBytes {
			return errPostponed
		}
		return nil
	})
	if !errors.Is(err, errPostponed) {
		return err
	}
	mark := byte(postponedJSON)
	if c.name == "proto" {
		mark = postponedProto
	}
	message.ProtoReflect().SetUnknown(append([]byte{mark}, data...))
	return nil
}

func (q *request) decodePostponed(call *api.Call) error {
	outer := call.ProtoReflect()
	message := outer.Get(outer.WhichOneof(outer.Descriptor().Oneofs().Get(0))).Message()
	data := message.GetUnknown()
	if len(data) == 0 || data[0] > postponedJSON {
		return nil
	}
	decode := api.DecodeProto
	if data[0] == postponedJSON {
		decode = api.DecodeJSON
	}
	return decode(data[1:], message.Interface(), func(n int) error { return service.Unavailable(q.meter.hold.Reserve(q.meter.ctx, n)) })
}

// newCalls serves varve.proto's service over Connect, gRPC and gRPC-Web.
func newCalls() (path string, serve func(*request, http.ResponseWriter, *http.Request)) {
	path, handler := apiconnect.NewVarveHandler(calls{},
		connect.WithReadMaxBytes(api.MaxCallBytes),
		// Go's client asks for gzip unprompted, which would cost more than all the rest.
		connect.WithCompressMinBytes(math.MaxInt),
		connect.WithCodec(codec{"proto", proto.MarshalOptions{}.MarshalAppend, api.DecodeProto}),
		connect.WithCodec(codec{"json", protojson.MarshalOptions{}.MarshalAppend, api.DecodeJSON}),
		connect.WithCodec(codec{"json; charset=utf-8", protojson.MarshalOptions{}.MarshalAppend, api.DecodeJSON}),
	)
	return path, func(q *request, w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == apiconnect.VarvePublishProcedure {
			if err := q.awaitProduce(r); err != nil {
				q.fail(w, r, err)
				return
			}
		}
		handler.ServeHTTP(w, r)
	}
}

// calls puts each request in the envelope that package service takes.
type calls struct{}

func ask[Response any](ctx context.Context, call *api.Call, response func(*api.Answer) *Response) (*Response, error) {
	q := ctx.Value(requestKey{}).(*request)
	if err := q.decodePostponed(call); err != nil {
		return nil, callError(service.Failure(err))
	}
	answer := q.answer(ctx, call)
	if answer.GetStatus() != api.Status_STATUS_OK {
		return nil, callError(answer)
	}
	return response(answer), nil
}

func (calls) Ping(ctx context.Context, r *api.PingRequest) (*api.PingResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_Ping{Ping: r}}, (*api.Answer).GetPing)
}

func (calls) Authenticate(ctx context.Context, r *api.AuthenticateRequest) (*api.AuthenticateResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_Authenticate{Authenticate: r}}, (*api.Answer).GetAuthenticate)
}

func (calls) Publish(ctx context.Context, r *api.PublishRequest) (*api.PublishResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_Publish{Publish: r}}, (*api.Answer).GetPublish)
}

func (calls) Consume(ctx context.Context, r *api.ConsumeRequest) (*api.ConsumeResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_Consume{Consume: r}}, (*api.Answer).GetConsume)
}

func (calls) CommitOffsets(ctx context.Context, r *api.CommitOffsetsRequest) (*api.CommitOffsetsResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_CommitOffsets{CommitOffsets: r}}, (*api.Answer).GetCommitOffsets)
}

func (calls) FetchOffsets(ctx context.Context, r *api.FetchOffsetsRequest) (*api.FetchOffsetsResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_FetchOffsets{FetchOffsets: r}}, (*api.Answer).GetFetchOffsets)
}

func (calls) Metadata(ctx context.Context, r *api.MetadataRequest) (*api.MetadataResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_Metadata{Metadata: r}}, (*api.Answer).GetMetadata)
}

func (calls) CreateTopic(ctx context.Context, r *api.CreateTopicRequest) (*api.CreateTopicResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_CreateTopic{CreateTopic: r}}, (*api.Answer).GetCreateTopic)
}

func (calls) DeleteTopic(ctx context.Context, r *api.DeleteTopicRequest) (*api.DeleteTopicResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_DeleteTopic{DeleteTopic: r}}, (*api.Answer).GetDeleteTopic)
}

func (calls) DescribeConfigs(ctx context.Context, r *api.DescribeConfigsRequest) (*api.DescribeConfigsResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_DescribeConfigs{DescribeConfigs: r}}, (*api.Answer).GetDescribeConfigs)
}

func (calls) AlterConfigs(ctx context.Context, r *api.AlterConfigsRequest) (*api.AlterConfigsResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_AlterConfigs{AlterConfigs: r}}, (*api.Answer).GetAlterConfigs)
}

func (calls) DeleteRecords(ctx context.Context, r *api.DeleteRecordsRequest) (*api.DeleteRecordsResponse, error) {
	return ask(ctx, &api.Call{Request: &api.Call_DeleteRecords{DeleteRecords: r}}, (*api.Answer).GetDeleteRecords)
}
