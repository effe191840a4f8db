// Package group holds the consumer group protocols, the classic one and that of
// KIP-848, as pure state machines. Requests and ticks go in; replies and what to
// save come out. There is no goroutine, clock or randomness here.
//
// The protocols exist only in Kafka's wire format, so kmsg's types are the
// machines' messages.
package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/index"
)

// Limits on one group. Its subscriptions must fit the leader's reply and one save.
const (
	maxMembers    = 10_000
	maxGroupBytes = 16 << 20
)

// Catalog is the topics that a group can subscribe to.
type Catalog interface {
	Topic(name string) *index.Topic
	TopicByUUID(uuid [16]byte) *index.Topic
	Topics() []*index.Topic
	// TopicsVersion changes whenever any topic does, or what Allowed gives.
	TopicsVersion() uint64
	Allowed(who index.Subject, r index.Resource) index.Operations
}

// World is all that a group knows of what is outside it.
type World struct {
	Now     time.Time
	Catalog Catalog
	NewID   func() string // unique, for a new member
}

// Ticket matches a reply to its request. Zero is none.
type Ticket uint64

// Request is a member's request: JoinGroup, SyncGroup, Heartbeat, LeaveGroup or
// ConsumerGroupHeartbeat.
type Request struct {
	Ticket         Ticket
	ClientID, Host string
	// Subject, unless it is zero, is assigned only the topics that it may describe.
	Subject index.Subject
	// Repeated means that an earlier copy may have been served and its reply lost,
	// without the client knowing.
	Repeated bool
	Body     kmsg.Request
}

// Reply answers a request, which may be an earlier one. Its version is not set.
type Reply struct {
	Ticket Ticket
	Body   kmsg.Response
}

// Output is what a step asks for. No reply may be sent before Save, and every
// Save of the group before it, is in the journal.
type Output struct {
	Save    *index.GroupChange
	Replies []Reply
}

// Group is one group, of either protocol. It is not safe for concurrent use.
type Group struct {
	name string
	header
	members   map[string]*member
	instances map[string]*member // the static ones
	classic
	reconciler

	// During a step.
	World
	out Output
	// unsaved lists the members that changed or left since the last save.
	unsaved map[string]struct{}
	dirty   bool // the step must end with a save
}

// Step serves a request.
func (g *Group) Step(w World, r Request) Output {
	g.World = w
	var reply kmsg.Response
	switch body := r.Body.(type) {
	case *kmsg.JoinGroupRequest:
		reply = g.join(r, body)
	case *kmsg.SyncGroupRequest:
		reply = g.sync(r, body)
	case *kmsg.HeartbeatRequest:
		reply = &kmsg.HeartbeatResponse{ErrorCode: code(g.heartbeat(body))}
	case *kmsg.LeaveGroupRequest:
		reply = g.leave(body)
	case *kmsg.ConsumerGroupHeartbeatRequest:
		reply = g.consumerHeartbeat(r, body)
	default:
		panic("group: " + kmsg.NameForKey(r.Body.Key()) + " is no request of a member")
	}
	if reply != nil {
		g.reply(r.Ticket, reply)
	}
	return g.finish()
}

// Tick lets time pass.
func (g *Group) Tick(w World) Output {
	g.World = w
	var expired []string
	for id, m := range g.members {
		if m.expired(g.Now) {
			expired = append(expired, id)
		}
	}
	slices.Sort(expired)
	for _, id := range expired {
		g.remove(g.members[id])
	}
	maps.DeleteFunc(g.invited, func(_ string, until time.Time) bool { return g.Now.After(until) })
	switch {
	case len(expired) > 0:
		g.membersLeft()
	case g.MemberEpochs:
		g.retarget()
	default:
		g.tryCompleteJoin()
	}
	return g.finish()
}

// Idle reports whether the group is no more than what it has saved.
func (g *Group) Idle() bool { return len(g.members) == 0 && len(g.invited) == 0 }

// Empty reports whether the group has no members.
func (g *Group) Empty() bool { return len(g.members) == 0 }

func (g *Group) finish() Output {
	out := g.out
	if g.dirty {
		out.Save = g.save()
	}
	g.out, g.dirty = Output{}, false
	return out
}

func (g *Group) reply(ticket Ticket, body kmsg.Response) {
	if ticket != 0 {
		g.out.Replies = append(g.out.Replies, Reply{ticket, body})
	}
}

// sorted lists the members in an order that survives a static member's restart.
func (g *Group) sorted() []*member {
	return slices.SortedFunc(maps.Values(g.members), compareMembers)
}

func (g *Group) add(m *member) {
	g.members[m.ID] = m
	if m.Instance != "" {
		g.instances[m.Instance] = m
	}
	g.own(m, m.Assigned, m.Revoking)
	g.touch(m)
}

// remove takes a member out, and fails the request that it has waiting.
func (g *Group) remove(m *member) {
	g.dismiss(m, kerr.UnknownMemberID)
	delete(g.members, m.ID)
	delete(g.instances, m.Instance)
	g.own(nil, m.Assigned, m.Revoking)
	g.touch(m)
}

// rename gives a static member's place to its new process.
func (g *Group) rename(m *member, id string) {
	g.dismiss(m, kerr.FencedInstanceID)
	g.remove(m)
	m.ID = id
	g.add(m)
}

// hasRoom reports whether a member of so many bytes can take the place of m,
// which is nil for a new one.
func (g *Group) hasRoom(m *member, size int) bool {
	for _, other := range g.members {
		if other != m {
			size += other.size()
		}
	}
	return size <= maxGroupBytes && (m != nil || len(g.members) < maxMembers)
}

// touch notes that a member must be in the next save.
func (g *Group) touch(m *member) { g.unsaved[m.ID] = struct{}{} }

// membersLeft rebalances after members were removed.
func (g *Group) membersLeft() {
	if !g.MemberEpochs {
		g.prepareRebalance()
		return
	}
	g.stale = true
	if !g.downgrade() {
		g.retarget()
	}
}

// find gives the member that a classic request speaks for.
func (g *Group) find(id string, instance *string) (*member, *kerr.Error) {
	m := g.members[id]
	if value(instance) != "" {
		if m = g.instances[*instance]; m != nil && m.ID != id {
			return nil, kerr.FencedInstanceID
		}
	}
	if m == nil || !m.speaksClassic() {
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}

// optional is nil for the empty string.
func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func value(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func millis(ms int32) time.Duration { return time.Duration(ms) * time.Millisecond }
