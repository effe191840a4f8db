package access

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/frontend/node"
	"varve/index"
	"varve/protocol/api"
	"varve/protocol/batch"
	wire "varve/protocol/native"
	"varve/storage/objstore"
)

func TestRevocationReachesWaitingReadersOfOtherFrontends(t *testing.T) {
	for name, store := range map[string]objstore.Options{"member": {}, "reader": {ReadOnly: true}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				s := f.newScene()
				f.start(name, store)
				f.grant(allow(index.OpRead, topic(s)))
				waiter, idler, caller := f.kafka(user), f.kafka(user), f.native(user)
				session := s.fetch(1)
				session.SessionEpoch = 0
				session.SessionID, session.SessionEpoch, session.Topics = idler.succeed(session).(*kmsg.FetchResponse).SessionID, 1, nil
				_, events := f.http(user, http.MethodGet, "/v1/topics/"+s.topic+"/events?from=end", nil)

				var fetched kmsg.Response
				var consumed *api.Answer
				var waiting sync.WaitGroup
				poll := s.fetch(1)
				poll.MinBytes, poll.MaxWaitMillis = 1, 50_000
				waiting.Go(func() { fetched = waiter.ask(poll) })
				waiting.Go(func() {
					consumed = caller.call(&api.ConsumeRequest{Topic: s.topic, WaitMs: 50_000, Positions: []*api.Position{{Offset: new(int64(1))}}})
				})
				time.Sleep(time.Second)
				f.grant(allow(index.OpDescribe, topic(s)))
				waiting.Wait()
				f.equal("the waiting fetch", firstError(fetched), kerr.TopicAuthorizationFailed)
				f.equal("the waiting consume", consumed.GetStatus(), api.Status_STATUS_FORBIDDEN)
				idler.expect(kerr.TopicAuthorizationFailed, session)

				f.admin.succeed(s.produce(oneRecord()))
				stream, err := io.ReadAll(events)
				if f.must(err); !strings.Contains(string(stream), "STATUS_FORBIDDEN") || strings.Contains(string(stream), "secret") {
					f.Errorf("the stream was %q", stream)
				}

				f.grant(allow(index.OpRead, topic(s)))
				session.SessionEpoch++
				resumed := idler.succeed(session).(*kmsg.FetchResponse).Topics[0].Partitions[0]
				f.equal("the session has the record", len(resumed.RecordBatches) > 0, true)
			})
		})
	}
}

func TestRecordsReadAheadAreNotGivenAfterARevocation(t *testing.T) {
	simulate(t, func(f *fixture) {
		s := f.newScene()
		f.admin.succeed(s.produce(oneRecord()))
		f.grant(allow(index.OpRead, topic(s)))
		c := f.native(user)
		next := c.call(&api.ConsumeRequest{Topic: s.topic, MaxRecords: 1, Positions: start}).GetConsume().GetNext()
		f.grant()
		f.equal("status", c.call(&api.ConsumeRequest{Topic: s.topic, Positions: next}).GetStatus(), api.Status_STATUS_FORBIDDEN)
	})
}

func TestReadOnlyFrontendChangesNoACL(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.start("reader", objstore.Options{ReadOnly: true})
		c := f.kafka(admin)
		c.expect(kerr.PolicyViolation, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{allow(index.OpAll, broker.Cluster)}})
		c.expect(kerr.PolicyViolation, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{filterOf("User:bob")}})
	})
}

func TestBatchIsJudgedByItsProducersOwnTransactionalID(t *testing.T) {
	simulate(t, func(f *fixture) {
		own, other := f.newScene(), f.newScene()
		f.grant(allow(index.OpWrite, topic(own)), allow(index.OpWrite, txn(own)))
		c := f.kafka(user)
		in := func(producer int64) kmsg.Request {
			req := own.produce(built(batch.BuildOptions{Idempotent: true, Transactional: true, ProducerID: producer}))
			req.TransactionID = &own.txn
			return req
		}
		f.equal("the other id is told", mentions(c.expect(kerr.TransactionalIDAuthorizationFailed, in(other.producer)), other.txn), false)
		c.expect(kerr.InvalidProducerIDMapping, in(other.producer+1))
		c.succeed(in(own.producer))
	})
}

func TestHiddenTopicsStayHidden(t *testing.T) {
	simulate(t, func(f *fixture) {
		s := f.newScene()
		f.admin.succeed(s.enlist())
		f.grant(allow(index.OpAll, group(s)), allow(index.OpAll, txn(s)))
		c := f.kafka(user)
		for _, req := range []kmsg.Request{
			s.produce(oneRecord()), s.fetch(0), s.commit(), // all by id
			&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.id}}},
			&kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.id}}},
			&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.txn}},
		} {
			f.equal(kmsg.NameForKey(req.Key())+" names it", mentions(c.ask(req), s.topic), false)
		}
		f.equal("offsets", len(c.succeed(&kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{{Group: s.group, MemberEpoch: -1}}}).(*kmsg.OffsetFetchResponse).Groups[0].Topics), 0)
		f.equal("native topics", len(f.native(user).call(new(api.MetadataRequest)).GetMetadata().GetTopics()), 0)
		for _, name := range []string{s.topic, s.unborn} {
			c.expect(kerr.TopicAuthorizationFailed, metadataRequest(name))
			c.expect(kerr.TopicAuthorizationFailed, createRequest(name))
			c.expect(kerr.TopicAuthorizationFailed, &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}})
		}
		f.admin.succeed(s.join())
		f.equal("the group names it", mentions(c.expect(kerr.TopicAuthorizationFailed, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.group}}), s.topic), false)
	})
}

func TestExpressionMatchesOnlyWhatTheMemberMayDescribe(t *testing.T) {
	simulate(t, func(f *fixture) {
		a, b := f.newScene(), f.newScene()
		f.start("second", objstore.Options{})
		c, beat := f.kafka(user), a.join()
		beat.SubscribedTopicNames, beat.SubscribedTopicRegex = nil, new(".*")
		for _, s := range []scene{a, b} {
			f.grant(allow(index.OpRead, group(a)), allow(index.OpDescribe, topic(s)))
			time.Sleep(time.Second)
			for range 3 { // to give up one topic, and take another
				resp := c.succeed(beat).(*kmsg.ConsumerGroupHeartbeatResponse)
				beat.MemberEpoch, beat.Topics = resp.MemberEpoch, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
				for _, assigned := range resp.Assignment.Topics {
					beat.Topics = append(beat.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: assigned.TopicID, Partitions: assigned.Partitions})
				}
			}
			f.equal("assignment", beat.Topics, []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: s.id, Partitions: []int32{0}}})
		}
	})
}

func TestTheManualsGrantsAreEnoughForARealClient(t *testing.T) {
	simulate(t, func(f *fixture) {
		s := f.newScene()
		f.grant(allow(index.OpWrite, topic(s)))
		f.must(f.client(user).ProduceSync(f.Context(), &kgo.Record{Topic: s.topic, Value: []byte("mine")}).FirstErr())
		f.grant(allow(index.OpRead, topic(s)), allow(index.OpRead, group(s)))
		consumer := f.client(user, kgo.ConsumeTopics(s.topic), kgo.ConsumerGroup(s.group))
		fetches := consumer.PollFetches(f.Context())
		f.must(fetches.Err())
		f.equal("record", string(fetches.Records()[0].Value), "mine")
		f.must(consumer.CommitUncommittedOffsets(f.Context()))
	})
}

// A read-only frontend hears of nothing until it asks, so it always lags.
func TestGrantHoldsAtOnceOnAFrontendThatLags(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.start("reader", objstore.Options{ReadOnly: true})
		c := f.kafka(user)
		for _, row := range kafkaRows {
			if key := row.key(); key != kmsg.Fetch && key != kmsg.OffsetCommit && key != kmsg.FindCoordinator && key != kmsg.ConsumerGroupHeartbeat && key != kmsg.DescribeConfigs {
				continue
			}
			s := f.newScene()
			f.grant()
			c.succeed(new(kmsg.MetadataRequest)) // so that it knows the topic
			f.grant(s.allowances(row.needs)...)
			c.succeed(row.request(s))
		}
	})
}

func TestACLsCanBeReadAtOnceWhereTheFirstUserIsNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		open := func(cfg *node.Config) { cfg.Auth = broker.Auth{} }
		f.start("first", objstore.Options{}, open)
		reader, err := f.start("reader", objstore.Options{ReadOnly: true}, open).Connect(t.Context())
		f.must(err)
		defer reader.Close()
		reader.Introduce(broker.Origin{Loopback: true})
		f.start("second", objstore.Options{}) // makes the administrator
		found, err := reader.ACLs(t.Context(), broker.ACLFilter{})
		f.must(errors.Join(err, found.Err))
	})
}

func TestADeletedUserLosesANativeConnectionInMidCall(t *testing.T) {
	simulate(t, func(f *fixture) {
		s := f.newScene()
		f.grant(allow(index.OpRead, topic(s)))
		f.start("reader", objstore.Options{ReadOnly: true})
		c := f.native(user)
		wait := &api.ConsumeRequest{Topic: s.topic, WaitMs: 50_000, Positions: []*api.Position{{Offset: new(int64(1))}}}
		frame, err := wire.EncodeMessage(wire.Call, wire.Protobuf, 1, &api.Call{Request: &api.Call_Consume{Consume: wait}})
		f.must(err)
		_, err = c.conn.Write(frame)
		f.must(err)
		f.admin.succeed(&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user, Mechanism: 1}}})
		f.admin.succeed(s.produce(oneRecord()))
		f.must(c.conn.SetReadDeadline(time.Now().Add(10 * time.Second)))
		rest, err := io.ReadAll(c.conn)
		f.must(err)
		f.equal("it got the later record", strings.Contains(string(rest), "secret"), false)
	})
}

func TestAReplayIsBoundByNoRule(t *testing.T) {
	simulate(t, func(f *fixture) {
		s := f.newScene()
		denial := allow(index.OpAll, topic(s))
		denial.Principal, denial.PermissionType = "User:*", kmsg.ACLPermissionTypeDeny
		f.grant(denial)
		f.limit("consumer_byte_rate", 1)
		f.start("replay", objstore.Options{ReadOnly: true}, func(cfg *node.Config) { cfg.OneClient, cfg.Auth = true, broker.Auth{} })
		c := f.kafka(nobody)
		for range 3 {
			resp := c.succeed(s.fetch(0)).(*kmsg.FetchResponse)
			f.equal("records, and the pause", []any{len(resp.Topics[0].Partitions[0].RecordBatches) > 0, resp.ThrottleMillis}, []any{true, 0})
		}
	})
}

func TestATopicThatWasJustMadeIsWhole(t *testing.T) {
	simulate(t, func(f *fixture) {
		c, err := f.start("second", objstore.Options{}).Connect(f.Context())
		f.must(err)
		defer c.Close()
		c.Introduce(broker.Origin{})
		f.must(c.LogIn(f.Context(), admin, password))
		specs := []broker.TopicSpec{{Name: "made", Partitions: 1, Settings: map[string]string{"max.message.bytes": "5000"}}}
		planned, planErr := c.CreateTopics(f.Context(), specs, true)
		made, madeErr := c.CreateTopics(f.Context(), specs, false)
		used, usedErr := c.Topics(f.Context(), []broker.TopicRef{{Name: "used"}}, true)
		f.must(errors.Join(planErr, madeErr, usedErr))
		f.equal("the plan's policy", planned[0].Topic.Policy.MaxBatchBytes, 5000)
		f.equal("one made on request", *made[0].Topic, *c.LocalTopic("made").Topic)
		f.equal("one made by use", *used[0].Topic, *c.LocalTopic("used").Topic)
	})
}
