package group

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// admitted has clients join until one is refused, and counts them.
func (f *fixture) admitted(join func(id string) kmsg.Request, refusal *kerr.Error) (n int) {
	for ; n <= maxMembers; n++ {
		for _, reply := range f.step(Request{Body: join(fmt.Sprint(n))}).Replies {
			switch r := reply.Body.(type) {
			case *kmsg.JoinGroupResponse:
				if r.ErrorCode == refusal.Code {
					return n
				}
			case *kmsg.ConsumerGroupHeartbeatResponse:
				if r.ErrorCode == refusal.Code {
					return n
				}
			}
		}
	}
	return n
}

func TestGroupsAreBounded(t *testing.T) {
	classic := func(version int16, size int) func(string) kmsg.Request {
		protocols := []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: make([]byte, size)}}
		return func(string) kmsg.Request {
			return &kmsg.JoinGroupRequest{Version: version, SessionTimeoutMillis: 10_000, RebalanceTimeoutMillis: 10_000, ProtocolType: "any", Protocols: protocols}
		}
	}
	consumer := func(size int) func(string) kmsg.Request {
		topics := []string{strings.Repeat("t", size)}
		return func(id string) kmsg.Request {
			return &kmsg.ConsumerGroupHeartbeatRequest{MemberID: id, SubscribedTopicNames: topics, Topics: ownedTopics(nil)}
		}
	}
	for name, c := range map[string]struct {
		join    func(string) kmsg.Request
		refusal *kerr.Error
		want    int
	}{
		"invitations":          {classic(9, 1), kerr.GroupMaxSizeReached, maxMembers},
		"a classic member":     {classic(3, maxMemberBytes), kerr.InvalidRequest, 0},
		"a classic group":      {classic(3, 400_000), kerr.GroupMaxSizeReached, maxGroupBytes / 400_000},
		"a consumer":           {consumer(maxMemberBytes), kerr.InvalidRequest, 0},
		"a group of consumers": {consumer(400_000), kerr.GroupMaxSizeReached, maxGroupBytes / 400_000},
	} {
		if got := newFixture(t).admitted(c.join, c.refusal); got != c.want {
			t.Errorf("%s: %d were admitted, want %d", name, got, c.want)
		}
	}
}
