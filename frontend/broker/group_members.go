package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/index"
)

// ErrUnknownGroup means that a group has neither members nor offsets.
var ErrUnknownGroup = errors.New("there is no such group")

// Membership is who is in a group, whichever protocol it speaks.
type Membership struct {
	State, Protocol string
	Members         []Member
	// Hidden says that members are left out, for a topic that the client may not describe.
	Hidden bool
}

// Member is one of a group's members.
type Member struct {
	ID, ClientID, Host string
	Partitions         map[string][]int32 // by topic
}

// Groups lists the groups that the client may see, by name. It takes no barrier.
func (c *Client) Groups(ctx context.Context) ([]kmsg.ListGroupsResponseGroup, error) {
	resp, err := c.listGroups(ctx, &kmsg.ListGroupsRequest{Version: 5})
	if err != nil {
		return nil, err
	}
	return resp.(*kmsg.ListGroupsResponse).Groups, nil
}

// Membership describes one group. It takes no barrier.
func (c *Client) Membership(ctx context.Context, group string) (*Membership, error) {
	if err := c.Authorize(index.OpDescribe, OfGroup(group)); err != nil {
		return nil, err
	}
	resp, err := c.describeConsumerGroups(ctx, kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{group}})
	if err != nil {
		return nil, err
	}
	g := resp.(*kmsg.ConsumerGroupDescribeResponse).Groups[0]
	found := &Membership{State: g.State, Protocol: "consumer", Hidden: g.ErrorCode == kerr.TopicAuthorizationFailed.Code}
	if g.ErrorCode != 0 && !found.Hidden {
		return c.classicMembership(ctx, group)
	}
	for _, m := range g.Members {
		member := Member{m.MemberID, m.ClientID, m.ClientHost, map[string][]int32{}}
		for _, t := range m.Assignment.TopicPartitions {
			member.Partitions[t.Topic] = t.Partitions
		}
		found.Members = append(found.Members, member)
	}
	return found, nil
}

func (c *Client) classicMembership(ctx context.Context, group string) (*Membership, error) {
	resp, err := c.describeClassicGroups(ctx, kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{group}})
	if err != nil {
		return nil, err
	}
	g := resp.(*kmsg.DescribeGroupsResponse).Groups[0]
	if g.ErrorCode != 0 {
		return nil, fmt.Errorf("group %.260q: %w", group, ErrUnknownGroup)
	}
	found := &Membership{State: g.State, Protocol: "classic"}
	for _, m := range g.Members {
		member := Member{m.MemberID, m.ClientID, m.ClientHost, map[string][]int32{}}
		var assigned kmsg.ConsumerMemberAssignment
		if g.ProtocolType == "consumer" && assigned.ReadFrom(m.MemberAssignment) == nil { // its leader may have sent anything
			for _, t := range assigned.Topics {
				if c.May(index.OpDescribe, OfTopic(t.Topic)) {
					member.Partitions[t.Topic] = slices.Compact(slices.Sorted(slices.Values(t.Partitions)))
				}
			}
		}
		found.Members = append(found.Members, member)
	}
	return found, nil
}
