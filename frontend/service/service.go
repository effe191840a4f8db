// Package service answers the calls of protocol/api, whatever carries them. It
// reaches the cluster only through a broker.Client, and status.go chooses every
// status.
package service

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"varve/frontend/broker"
	"varve/protocol/api"
)

// listingGrowth is how much more a listing and its encoding take than its protobuf.
const listingGrowth = 8

// Pending is a call that has begun. Call it once, on any goroutine, beside the
// client's later requests. The answer's records are pooled memory: call release
// once it is sent.
type Pending func() (answer *api.Answer, release func())

// Begin starts a call. Calls on one client must begin one at a time: publishes
// and commits are submitted here, and so keep their order. Ending wait cuts a
// Consume's wait short, as for a drain; ending ctx abandons any other call.
func Begin(ctx, wait context.Context, client *broker.Client, request *api.Call) Pending {
	c := &call{ctx: ctx, wait: wait, client: client, release: func() {}}
	finish := c.begin(request)
	return func() (*api.Answer, func()) {
		answer := new(api.Answer)
		if err := finish(answer); err != nil {
			answer.Status, answer.Message = Explain(err)
		}
		return answer, c.release
	}
}

// call is one call in progress.
type call struct {
	ctx, wait context.Context
	client    *broker.Client
	release   func()
}

// A finish is the rest of a call. It sets the answer's response, or fails.
type finish func(*api.Answer) error

func (c *call) begin(request *api.Call) finish {
	if needsLogin(request) && !c.client.LoggedIn() {
		return refuse(ErrNoLogin)
	}
	switch r := request.GetRequest().(type) {
	case *api.Call_Ping:
		return later(ping, r.Ping)
	case *api.Call_Authenticate:
		return c.authenticate(r.Authenticate)
	case *api.Call_Publish:
		return c.publish(r.Publish)
	case *api.Call_Consume:
		return later(c.consume, r.Consume)
	case *api.Call_CommitOffsets:
		return c.commitOffsets(r.CommitOffsets)
	case *api.Call_FetchOffsets:
		return c.listing("fetch_offsets", later(c.fetchOffsets, r.FetchOffsets))
	case *api.Call_Metadata:
		return c.listing("metadata", later(c.metadata, r.Metadata))
	case *api.Call_CreateTopic:
		return later(c.createTopic, r.CreateTopic)
	case *api.Call_DeleteTopic:
		return later(c.deleteTopic, r.DeleteTopic)
	case *api.Call_DescribeConfigs:
		return later(c.describeConfigs, r.DescribeConfigs)
	case *api.Call_AlterConfigs:
		return later(c.alterConfigs, r.AlterConfigs)
	case *api.Call_DeleteRecords:
		return later(c.deleteRecords, r.DeleteRecords)
	}
	return refuse(errUnsupported)
}

func later[Request any](answer func(Request, *api.Answer) error, request Request) finish {
	return func(a *api.Answer) error { return answer(request, a) }
}

// listing has an answer that grows with the cluster wait for memory, and hold it
// until it is released.
func (c *call) listing(kind string, rest finish) finish {
	return func(a *api.Answer) error {
		memory := c.client.Account().Answer()
		c.release = memory.Release
		if err := memory.Foresee(c.ctx, kind); err != nil {
			return Unavailable(err)
		}
		err := rest(a)
		size := proto.Size(a)
		memory.Learn(kind, size)
		memory.Resize(size * listingGrowth)
		return err
	}
}

func refuse(err error) finish { return func(*api.Answer) error { return err } }

func ping(_ *api.PingRequest, a *api.Answer) error {
	a.Response = &api.Answer_Ping{Ping: &api.PingResponse{ProtocolVersion: api.ProtocolVersion}}
	return nil
}

func checkCount(list string, n int) error {
	if n > api.MaxItems {
		return fmt.Errorf("%w: %s has %d items, and may have %d", ErrTooLarge, list, n, api.MaxItems)
	}
	return nil
}

func partitionOf(topic string, number int32) broker.PartitionRef {
	return broker.PartitionRef{Topic: broker.TopicRef{Name: topic}, Number: number}
}

func position(partition int32, offset int64) *api.Position {
	return &api.Position{Partition: &partition, Offset: &offset}
}

// checkPositions refuses too long a list, or an offset below least.
func checkPositions(positions []*api.Position, least int64) error {
	for _, p := range positions {
		if p.GetOffset() < least {
			return fmt.Errorf("%w: the offset for partition %d is %d, want %d or more", ErrInvalid, p.GetPartition(), p.GetOffset(), least)
		}
	}
	return checkCount("the list of positions", len(positions))
}

func inTopic(topic string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("topic %.260q: %w", topic, err)
}

// InPartition names the partition that an error is about.
func InPartition(p broker.PartitionRef, err error) error {
	return fmt.Errorf("topic %.260q, partition %d: %w", p.Topic.Name, p.Number, err)
}
