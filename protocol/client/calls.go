package client

import (
	"context"

	"varve/protocol/api"
)

// Ping gives the server's protocol version.
func (c *Client) Ping(ctx context.Context, request *api.PingRequest) (*api.PingResponse, error) {
	answer, err := c.repeatable(ctx, &api.Call{Request: &api.Call_Ping{Ping: request}})
	return answer.GetPing(), err
}

// Publish appends records, and returns once they are in shared storage. If only
// some were stored, the response comes beside the error.
func (c *Client) Publish(ctx context.Context, request *api.PublishRequest) (*api.PublishResponse, error) {
	answer, err := c.Call(ctx, &api.Call{Request: &api.Call_Publish{Publish: request}})
	return answer.GetPublish(), err
}

// Consume reads committed records, and can wait for the first. The keys and
// values of one response share memory, so copy any that you keep for long.
func (c *Client) Consume(ctx context.Context, request *api.ConsumeRequest) (*api.ConsumeResponse, error) {
	answer, err := c.repeatable(ctx, &api.Call{Request: &api.Call_Consume{Consume: request}})
	return answer.GetConsume(), err
}

// CommitOffsets stores where a group is to read on.
func (c *Client) CommitOffsets(ctx context.Context, request *api.CommitOffsetsRequest) (*api.CommitOffsetsResponse, error) {
	answer, err := c.Call(ctx, &api.Call{Request: &api.Call_CommitOffsets{CommitOffsets: request}})
	return answer.GetCommitOffsets(), err
}

// FetchOffsets gives what a group has committed.
func (c *Client) FetchOffsets(ctx context.Context, request *api.FetchOffsetsRequest) (*api.FetchOffsetsResponse, error) {
	answer, err := c.repeatable(ctx, &api.Call{Request: &api.Call_FetchOffsets{FetchOffsets: request}})
	return answer.GetFetchOffsets(), err
}

// Metadata lists topics, and the offsets that their partitions hold.
func (c *Client) Metadata(ctx context.Context, request *api.MetadataRequest) (*api.MetadataResponse, error) {
	answer, err := c.repeatable(ctx, &api.Call{Request: &api.Call_Metadata{Metadata: request}})
	return answer.GetMetadata(), err
}

// CreateTopic makes a topic.
func (c *Client) CreateTopic(ctx context.Context, request *api.CreateTopicRequest) (*api.CreateTopicResponse, error) {
	answer, err := c.Call(ctx, &api.Call{Request: &api.Call_CreateTopic{CreateTopic: request}})
	return answer.GetCreateTopic(), err
}

// DeleteTopic deletes a topic and its records.
func (c *Client) DeleteTopic(ctx context.Context, request *api.DeleteTopicRequest) (*api.DeleteTopicResponse, error) {
	answer, err := c.Call(ctx, &api.Call{Request: &api.Call_DeleteTopic{DeleteTopic: request}})
	return answer.GetDeleteTopic(), err
}

// DescribeConfigs gives every setting of a topic.
func (c *Client) DescribeConfigs(ctx context.Context, request *api.DescribeConfigsRequest) (*api.DescribeConfigsResponse, error) {
	answer, err := c.repeatable(ctx, &api.Call{Request: &api.Call_DescribeConfigs{DescribeConfigs: request}})
	return answer.GetDescribeConfigs(), err
}

// AlterConfigs changes settings of a topic, all or none.
func (c *Client) AlterConfigs(ctx context.Context, request *api.AlterConfigsRequest) (*api.AlterConfigsResponse, error) {
	answer, err := c.Call(ctx, &api.Call{Request: &api.Call_AlterConfigs{AlterConfigs: request}})
	return answer.GetAlterConfigs(), err
}

// DeleteRecords deletes the records before an offset.
func (c *Client) DeleteRecords(ctx context.Context, request *api.DeleteRecordsRequest) (*api.DeleteRecordsResponse, error) {
	answer, err := c.Call(ctx, &api.Call{Request: &api.Call_DeleteRecords{DeleteRecords: request}})
	return answer.GetDeleteRecords(), err
}
