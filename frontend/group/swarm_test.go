package group

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var seeds = flag.Uint64("seeds", 300, "how many random histories to run")

type kind int

const (
	eager kind = iota
	cooperative
	modern // of the consumer protocol
)

// swarm is well-behaved clients whose replies get lost, and who come and go.
type swarm struct {
	*fixture
	*rand.Rand
	kinds   []kind
	clients []*client
	started int
	lossy   bool
	// planned is the version of the topics that a classic leader last assigned.
	planned uint64
}

// client is one process.
type client struct {
	*swarm
	kind         kind
	id, instance string
	topics       []string
	epoch        int32
	held, told   partitions

	next     kmsg.Request // to send before any heartbeat
	sent     kmsg.Request // and not yet answered
	ticket   Ticket
	repeated bool

	leads, inDoubt, owesAck bool
}

func TestNoPartitionHasTwoOwnersAndGroupsConverge(t *testing.T) {
	mixes := [][]kind{{eager}, {cooperative}, {modern}, {eager, modern}, {cooperative, modern}, {eager, cooperative, modern}}
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := &swarm{fixture: newFixture(t), Rand: rand.New(rand.NewPCG(seed, 0)), kinds: mixes[seed%uint64(len(mixes))], lossy: true}
			s.catalog.set("t", 6)
			s.catalog.set("u", 3)
			for range 600 {
				s.disturb()
				s.round()
			}
			s.lossy = false
			for range 2 * consumerSession / tick {
				s.round()
			}
			s.checkSettled()

			epoch := s.group.Epoch
			s.failOverClients()
			for range 2 * minSessionTimeout / tick {
				s.round()
			}
			if s.checkSettled(); s.group.Epoch != epoch {
				t.Fatalf("a failover moved the group from epoch %d to %d", epoch, s.group.Epoch)
			}
		})
	}
}

func (s *swarm) oneIn(n int) bool { return s.IntN(n) == 0 }

func (s *swarm) someTopics() []string { return [][]string{{"t"}, {"t", "u"}, {"u", "v"}}[s.IntN(3)] }

func (s *swarm) disturb() {
	switch roll := s.IntN(300); {
	case roll < 6 && len(s.clients) < 6 || len(s.clients) == 0:
		s.start([]string{"", "", fmt.Sprint("instance", s.started)}[s.IntN(3)], s.someTopics())
	case roll < 11:
		s.failOverClients()
	case roll < 16:
		s.end(s.clients[s.IntN(len(s.clients))])
	case roll < 18:
		c := s.clients[s.IntN(len(s.clients))]
		if c.topics, c.inDoubt = s.someTopics(), true; c.kind != modern {
			c.sent, c.ticket = nil, 0
			c.rejoin()
		}
	case roll < 19 && s.catalog.Topic("v") == nil:
		s.catalog.set("v", 4)
	case roll < 20:
		s.catalog.set("t", s.catalog.Topic("t").Partitions+1)
	case roll < 21 && s.oneIn(4):
		s.catalog.set("u", 0)
	}
}

func (s *swarm) start(instance string, topics []string) {
	s.started++
	c := &client{swarm: s, kind: s.kinds[s.IntN(len(s.kinds))], instance: instance, topics: topics}
	if s.clients = append(s.clients, c); c.kind == modern {
		c.id = fmt.Sprint("m", s.started)
	} else {
		c.rejoin()
	}
}

// end stops a client, with or without a word, and may start a static one again.
func (s *swarm) end(c *client) {
	s.clients = slices.DeleteFunc(s.clients, func(other *client) bool { return other == c })
	returns := c.instance != "" && s.oneIn(2)
	switch {
	case s.oneIn(8):
	case c.kind == modern:
		epoch := map[bool]int32{false: leaveEpoch, true: staticLeaveEpoch}[returns]
		s.deliver(s.step(Request{Body: &kmsg.ConsumerGroupHeartbeatRequest{MemberID: c.id, InstanceID: optional(c.instance), MemberEpoch: epoch}}))
	case !returns:
		s.deliver(s.step(Request{Body: &kmsg.LeaveGroupRequest{MemberID: c.id}}))
	}
	if returns {
		// A classic group does not see that the process owed it a second round, or
		// had changed its subscription, so its leader is made to look again.
		s.planned = 0
		s.start(c.instance, c.topics)
	}
}

func (s *swarm) failOverClients() {
	s.failOver()
	for _, c := range s.clients {
		if c.sent != nil {
			c.next, c.sent, c.ticket, c.repeated = c.sent, nil, 0, true
		}
	}
}

func (s *swarm) round() {
	for _, c := range s.clients {
		if c.sent == nil && s.oneIn(2) {
			c.act()
		}
	}
	s.deliver(s.tick())
}

func (s *swarm) deliver(out Output) {
	for _, r := range out.Replies {
		if i := slices.IndexFunc(s.clients, func(c *client) bool { return c.ticket == r.Ticket }); i >= 0 {
			s.clients[i].receive(r.Body)
		}
	}
	for i, a := range s.clients {
		for _, b := range s.clients[:i] {
			if a.held.overlaps(b.held) {
				s.t.Fatalf("%s holds %s, and %s holds %s", a.id, spell(a.held), b.id, spell(b.held))
			}
		}
	}
}

func (s *swarm) checkSettled() {
	s.t.Helper()
	var held, wanted partitions
	for _, c := range s.clients {
		var own partitions
		for _, name := range c.topics {
			for n := int32(0); s.catalog.Topic(name) != nil && n < s.catalog.Topic(name).Partitions; n++ {
				own = append(own, partition{uuidOf(name), n})
			}
		}
		if _, excess := c.held.split(own); len(excess) > 0 {
			s.t.Fatalf("%s reads %v, but holds %s", c.id, c.topics, spell(excess))
		}
		held, wanted = setOf(held, c.held), setOf(wanted, own)
	}
	if state := s.group.state(); !slices.Equal(held, wanted) || len(s.group.members) != len(s.clients) || state != "Stable" && len(s.clients) > 0 {
		s.t.Fatalf("the group is %s, with %d members for %d clients, who hold %s of %s", state, len(s.group.members), len(s.clients), spell(held), spell(wanted))
	}
	if anyModern := slices.ContainsFunc(s.clients, func(c *client) bool { return c.kind == modern }); len(s.clients) > 0 && anyModern != s.group.MemberEpochs {
		s.t.Fatalf("the group is of the type %s", s.group.Listing().GroupType)
	}
}

func (c *client) act() {
	if c.next == nil && c.leads && c.planned != c.catalog.version {
		c.rejoin()
	}
	switch {
	case c.next != nil:
		c.sent, c.next = c.next, nil
	case c.kind == modern:
		c.sent = c.beat()
	default:
		c.sent = &kmsg.HeartbeatRequest{MemberID: c.id, InstanceID: optional(c.instance), Generation: c.epoch}
	}
	// A cooperative client takes its time to give up partitions before it joins.
	if join, joins := c.sent.(*kmsg.JoinGroupRequest); joins && !c.repeated {
		if c.held, _ = c.held.split(c.told); c.kind == eager {
			c.held = nil
		}
		join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: subscriptionBytes(c.topics, c.held, c.epoch)}}
	}
	repeated := c.repeated
	c.ticket, c.repeated = c.tickets+1, false
	c.deliver(c.step(Request{ClientID: "c", Repeated: repeated, Body: c.sent}))
}

func (c *client) rejoin() {
	c.leads, c.repeated, c.next = false, false, &kmsg.JoinGroupRequest{
		Version: 9, MemberID: c.id, InstanceID: optional(c.instance), ProtocolType: consumerProtocolType,
		SessionTimeoutMillis: int32(minSessionTimeout / time.Millisecond), RebalanceTimeoutMillis: 20_000,
	}
}

func (c *client) beat() kmsg.Request {
	acknowledges := c.owesAck && c.oneIn(3)
	if acknowledges {
		c.held, c.owesAck = c.told, false
	}
	req := &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, MemberID: c.id, InstanceID: optional(c.instance), MemberEpoch: c.epoch, RebalanceTimeoutMillis: -1}
	if c.inDoubt = c.inDoubt || c.epoch == joinEpoch; c.inDoubt {
		req.RebalanceTimeoutMillis, req.SubscribedTopicNames = 60_000, c.topics
	}
	if c.inDoubt || acknowledges {
		req.Topics = ownedTopics(c.held)
	}
	c.inDoubt = false
	return req
}

func (c *client) receive(reply kmsg.Response) {
	req := c.sent
	if c.sent, c.ticket = nil, 0; c.lossy && c.oneIn(8) {
		// Either its frontend asks again, or it does itself.
		if c.repeated = c.oneIn(2); c.repeated || c.kind != modern {
			c.next = req
		} else {
			c.inDoubt = true
		}
		return
	}
	switch r := reply.(type) {
	case *kmsg.JoinGroupResponse:
		if r.ErrorCode == kerr.MemberIDRequired.Code {
			c.id = r.MemberID
		}
		if c.accepts(r.ErrorCode) {
			c.id, c.epoch, c.leads = r.MemberID, r.Generation, r.LeaderID == r.MemberID
			sync := &kmsg.SyncGroupRequest{MemberID: c.id, InstanceID: optional(c.instance), Generation: c.epoch, Protocol: r.Protocol}
			if c.next = sync; c.leads && !r.SkipAssignment {
				sync.GroupAssignment = c.plan(r.Members)
			}
		}
	case *kmsg.SyncGroupResponse:
		if c.accepts(r.ErrorCode) {
			c.told = classicSet(r.MemberAssignment)
			if c.held = setOf(c.held, c.told); len(c.held) > len(c.told) {
				c.rejoin()
			}
		}
	case *kmsg.HeartbeatResponse:
		c.accepts(r.ErrorCode)
	case *kmsg.ConsumerGroupHeartbeatResponse:
		if c.accepts(r.ErrorCode) {
			if c.epoch = r.MemberEpoch; r.Assignment != nil {
				c.told, c.owesAck = assignedSet(r.Assignment), true
			}
		}
	}
}

func (c *client) accepts(code int16) bool {
	switch err := kerr.TypedErrorForCode(code); err {
	case nil:
		return true
	case kerr.RebalanceInProgress, kerr.MemberIDRequired:
	case kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.FencedMemberEpoch, kerr.UnreleasedInstanceID:
		if c.held, c.told, c.epoch = nil, nil, 0; err == kerr.UnknownMemberID && c.kind != modern {
			c.id = ""
		}
	default:
		c.t.Fatalf("%s got the fatal error %v", c.id, err)
	}
	if c.kind != modern {
		c.rejoin()
	}
	return false
}

// plan assigns as a cooperative leader does, holding back what another still owns.
func (c *client) plan(joined []kmsg.JoinGroupResponseMember) (assignments []kmsg.SyncGroupRequestGroupAssignment) {
	c.planned = c.catalog.version
	view := &Group{World: c.world()}
	members, owners := make([]*member, len(joined)), map[partition]int{}
	for i, m := range joined {
		subscription, _ := subscriptionOf(&member{Protocols: []protocol{{Metadata: m.ProtocolMetadata}}})
		members[i] = &member{Topics: subscription.Topics, Target: view.ownedBy(subscription)}
		for _, p := range members[i].Target {
			owners[p] = i
		}
	}
	for i, target := range assign("uniform", members, view.demands(members)) {
		target = slices.DeleteFunc(target, func(p partition) bool { owner, owned := owners[p]; return owned && owner != i })
		assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: joined[i].MemberID, MemberAssignment: assignmentBytes(target)})
	}
	return assignments
}
