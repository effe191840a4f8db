//go:build e2e

package differential

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	acl       = kmsg.CreateACLsRequestCreation
	aclFilter = kmsg.DeleteACLsRequestFilter
)

const (
	anything  = 1 // as a type, pattern, operation or permission
	matching  = kmsg.ACLResourcePatternTypeMatch
	literal   = kmsg.ACLResourcePatternTypeLiteral
	prefixed  = kmsg.ACLResourcePatternTypePrefixed
	onTopic   = kmsg.ACLResourceTypeTopic
	onGroup   = kmsg.ACLResourceTypeGroup
	onTxn     = kmsg.ACLResourceTypeTransactionalId
	onCluster = kmsg.ACLResourceTypeCluster
)

var everyACL = aclFilter{ResourceType: anything, ResourcePatternType: anything, Operation: anything, PermissionType: anything}

func allow(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) acl {
	return acl{ResourceType: kind, ResourceName: name, ResourcePatternType: literal, Principal: "User:" + user, Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow}
}

func with[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

func (s *script) createACLs(acls ...acl) {
	s.ask(&kmsg.CreateACLsRequest{Creations: acls})
	s.settle()
}

func byText[T any](a, b T) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }

// describeACLs and deleteACLs sort their answers, whose elements no one field tells apart.
func (s *script) describeACLs(f aclFilter) {
	resp := s.ask(&kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}).(*kmsg.DescribeACLsResponse)
	for _, r := range resp.Resources {
		slices.SortFunc(r.ACLs, byText)
	}
	slices.SortFunc(resp.Resources, byText)
}

func (s *script) deleteACLs(filters ...aclFilter) {
	for _, result := range s.ask(&kmsg.DeleteACLsRequest{Filters: filters}).(*kmsg.DeleteACLsResponse).Results {
		for i := range result.MatchingACLs {
			result.MatchingACLs[i].ErrorMessage = nil
		}
		slices.SortFunc(result.MatchingACLs, byText)
	}
	s.settle()
}

type variant[T any] struct {
	name   string
	change func(*T)
}

func aclRequests(s *script) {
	usual := allow(kmsg.ACLOperationRead, onTopic, "orders")
	for range s.eachVersion(kmsg.CreateACLs) {
		s.createACLs(usual, usual)
	}
	for _, v := range []variant[acl]{
		{"a prefix", func(a *acl) { a.ResourceName, a.ResourcePatternType = "ord", prefixed }},
		{"the same as a prefix", func(a *acl) { a.ResourcePatternType = prefixed }},
		{"a wildcard", func(a *acl) { a.ResourceName, a.Principal = "*", "User:*" }},
		{"a prefixed wildcard", func(a *acl) { a.ResourceName, a.ResourcePatternType = "*", prefixed }},
		{"a denial", func(a *acl) { a.PermissionType, a.Host = kmsg.ACLPermissionTypeDeny, "192.0.2.1" }},
		{"all for a group", func(a *acl) { a.ResourceType, a.Operation = onGroup, kmsg.ACLOperationAll }},
		{"a user", func(a *acl) { a.ResourceType, a.Operation = kmsg.ACLResourceTypeUser, kmsg.ACLOperationCreateTokens }},
		{"a token", func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeDelegationToken }},
		{"a network", func(a *acl) { a.Host = "192.0.2.0/24" }},
		{"a bad network", func(a *acl) { a.Host = "192.0.2.0/33" }},
		{"a host name", func(a *acl) { a.Host = "a.example" }},
		{"no host", func(a *acl) { a.Host = "" }},
		{"another type of principal", func(a *acl) { a.Principal = "Group:a" }},
		{"no type of principal", func(a *acl) { a.Principal = "ann" }},
		{"no name", func(a *acl) { a.ResourceName = "" }},
		{"another cluster", func(a *acl) { a.ResourceType = onCluster }},
		{"any operation", func(a *acl) { a.Operation = anything }},
		{"any pattern", func(a *acl) { a.ResourcePatternType = anything }},
		{"an unknown operation", func(a *acl) { a.Operation = 99 }},
	} {
		s.step("create %s", v.name)
		s.createACLs(with(usual, v.change))
	}
	for range s.eachVersion(kmsg.DescribeACLs) {
		s.describeACLs(everyACL)
	}
	aclFilters(s)
	for range s.eachVersion(kmsg.DeleteACLs) {
		s.createACLs(usual)
		s.deleteACLs(with(everyACL, func(f *aclFilter) { f.ResourceName = new("orders") }), everyACL)
		s.describeACLs(everyACL)
	}
}

func aclFilters(s *script) {
	for _, v := range []variant[aclFilter]{
		{"a type", func(f *aclFilter) { f.ResourceType = onGroup }},
		{"a name", func(f *aclFilter) { f.ResourceName = new("orders") }},
		{"an empty name", func(f *aclFilter) { f.ResourceName = new("") }},
		{"the wildcard", func(f *aclFilter) { f.ResourceName = new("*") }},
		{"literals", func(f *aclFilter) { f.ResourcePatternType = literal }},
		{"a prefix", func(f *aclFilter) { f.ResourcePatternType, f.ResourceName = prefixed, new("ord") }},
		{"matches", func(f *aclFilter) { f.ResourcePatternType, f.ResourceName = matching, new("orders") }},
		{"matches of no name", func(f *aclFilter) { f.ResourcePatternType = matching }},
		{"a principal", func(f *aclFilter) { f.Principal = new("User:*") }},
		{"a host", func(f *aclFilter) { f.Host = new("192.0.2.1") }},
		{"an operation", func(f *aclFilter) { f.Operation = kmsg.ACLOperationAll }},
		{"denials", func(f *aclFilter) { f.PermissionType = kmsg.ACLPermissionTypeDeny }},
		{"an unknown type", func(f *aclFilter) { f.ResourceType = 0 }},
	} {
		s.step("describe %s", v.name)
		s.describeACLs(with(everyACL, v.change))
	}
	s.step("delete an unknown type")
	s.deleteACLs(with(everyACL, func(f *aclFilter) { f.ResourceType = 0 }))
}

// rights gives the user one set of ACLs after another, and has it try everything.
func rights(s *script) {
	const all = kmsg.ACLOperationAll
	s.group("g")
	s.transactor(true, "first") // which starts Kafka's coordinator
	s.verdictsOnly = true
	everywhere := func(op kmsg.ACLOperation, change func(*acl)) []acl {
		return []acl{with(allow(op, onTopic, "*"), change), with(allow(op, onGroup, "*"), change), with(allow(op, onTxn, "*"), change)}
	}
	try := func(name string, acls ...acl) { s.attempts(name, acls) }
	try("nothing")
	for op := all; op <= kmsg.ACLOperationIdempotentWrite; op++ {
		try(op.String()+" on topics", allow(op, onTopic, "*"))
		try(op.String()+" on the rest", allow(op, onGroup, "*"), allow(op, onTxn, "*"))
		try(op.String()+" on the cluster", allow(op, onCluster, "kafka-cluster"))
	}
	open := everywhere(all, func(*acl) {})
	for _, op := range []kmsg.ACLOperation{kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs} {
		try("all but "+op.String()+" on topics", append(open, with(allow(op, onTopic, "*"), func(a *acl) { a.PermissionType = kmsg.ACLPermissionTypeDeny }))...)
	}
	for _, v := range []variant[acl]{
		{"a prefix", func(a *acl) { a.ResourceName, a.ResourcePatternType = s.prefix, prefixed }},
		{"a prefixed wildcard", func(a *acl) { a.ResourcePatternType = prefixed }},
		{"everyone", func(a *acl) { a.Principal = "User:*" }},
		{"this host", func(a *acl) { a.Host = "127.0.0.1" }},
		{"this network", func(a *acl) { a.Host = "127.0.0.0/8" }},
		{"another host", func(a *acl) { a.Host = "192.0.2.1" }},
	} {
		try("all for "+v.name, everywhere(all, v.change)...)
	}
}

// attempts makes a step of each request, on things that the administrator has just made.
func (s *script) attempts(name string, acls []acl) {
	label := fmt.Sprint("n", len(s.steps))
	s.step("%s: set-up", name)
	t, g, unborn := s.create(label, 1), s.name(label), topic{name: s.name(label + "-new")}
	p := &transactor{script: s, id: g, kip890: true, topic: t, producer: -1, epoch: -1}
	p.init()
	s.commitOffsets(commitRequest(g, t, 0, 0))
	s.deleteACLs(everyACL)
	if len(acls) > 0 {
		s.createACLs(acls...)
	}
	s.pinned = true
	defer func() { s.pinned = false }()
	s.as(user, func() {
		for _, req := range slices.Concat(topicAttempts(t, unborn), groupAttempts(s, g, t), transactionAttempts(p), lastAttempts(g, t, unborn)) {
			s.step("%s: %s", name, kmsg.NameForKey(req.Key()))
			s.ask(req)
		}
	})
}

func topicAttempts(t, unborn topic) []kmsg.Request {
	configs := func(kind kmsg.ConfigResourceType, name string) kmsg.Request {
		return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: []string{"none"}}}}
	}
	return []kmsg.Request{
		&kmsg.MetadataRequest{IncludeTopicAuthorizedOperations: true, Topics: metadataRequest(t.name, unborn.name).Topics},
		&kmsg.MetadataRequest{IncludeTopicAuthorizedOperations: true, Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}}},
		&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 9, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: t.name}, {Topic: unborn.name}}},
		&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true},
		produceRequest(t, 0, plain(past)), fetchRequest(t, from(0, 0)), listOffsetsRequest(t, 0, latest), listOffsetsRequest(unborn, 0, latest),
		&kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: t.name, Partitions: make([]kmsg.OffsetForLeaderEpochRequestTopicPartition, 1)}}},
		&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: []int32{0}}}},
		configs(topicResource, t.name), configs(kmsg.ConfigResourceTypeBroker, "1"), configs(kmsg.ConfigResourceTypeGroupConfig, t.name),
		alterRequest(t, kmsg.IncrementalAlterConfigOpSet, "retention.bytes=5000000"),
		&kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}},
		&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis},
		&kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kmsg.ConfigResourceTypeBroker)}},
		kmsg.NewPtrInitProducerIDRequest(),
		&kmsg.DescribeACLsRequest{ResourceType: kmsg.ACLResourceTypeUser, ResourcePatternType: anything, Operation: anything, PermissionType: anything},
		&kmsg.CreateACLsRequest{Creations: []acl{allow(kmsg.ACLOperationRead, kmsg.ACLResourceTypeDelegationToken, "x")}},
		&kmsg.DeleteACLsRequest{Filters: []aclFilter{with(everyACL, func(f *aclFilter) { f.Principal = new("User:none") })}},
	}
}

func groupAttempts(s *script, g string, t topic) []kmsg.Request {
	m, c := s.member("m", g+"-classic", t), &consumer{group: g + "-consumer", id: "c"}
	return []kmsg.Request{
		&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{g}}, commitRequest(g, t, 0, 1), offsetFetchRequest(g, &t, 0), offsetFetchRequest(g, nil),
		&kmsg.DescribeGroupsRequest{Groups: []string{g}, IncludeAuthorizedOperations: true},
		m.joinRequest(), m.syncRequest(), &kmsg.HeartbeatRequest{Group: g, MemberID: "m"},
		&kmsg.LeaveGroupRequest{Group: g, Members: []kmsg.LeaveGroupRequestMember{{MemberID: "m"}}},
		c.joinRequest(t.name), &kmsg.ConsumerGroupDescribeRequest{Groups: []string{c.group}, IncludeAuthorizedOperations: true},
		&kmsg.OffsetDeleteRequest{Group: g, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: t.name, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)}}},
	}
}

func transactionAttempts(p *transactor) []kmsg.Request {
	write := produceRequest(p.topic, 0, altered(sequenced(p.producer, p.epoch, 0, 1), func(b *kmsg.RecordBatch) { b.Attributes |= transactional }))
	write.TransactionID = &p.id
	return []kmsg.Request{
		&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{p.id}, CoordinatorType: 1},
		&kmsg.AddPartitionsToTxnRequest{TransactionalID: p.id, ProducerID: p.producer, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.topic.name, Partitions: []int32{0}}}},
		write, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.id}},
		&kmsg.ListTransactionsRequest{DurationFilterMillis: -1, ProducerIDFilters: []int64{p.producer}},
		&kmsg.AddOffsetsToTxnRequest{TransactionalID: p.id, ProducerID: p.producer, Group: p.id + "-staged"},
		p.stageRequest(p.id+"-staged", 0, 1), &kmsg.EndTxnRequest{TransactionalID: p.id, ProducerID: p.producer},
		&kmsg.InitProducerIDRequest{TransactionalID: new(p.id + "-other"), TransactionTimeoutMillis: timeoutMillis, ProducerID: -1, ProducerEpoch: -1},
	}
}

// lastAttempts would spoil the scene for others.
func lastAttempts(g string, t, unborn topic) []kmsg.Request {
	deletion := func(t kmsg.DeleteTopicsRequestTopic) kmsg.Request {
		return &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{t}}
	}
	return []kmsg.Request{
		&kmsg.DeleteGroupsRequest{Groups: []string{g}},
		&kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: t.name, Partitions: make([]kmsg.DeleteRecordsRequestTopicPartition, 1)}}},
		&kmsg.CreatePartitionsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: t.name, Count: 2}}},
		deletion(kmsg.DeleteTopicsRequestTopic{Topic: &unborn.name}),
		&kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{spec(unborn.name, 1)}},
		&kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: metadataRequest(unborn.name + "er").Topics},
		deletion(kmsg.DeleteTopicsRequestTopic{TopicID: t.id}),
	}
}
