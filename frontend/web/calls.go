package web

import (
	"context"
	"math"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"varve/protocol/api"
	"varve/protocol/api/apiconnect"
)

// codec is connect's own, but for decoders that bound what a message may become.
type codec struct {
	name   string
	encode func([]byte, proto.Message) ([]byte, error)
	decode func([]byte, proto.Message) error
}

func (c codec) Name() string                  { return c.name }
func (c codec) Marshal(m any) ([]byte, error) { return c.MarshalAppend(nil, m) }

func (c codec) MarshalAppend(to []byte, m any) ([]byte, error) {
	return c.encode(to, m.(proto.Message))
}
func (c codec) Unmarshal(data []byte, m any) error { return c.decode(data, m.(proto.Message)) }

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
	return path, func(_ *request, w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(w, r) }
}

// calls puts each request in the envelope that package service takes.
type calls struct{}

func ask[Response any](ctx context.Context, call *api.Call, response func(*api.Answer) *Response) (*Response, error) {
	answer := ctx.Value(requestKey{}).(*request).answer(ctx, call)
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
