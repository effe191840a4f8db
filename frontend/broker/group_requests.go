package broker

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/coordinator"
	"varve/index"
)

// The group protocols exist only in Kafka's wire format, so their refusals are
// made here in that format. The coordinator never sees what is refused.

// AskAsMember serves a request of one of Kafka's group protocols.
func (c *Client) AskAsMember(ctx context.Context, from coordinator.Caller, req kmsg.Request) (kmsg.Response, error) {
	group, topics := memberResources(req)
	if err := c.CatchUp(ctx, index.OpRead, group); err != nil {
		return nil, err
	}
	if refused := c.Authorize(index.OpRead, group); refused != nil {
		LogDenial(refused)
		return coordinator.Refuse(req, kerr.GroupAuthorizationFailed, refused.Error()), nil
	}
	if err := c.CatchUp(ctx, index.OpDescribe, topics...); err != nil {
		return nil, err
	}
	for _, topic := range topics {
		if refused := c.Authorize(index.OpDescribe, topic); refused != nil {
			LogDenial(refused)
			return coordinator.Refuse(req, kerr.TopicAuthorizationFailed, refused.Error()), nil
		}
	}
	from.Subject, _ = c.subject()
	return c.cfg.Coordinator.Ask(ctx, from, req)
}

// memberResources gives a request's group, and the topics that it subscribes to by name.
func memberResources(req kmsg.Request) (group index.Resource, topics []index.Resource) {
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		return OfGroup(req.Group), nil
	case *kmsg.SyncGroupRequest:
		return OfGroup(req.Group), nil
	case *kmsg.HeartbeatRequest:
		return OfGroup(req.Group), nil
	case *kmsg.LeaveGroupRequest:
		return OfGroup(req.Group), nil
	case *kmsg.ConsumerGroupHeartbeatRequest:
		for _, name := range req.SubscribedTopicNames {
			topics = append(topics, OfTopic(name))
		}
		return OfGroup(req.Group), topics
	}
	panic("broker: " + kmsg.NameForKey(req.Key()) + " is no request of a member")
}

// AskAboutGroups serves a request that lists, describes or deletes groups or
// offsets, reflecting all that was acknowledged before.
func (c *Client) AskAboutGroups(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	switch req := req.(type) {
	case *kmsg.ListGroupsRequest:
		return c.listGroups(ctx, req)
	case *kmsg.DescribeGroupsRequest:
		return c.describeClassicGroups(ctx, *req)
	case *kmsg.ConsumerGroupDescribeRequest:
		return c.describeConsumerGroups(ctx, *req)
	case *kmsg.DeleteGroupsRequest:
		return c.deleteGroups(ctx, *req)
	case *kmsg.OffsetDeleteRequest:
		return c.deleteOffsets(ctx, *req)
	}
	return nil, fmt.Errorf("%s is no request about groups", kmsg.NameForKey(req.Key()))
}

// ask gives the coordinator's reply, which with an error is empty.
func ask[R kmsg.Response](ctx context.Context, b *Broker, req kmsg.Request) (R, error) {
	resp, err := b.cfg.Coordinator.Ask(ctx, coordinator.Caller{}, req)
	if err != nil {
		resp = req.ResponseKind()
	}
	return resp.(R), err
}

// refuses is Authorize for an answer that has no room for the reason.
func (c *Client) refuses(op index.Operation, r index.Resource) bool {
	refused := c.Authorize(op, r)
	LogDenial(refused)
	return refused != nil
}

// siftGroups gives the groups for which the client has a permission, and shows
// refuse each other one, once.
func (c *Client) siftGroups(op index.Operation, names []string, refuse func(name string, code int16, why *string)) (allowed []string) {
	refused := map[string]bool{}
	for _, name := range names {
		if err := c.Authorize(op, OfGroup(name)); err == nil {
			allowed = append(allowed, name)
		} else if !refused[name] {
			refused[name] = true
			LogDenial(err)
			refuse(name, kerr.GroupAuthorizationFailed.Code, new(err.Error()))
		}
	}
	return allowed
}

func (c *Client) listGroups(ctx context.Context, req *kmsg.ListGroupsRequest) (kmsg.Response, error) {
	resp, err := ask[*kmsg.ListGroupsResponse](ctx, c.Broker, req)
	if !c.May(index.OpDescribe, Cluster) {
		resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !c.May(index.OpDescribe, OfGroup(g.Group)) })
	}
	return resp, err
}

func (c *Client) describeClassicGroups(ctx context.Context, req kmsg.DescribeGroupsRequest) (kmsg.Response, error) {
	var refused []kmsg.DescribeGroupsResponseGroup
	req.Groups = c.siftGroups(index.OpDescribe, req.Groups, func(name string, code int16, why *string) {
		row := kmsg.NewDescribeGroupsResponseGroup()
		row.Group, row.ErrorCode, row.ErrorMessage = name, code, why
		refused = append(refused, row)
	})
	resp, err := ask[*kmsg.DescribeGroupsResponse](ctx, c.Broker, &req)
	resp.Groups = append(resp.Groups, refused...)
	return resp, err
}

func (c *Client) describeConsumerGroups(ctx context.Context, req kmsg.ConsumerGroupDescribeRequest) (kmsg.Response, error) {
	refusal := func(name string, code int16, why *string) kmsg.ConsumerGroupDescribeResponseGroup {
		row := kmsg.NewConsumerGroupDescribeResponseGroup()
		row.Group, row.ErrorCode, row.ErrorMessage = name, code, why
		return row
	}
	var refused []kmsg.ConsumerGroupDescribeResponseGroup
	req.Groups = c.siftGroups(index.OpDescribe, req.Groups, func(name string, code int16, why *string) { refused = append(refused, refusal(name, code, why)) })
	resp, err := ask[*kmsg.ConsumerGroupDescribeResponse](ctx, c.Broker, &req)
	for i, g := range resp.Groups {
		if slices.ContainsFunc(g.Members, c.holdsHiddenTopic) {
			resp.Groups[i] = refusal(g.Group, kerr.TopicAuthorizationFailed.Code, new("the group reads a topic that the user may not describe"))
		}
	}
	resp.Groups = append(resp.Groups, refused...)
	return resp, err
}

func (c *Client) holdsHiddenTopic(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
	return slices.ContainsFunc(slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions), func(t kmsg.AssignmentTopicPartition) bool {
		return c.refuses(index.OpDescribe, OfTopic(t.Topic))
	})
}

func (c *Client) deleteGroups(ctx context.Context, req kmsg.DeleteGroupsRequest) (kmsg.Response, error) {
	var refused []kmsg.DeleteGroupsResponseGroup
	req.Groups = c.siftGroups(index.OpDelete, req.Groups, func(name string, code int16, _ *string) {
		refused = append(refused, kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: code})
	})
	resp, err := ask[*kmsg.DeleteGroupsResponse](ctx, c.Broker, &req)
	resp.Groups = append(resp.Groups, refused...)
	return resp, err
}

func (c *Client) deleteOffsets(ctx context.Context, req kmsg.OffsetDeleteRequest) (kmsg.Response, error) {
	if c.refuses(index.OpDelete, OfGroup(req.Group)) {
		return &kmsg.OffsetDeleteResponse{Version: req.Version, ErrorCode: kerr.GroupAuthorizationFailed.Code}, nil
	}
	var refused []kmsg.OffsetDeleteResponseTopic
	req.Topics = slices.DeleteFunc(slices.Clone(req.Topics), func(t kmsg.OffsetDeleteRequestTopic) bool {
		if !c.refuses(index.OpRead, OfTopic(t.Topic)) {
			return false
		}
		row := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			row.Partitions = append(row.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.TopicAuthorizationFailed.Code})
		}
		refused = append(refused, row)
		return true
	})
	resp, err := ask[*kmsg.OffsetDeleteResponse](ctx, c.Broker, &req)
	if resp.ErrorCode == 0 {
		resp.Topics = append(resp.Topics, refused...)
	}
	return resp, err
}
