package kafka

import (
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/frontend/budget"
	"varve/frontend/coordinator"
	"varve/protocol/kafkawire"
)

// The group protocols are Kafka's own, so their requests go to the coordinator as
// they are. Package group has their behaviour and version differences.

// asMember answers Heartbeat, LeaveGroup and ConsumerGroupHeartbeat.
func (c *call) asMember(req kmsg.Request) (kmsg.Response, error) {
	return c.counted(c.client.AskAsMember(c.link.Context, c.caller(), req))
}

// awaitRebalance answers JoinGroup and SyncGroup. They wait for other members,
// which a frontend that is stopping does not: the client asks again elsewhere.
func (c *call) awaitRebalance(req kmsg.Request) (kmsg.Response, error) {
	c.link.Account.Begin(budget.Lingering)
	defer c.link.Account.End(budget.Lingering)
	return c.counted(c.client.AskAsMember(c.link.Reading, c.caller(), req))
}

// aboutGroups answers ListGroups, DescribeGroups, ConsumerGroupDescribe,
// DeleteGroups and OffsetDelete.
func (c *call) aboutGroups(req kmsg.Request) (kmsg.Response, error) {
	resp, err := c.counted(c.client.AskAboutGroups(c.link.Context, req))
	if err == nil {
		c.addGroupOperations(req, resp)
	}
	return resp, err
}

// addGroupOperations says what the client may do with each group described, if it asked.
func (c *call) addGroupOperations(req kmsg.Request, resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.DescribeGroupsResponse:
		for i, g := range resp.Groups {
			if g.ErrorCode == 0 && req.(*kmsg.DescribeGroupsRequest).IncludeAuthorizedOperations {
				resp.Groups[i].AuthorizedOperations = c.operations(broker.OfGroup(g.Group))
			}
		}
	case *kmsg.ConsumerGroupDescribeResponse:
		for i, g := range resp.Groups {
			if g.ErrorCode == 0 && req.(*kmsg.ConsumerGroupDescribeRequest).IncludeAuthorizedOperations {
				resp.Groups[i].AuthorizedOperations = c.operations(broker.OfGroup(g.Group))
			}
		}
	}
}

func (c *call) caller() coordinator.Caller {
	host, _, _ := net.SplitHostPort(c.link.Client.String()) // only for show
	return coordinator.Caller{ClientID: kafkawire.ClientID(c.frame), Host: "/" + host}
}
