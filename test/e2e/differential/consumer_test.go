//go:build e2e

package differential

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumer is a client of the protocol in which the broker assigns partitions.
// Its id is its own choice, and range is the assignor with only one right answer.
type consumer struct {
	*script
	group, id string
	instance  *string
	epoch     int32
	migrated  bool // the group began as a classic one
	owned     []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (c *consumer) request() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Group: c.group, MemberID: c.id, InstanceID: c.instance, MemberEpoch: c.epoch, RebalanceTimeoutMillis: -1, Topics: c.owned,
	}
}

func (c *consumer) joinRequest(topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	c.epoch, c.owned = 0, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	req := c.request()
	req.RebalanceTimeoutMillis, req.SubscribedTopicNames, req.ServerAssignor = 120_000, topics, new("range")
	return req
}

// rebase counts epochs from a group's first, which is 2 in Kafka.
func (c *consumer) rebase(epochs ...*int32) {
	for _, epoch := range epochs {
		if c.isKafka && !c.migrated && *epoch > 0 {
			*epoch--
		}
	}
}

// beat takes up whatever the answer assigns. The first epoch and the interval
// are listed differences, left to one step.
func (c *consumer) beat(req *kmsg.ConsumerGroupHeartbeatRequest) {
	resp := c.ask(req).(*kmsg.ConsumerGroupHeartbeatResponse)
	if resp.ErrorCode == 0 {
		c.epoch = resp.MemberEpoch
	}
	c.rebase(&resp.MemberEpoch)
	resp.HeartbeatIntervalMillis = 0
	if resp.Assignment != nil {
		c.owned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, t := range resp.Assignment.Topics {
			c.owned = append(c.owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
}

func (c *consumer) heartbeat() { c.beat(c.request()) }

func (c *consumer) heartbeatIn(epoch int32) {
	req := c.request()
	req.MemberEpoch = epoch
	c.beat(req)
}

func (c *consumer) useOffsetsIn(epoch int32, t topic) {
	commit := commitRequest(c.group, t, 0, 1)
	commit.MemberID, commit.Generation = c.id, epoch
	c.commitOffsets(commit)
	fetch := offsetFetchRequest(c.group, &t, 0)
	fetch.Groups[0].MemberID, fetch.Groups[0].MemberEpoch = &c.id, epoch
	c.ask(fetch)
}

func (c *consumer) describe() *kmsg.ConsumerGroupDescribeResponseGroup {
	req := &kmsg.ConsumerGroupDescribeRequest{Groups: []string{c.group}, IncludeAuthorizedOperations: true}
	g := &c.ask(req).(*kmsg.ConsumerGroupDescribeResponse).Groups[0]
	c.rebase(&g.Epoch, &g.AssignmentEpoch)
	for i := range g.Members {
		c.rebase(&g.Members[i].MemberEpoch)
	}
	return g
}

func consumerGroup(s *script) {
	t, g := s.create("t", 4), s.group("g")
	a, b := &consumer{script: s, group: g, id: "a"}, &consumer{script: s, group: g, id: "b"}
	refusedHeartbeats(s, a, t)
	s.step("first member")
	a.beat(a.joinRequest(t.name, s.missing().name))
	a.heartbeat()
	for range s.eachVersion(kmsg.ConsumerGroupDescribe) {
		a.describe()
	}
	s.step("epoch and interval")
	s.ask(a.request())
	s.step("second member")
	b.beat(b.joinRequest(t.name))
	a.describe()
	s.step("revoke, then assign")
	a.heartbeat()
	b.heartbeat()
	a.heartbeat()
	b.heartbeat()
	a.describe()
	s.step("offsets")
	a.useOffsetsIn(a.epoch, t)
	s.step("offsets in the epoch before")
	a.useOffsetsIn(a.epoch-1, t)
	s.step("offsets in a later epoch")
	a.useOffsetsIn(a.epoch+1, t)
	s.step("offsets of an unknown member")
	(&consumer{script: s, group: g, id: "nobody"}).useOffsetsIn(a.epoch, t)
	s.step("commit from outside")
	s.commitOffsets(commitRequest(g, t, 0, 1))
	s.step("seen by the classic requests")
	s.listGroups(new(kmsg.ListGroupsRequest))
	s.describeGroup(g)
	s.deleteGroups(g)
	s.deleteOffset(g, t, 0)
	s.step("unknown member")
	(&consumer{script: s, group: g, id: "nobody"}).heartbeatIn(a.epoch)
	s.step("answer was lost")
	a.heartbeatIn(a.epoch - 1)
	s.step("later epoch")
	a.heartbeatIn(a.epoch + 1)
	s.step("leave")
	b.heartbeatIn(-1)
	a.heartbeat()
	a.heartbeatIn(-1)
	a.describe()
	s.step("a classic member takes over the empty group")
	s.member("classic", g, t).join()
	a.describe()
	staticConsumers(s, t)
	regexConsumer(s)
}

func regexConsumer(s *script) {
	s.step("regular expression")
	r := &consumer{script: s, group: s.name("regex"), id: "r"}
	req := r.joinRequest()
	req.SubscribedTopicRegex = new(regexp.QuoteMeta(s.prefix) + "[s-u]")
	s.await("an assignment", func() bool { // Kafka matches in the background
		r.beat(req)
		req = r.request()
		return len(r.owned) > 0
	})
	settled := r.describe()
	settled.Epoch, settled.AssignmentEpoch, settled.Members[0].MemberEpoch = 0, 0, 0
}

func refusedHeartbeats(s *script, c *consumer, t topic) {
	type request = kmsg.ConsumerGroupHeartbeatRequest
	join := func(name string, change func(*request)) {
		s.step("%s", name)
		req := c.joinRequest(t.name)
		change(req)
		s.ask(req)
	}
	s.step("describe an unknown group")
	c.describe()
	join("empty group id", func(r *request) { r.Group = "" })
	join("empty member id", func(r *request) { r.MemberID = "" })
	join("empty instance id", func(r *request) { r.InstanceID = new("") })
	join("no rebalance timeout", func(r *request) { r.RebalanceTimeoutMillis = -1 })
	join("no subscription", func(r *request) { r.SubscribedTopicNames = nil })
	join("joins owning partitions", func(r *request) {
		r.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: t.id, Partitions: []int32{0}}}
	})
	join("unknown assignor", func(r *request) { r.ServerAssignor = new("lottery") })
	join("bad regular expression", func(r *request) { r.Group, r.SubscribedTopicRegex = s.name("h"), new("[") })
	join("epoch -3", func(r *request) { r.MemberEpoch = -3 })
	join("static leave with no instance", func(r *request) { r.MemberEpoch = -2 })
	join("heartbeat to an unknown group", func(r *request) { r.MemberEpoch = 1 })
}

func staticConsumers(s *script, t topic) {
	first := &consumer{script: s, group: s.name("static"), id: "first", instance: new("instance")}
	second := &consumer{script: s, group: first.group, id: "second", instance: first.instance}
	s.step("static member")
	first.beat(first.joinRequest(t.name))
	s.step("instance is taken")
	second.beat(second.joinRequest(t.name))
	second.heartbeatIn(first.epoch)
	s.step("static member restarts")
	epoch := first.epoch
	first.heartbeatIn(-2)
	first.describe()
	second.beat(second.joinRequest(t.name))
	first.heartbeatIn(epoch)
}
