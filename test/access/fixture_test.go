package access

import (
	"errors"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"varve/frontend/broker"
	"varve/frontend/node"
	"varve/index"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/inproc"
	"varve/test/memnet"
)

const (
	nobody   = ""
	user     = "ann"
	admin    = "admin"
	password = "a password for tests"
)

// fixture is a cluster that requires a log-in. The administrator uses the first
// frontend, and everyone else the one named by front.
type fixture struct {
	*testing.T
	network *memnet.Network
	bucket  objstore.Driver
	front   string
	admin   *kafkaConn
	scenes  int

	log  *zap.Logger // of every frontend
	logs *observer.ObservedLogs
	// listing says that what is tried leaves things out, which is no denial.
	listing bool
}

func newFixture(t *testing.T) *fixture {
	core, logs := observer.New(zap.WarnLevel)
	return &fixture{T: t, network: memnet.New(), bucket: memory.New(), log: zap.New(core), logs: logs}
}

func simulate(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.start("first", objstore.Options{})
		f.admin = f.kafka(admin)
		made, err := kadm.NewClient(f.client(admin)).AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{
			{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password},
		})
		f.must(errors.Join(err, made.Error()))
		test(f)
	})
}

// start adds a frontend with all three listeners, and sends clients to it from now on.
func (f *fixture) start(name string, store objstore.Options, adjust ...func(*node.Config)) *broker.Broker {
	cfg := node.Config{
		Bucket: objstore.New(f.bucket, store), Log: f.log,
		Auth: broker.Auth{Required: true, AdminUser: admin, AdminPassword: password, BehindTLS: true},
	}
	for _, change := range adjust {
		change(&cfg)
	}
	b := inproc.Start(f.T, f.network, inproc.Config{Host: name, Node: cfg})
	_, err := b.EnsureAdmin(f.Context())
	f.must(err)
	f.front = name
	return b
}

func (f *fixture) must(err error) {
	if f.Helper(); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) equal(what string, got, want any) {
	if f.Helper(); fmt.Sprint(got) != fmt.Sprint(want) {
		f.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (f *fixture) connect(port string) net.Conn {
	conn, err := f.network.DialClient(f.Context(), "", f.front+port)
	f.must(err)
	f.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (f *fixture) client(who string, opts ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(opts, kgo.SeedBrokers(f.front+":9092"), kgo.Dialer(f.network.DialClient), kgo.SASL(plain.Auth{User: who, Pass: password}.AsMechanism()))...)
	f.must(err)
	f.Cleanup(c.Close)
	return c
}

// scene is things that exist, under names of their own: a topic with one record,
// a group with an offset in it, and a transactional id with a producer.
type scene struct {
	topic, unborn, group, txn string
	id                        [16]byte
	producer                  int64
}

func (f *fixture) newScene() scene {
	f.scenes++
	name := func(kind string) string { return fmt.Sprintf("%s-%d-x", kind, f.scenes) }
	s := scene{topic: name("topic"), unborn: name("unborn"), group: name("group"), txn: name("txn")}
	s.id = f.admin.succeed(createRequest(s.topic)).(*kmsg.CreateTopicsResponse).Topics[0].TopicID
	f.admin.succeed(s.produce(oneRecord()))
	f.admin.succeed(s.commit())
	s.producer = f.admin.succeed(s.initProducer()).(*kmsg.InitProducerIDResponse).ProducerID
	return s
}

// A need is an operation on one of a scene's resources.
type need struct {
	op       index.Operation
	resource func(scene) index.Resource
}

func topic(s scene) index.Resource  { return broker.OfTopic(s.topic) }
func unborn(s scene) index.Resource { return broker.OfTopic(s.unborn) }
func group(s scene) index.Resource  { return broker.OfGroup(s.group) }
func txn(s scene) index.Resource    { return broker.OfTransaction(s.txn) }
func cluster(scene) index.Resource  { return broker.Cluster }

func allow(op index.Operation, r index.Resource) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceType(r.Type), ResourceName: r.Name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: index.UserPrefix + user, Host: index.Wildcard, Operation: kmsg.ACLOperation(op), PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func (s scene) allowances(needs []need) (all []kmsg.CreateACLsRequestCreation) {
	for _, n := range needs {
		all = append(all, allow(n.op, n.resource(s)))
	}
	return all
}

func filterOf(principal string) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1, Principal: &principal}
}

// grant replaces the user's ACLs.
func (f *fixture) grant(acls ...kmsg.CreateACLsRequestCreation) {
	f.admin.succeed(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{filterOf(index.UserPrefix + user)}})
	f.admin.succeed(&kmsg.CreateACLsRequest{Creations: acls})
}

// limit gives every user a quota.
func (f *fixture) limit(key string, rate float64) {
	f.admin.succeed(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user"}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: rate}},
	}}})
}

const denied = "denied a request" // in the log

// The outcomes that all listeners share. Anything else is spelt as it came.
const (
	served    = "served"
	forbidden = "forbidden"
	turnedOut = "turned away until it logs in"
)

// climb tries something as nobody, as the user with no rights, with each needed
// right denied among all others, and at last with just the needed ones. Only a
// refusal may be logged, and each must be.
func (f *fixture) climb(what string, needs []need, try func(who string, s scene, lacks index.ResourceType) string) {
	s := f.newScene()
	all := s.allowances(needs)
	expect := func(how, who string, lacks index.ResourceType, want string) {
		before := f.logs.FilterMessage(denied).Len()
		f.equal(what+how, try(who, s, lacks), want)
		logged := f.logs.FilterMessage(denied).Len() > before
		if !f.listing || want != forbidden {
			f.equal(what+how+" is logged", logged, want == forbidden)
		}
		if logged {
			time.Sleep(time.Minute) // after which a line may be repeated
		}
	}
	f.grant()
	expect(" as nobody", nobody, 0, turnedOut)
	for i, n := range needs {
		r := n.resource(s)
		if i == 0 {
			expect(" with no rights", user, r.Type, forbidden)
		}
		denial := all[i]
		denial.PermissionType = kmsg.ACLPermissionTypeDeny
		f.grant(append([]kmsg.CreateACLsRequestCreation{denial, allow(index.OpAll, r)}, all...)...)
		expect(fmt.Sprintf(" with all but %s on the %s", n.op, r.Type), user, r.Type, forbidden)
	}
	f.grant(all...)
	expect(" with its rights", user, 0, served)
}
