package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// noOperations is Kafka's value for authorized operations that were not asked for.
const noOperations = -1 << 31

// state is the group's state, in Kafka's words.
func (g *Group) state() string {
	switch {
	case len(g.members) == 0:
		return "Empty"
	case g.phase == preparing:
		return "PreparingRebalance"
	case g.phase == completing:
		return "CompletingRebalance"
	}
	for _, m := range g.members {
		if g.MemberEpochs && !g.reconciled(m) {
			return "Reconciling"
		}
	}
	return "Stable"
}

// Listing is the group's row in ListGroups.
func (g *Group) Listing() kmsg.ListGroupsResponseGroup {
	row := kmsg.ListGroupsResponseGroup{Group: g.name, ProtocolType: g.ProtocolType, GroupState: g.state(), GroupType: "classic"}
	if g.MemberEpochs {
		row.GroupType = "consumer"
	}
	return row
}

// DescribeClassic describes a classic group, and reports false for any other.
func (g *Group) DescribeClassic() (kmsg.DescribeGroupsResponseGroup, bool) {
	d := kmsg.DescribeGroupsResponseGroup{Group: g.name, State: g.state(), ProtocolType: g.ProtocolType, AuthorizedOperations: noOperations}
	for _, m := range g.sorted() {
		row := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.ID, InstanceID: optional(m.Instance), ClientID: m.ClientID, ClientHost: m.Host}
		if g.phase == settled {
			d.Protocol, row.MemberAssignment = g.Protocol, m.Assignment
			row.ProtocolMetadata, _ = m.metadata(g.Protocol)
		}
		d.Members = append(d.Members, row)
	}
	return d, !g.MemberEpochs
}

// DescribeConsumer describes a group of the consumer protocol, and reports false
// for any other.
func (g *Group) DescribeConsumer(catalog Catalog) (kmsg.ConsumerGroupDescribeResponseGroup, bool) {
	d := kmsg.ConsumerGroupDescribeResponseGroup{
		Group: g.name, State: g.state(), Epoch: g.Epoch, AssignmentEpoch: g.Epoch, AssignorName: g.Protocol, AuthorizedOperations: noOperations,
	}
	named := func(set partitions) (a kmsg.Assignment) {
		for uuid, numbers := range set.byTopic() {
			if t := catalog.TopicByUUID(uuid); t != nil {
				a.TopicPartitions = append(a.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: uuid, Topic: t.Name, Partitions: numbers})
			}
		}
		return a
	}
	for _, m := range g.sorted() {
		row := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.ID, InstanceID: optional(m.Instance), RackID: optional(m.Rack), MemberEpoch: m.Epoch, ClientID: m.ClientID, ClientHost: m.Host,
			SubscribedTopics: m.Topics, SubscribedTopicRegex: new(m.Regex), Assignment: named(m.Assigned), TargetAssignment: named(m.Target),
		}
		if !m.speaksClassic() {
			row.MemberType = 1
		}
		d.Members = append(d.Members, row)
	}
	return d, g.MemberEpochs
}

// Subscribed gives a test of whether any member reads a topic. It reports false
// if the members are not consumers, so that there is no telling.
func (g *Group) Subscribed() (reads func(topic string) bool, known bool) {
	names, patterns := map[string]bool{}, []*member(nil)
	for _, m := range g.members {
		topics := m.Topics
		if !g.MemberEpochs {
			subscription, readable := subscriptionOf(m)
			if !readable || g.ProtocolType != consumerProtocolType {
				return nil, false
			}
			topics = subscription.Topics
		}
		for _, name := range topics {
			names[name] = true
		}
		if m.pattern != nil {
			patterns = append(patterns, m)
		}
	}
	return func(topic string) bool {
		return names[topic] || slices.ContainsFunc(patterns, func(m *member) bool { return m.pattern.MatchString(topic) })
	}, true
}
