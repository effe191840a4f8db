package group

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/index"
)

const tick = 100 * time.Millisecond

// catalog is topics whose id is their name.
type catalog struct {
	topics  map[string]*index.Topic
	version uint64
}

func uuidOf(name string) (uuid [16]byte) {
	copy(uuid[:], name)
	return uuid
}

func nameOf(uuid [16]byte) string { return strings.TrimRight(string(uuid[:]), "\x00") }

// set makes or grows a topic or, with no partitions, deletes it.
func (c *catalog) set(name string, partitions int32) {
	if delete(c.topics, name); partitions > 0 {
		c.topics[name] = &index.Topic{Name: name, UUID: uuidOf(name), Partitions: partitions}
	}
	c.version++
}

func (c *catalog) Topic(name string) *index.Topic         { return c.topics[name] }
func (c *catalog) TopicByUUID(uuid [16]byte) *index.Topic { return c.topics[nameOf(uuid)] }
func (c *catalog) Topics() []*index.Topic                 { return slices.Collect(maps.Values(c.topics)) }

// Allowed lets a user describe the topics that begin with its name.
func (*catalog) Allowed(who index.Subject, r index.Resource) index.Operations {
	if strings.HasPrefix(r.Name, who.User) {
		return 1 << index.OpDescribe
	}
	return 0
}

func (c *catalog) TopicsVersion() uint64 { return c.version }

// fixture is a group, its surroundings and what it has saved.
type fixture struct {
	t       testing.TB
	group   *Group
	catalog *catalog
	now     time.Time
	ids     int
	tickets Ticket
	row     index.Group
	rows    map[index.Name]index.Member
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, catalog: &catalog{topics: map[string]*index.Topic{}}, now: time.Unix(1e9, 0), rows: map[index.Name]index.Member{}}
	f.failOver()
	return f
}

// failOver replaces the group with what it has saved.
func (f *fixture) failOver() {
	var err error
	if f.group, err = Load("g", &index.StoredGroup{Group: f.row, Members: slices.Collect(maps.Values(f.rows))}, f.now); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) world() World {
	return World{Now: f.now, Catalog: f.catalog, NewID: func() string { f.ids++; return fmt.Sprint(f.ids) }}
}

// step serves a request under the next ticket.
func (f *fixture) step(r Request) Output {
	f.tickets++
	r.Ticket = f.tickets
	return f.keep(f.group.Step(f.world(), r))
}

func (f *fixture) tick() Output {
	f.now = f.now.Add(tick)
	return f.keep(f.group.Tick(f.world()))
}

func (f *fixture) keep(out Output) Output {
	if out.Save != nil {
		f.row = out.Save.Group
		for _, m := range out.Save.Members {
			if f.rows[m.ID] = m; len(m.State) == 0 {
				delete(f.rows, m.ID)
			}
		}
	}
	return out
}

// spell writes a set as in "t:0,1+u:2".
func spell(set partitions) string {
	var topics []string
	for uuid, numbers := range set.byTopic() {
		topics = append(topics, nameOf(uuid)+":"+strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ","))
	}
	if len(topics) == 0 {
		return "none"
	}
	return strings.Join(topics, "+")
}

func subscriptionBytes(topics []string, owned partitions, generation int32) []byte {
	subscription := kmsg.ConsumerMemberMetadata{Version: 2, Topics: topics, Generation: generation}
	for uuid, numbers := range owned.byTopic() {
		subscription.OwnedPartitions = append(subscription.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: nameOf(uuid), Partitions: numbers})
	}
	return subscription.AppendTo(nil)
}

func assignmentBytes(set partitions) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	for uuid, numbers := range set.byTopic() {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: nameOf(uuid), Partitions: numbers})
	}
	return assignment.AppendTo(nil)
}

// classicSet reads an assignment. An empty one is no partitions.
func classicSet(b []byte) (set partitions) {
	var assignment kmsg.ConsumerMemberAssignment
	_ = assignment.ReadFrom(b)
	for _, t := range assignment.Topics {
		set = appendPartitions(set, uuidOf(t.Topic), t.Partitions)
	}
	return setOf(set)
}

func ownedTopics(set partitions) []kmsg.ConsumerGroupHeartbeatRequestTopic {
	topics := []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for uuid, numbers := range set.byTopic() {
		topics = append(topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: uuid, Partitions: numbers})
	}
	return topics
}

func assignedSet(a *kmsg.ConsumerGroupHeartbeatResponseAssignment) (set partitions) {
	for _, t := range a.Topics {
		set = appendPartitions(set, t.TopicID, t.Partitions)
	}
	return set
}
