package node_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/frontend/coordinator"
	"varve/index"
	"varve/test/faulty"
)

// prepareReader gives a read-only frontend, which must never send a write.
func (c *cluster) prepareReader(dir string) *frontend {
	f := c.prepare(dir)
	f.readOnly = true
	c.t.Cleanup(func() { equal(c.t, "writes", f.link.Calls(faulty.Put, faulty.Create, faulty.Delete), 0) })
	return f
}

func (c *cluster) startReader(dir string) *frontend {
	c.t.Helper()
	f := c.prepareReader(dir)
	must(c.t, f.open())
	return f
}

// reconnect does what a client does if its frontend has hung up.
func (f *frontend) reconnect() {
	f.t.Helper()
	f.await("readiness", time.Minute, func() bool { return f.Ready() == nil })
	select {
	case <-f.Done():
		f.Close()
		f.Client = f.connect()
	default:
	}
}

// follow reads up to all that was acknowledged before the call.
func (f *frontend) follow(request broker.FetchRequest) {
	f.t.Helper()
	f.reconnect()
	for i, wanted := range request.Partitions {
		end := int64(len(f.acknowledged[wanted.Partition]))
		equal(f.t, "end", f.offset(broker.Latest, wanted.Partition), end)
		f.await("the records", time.Minute, func() bool {
			f.advance(request, f.fetch(request))
			return request.Partitions[i].Offset == end
		})
	}
}

func TestAReaderSeesJustWhatWasCommittedThroughFaults(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			inCluster(t, func(_ *testing.T, c *cluster) { readThroughFaults(c, seed) })
		})
	}
}

func readThroughFaults(c *cluster, seed uint64) {
	c.config.CheckpointEntries = 8
	rng, writer, dir := rand.New(rand.NewPCG(seed, 7)), c.start(), c.t.TempDir()
	partitions := writer.createTopic("t", 3)
	startReader := func() *frontend {
		f := c.prepareReader(dir)
		f.link = faulty.Wrap(f.door, rng.Uint64(), faulty.Faults{MaxDelay: 50 * time.Millisecond, Fail: 0.05, LoseReply: 0.05})
		must(c.t, f.open())
		return f
	}
	reader, request := startReader(), from(0, 32<<10, partitions...)
	for range 25 {
		for range rng.IntN(12) {
			writer.write(1+rng.IntN(3), []int{small, large}[rng.IntN(2)], partitions[rng.IntN(3):]...)
			time.Sleep(time.Duration(rng.IntN(800)) * time.Millisecond)
		}
		switch rng.IntN(8) {
		case 0:
			reader.link.SetDown(true)
		case 1:
			reader.stop()
			writer.write(10, small, partitions...)
			time.Sleep(time.Duration(rng.IntN(40)) * time.Second)
			reader = startReader()
		case 2:
			writer = writer.replace()
		case 3:
			time.Sleep(3 * grace)
		default:
			reader.link.SetDown(false)
			reader.follow(request)
		}
	}
	reader.link.Heal()
	reader.follow(request)
	reader.follow(from(0, 32<<10, partitions...))
	if len(c.keys("floor/")) == 0 || len(c.keys("archives/")) == 0 {
		c.t.Fatal("the cluster did not both merge and collect")
	}
}

func TestAReaderThatCollectionPassedTakesNoFreedKeyForTheEnd(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.CheckpointEntries = 4
		writer := c.start()
		p := writer.createTopic("t", 1)[0]
		writer.write(3, large, p)
		reader := c.startReader(t.TempDir())
		request := from(0, 1<<20, p)
		reader.follow(request)

		next := fmt.Sprintf("journal/%020d", reader.metric("varve_journal_position")+1)
		reader.link.Pause()
		writer.write(1, small, p)
		c.object(next)
		c.await("collection", 5*time.Minute, func() bool {
			writer.write(1, small, p)
			return !strings.Contains(strings.Join(c.keys("journal/"), " "), next)
		})
		time.Sleep(10 * time.Second)
		if reader.Ready() == nil {
			t.Fatal("the reader is ready without its store")
		}
		reader.link.Resume()
		reader.follow(request)
		reader.readAll(1<<20, p)
	})
}

func TestAReaderLooksAgainForASegmentThatWasDeletedUnderIt(t *testing.T) {
	lookAgain(t, false)
	lookAgain(t, true)
}

func lookAgain(t *testing.T, oneClient bool) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.MergeInterval, c.config.DeleteGrace = 200*time.Millisecond, 100*time.Millisecond
		writer := c.start()
		p := writer.createTopic("t", 2)
		writer.write(4, large, p...)
		c.config.OneClient = oneClient
		reader := c.startReader(t.TempDir())
		missed := make(chan string, 100)
		reader.link.SetHook(func(call faulty.Call) {
			switch {
			case !strings.HasPrefix(call.Key, "segments/"):
			case !call.After:
				time.Sleep(2 * time.Second)
			case call.Err != nil:
				missed <- call.Key
			}
		})
		reader.readAll(1<<20, p...)
		within(t, "segments missed", len(missed), 1, 100)
		equal(t, "damage reported", reader.logged("damaged"), false)
	})
}

func TestAReaderForOneClientAsksTheStoreOnlyForItsRecords(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		writer := c.start()
		p := writer.createTopic("t", 4)
		writer.write(5, large, p...)
		c.config.OneClient = true
		reader := c.startReader(t.TempDir())
		listings := reader.link.Calls(faulty.List)
		reader.readAll(1<<20, p[3])
		equal(t, "listings", reader.link.Calls(faulty.List), listings)
		within(t, "bytes of fresh segments", reader.door.takeReads().bytes, 5*large, 6*large)
		reader.readAll(1<<20, p...)
		within(t, "bytes for the other partitions", reader.door.takeReads().bytes, 15*large, 22*large)
		equal(t, "cached files", len(reader.cachedFiles()), 0)
	})
}

func TestAReaderPollsOnlyForConsumers(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		writer := c.start()
		p := writer.createTopic("t", 1)[0]
		reader := c.startReader(t.TempDir())
		inAMinute := func() (gets, lists int) {
			gets, lists = reader.link.Calls(faulty.Get), reader.link.Calls(faulty.List)
			time.Sleep(time.Minute)
			return reader.link.Calls(faulty.Get) - gets, reader.link.Calls(faulty.List) - lists
		}
		gets, lists := inAMinute()
		within(t, "reads with no consumer", gets, 1, 80)
		within(t, "listings with no consumer", lists, 1, 20)

		request := from(0, 1<<20, p)
		reader.fetch(request)
		gets, lists = inAMinute()
		within(t, "reads with a consumer", gets, 100, 145)
		within(t, "listings with a consumer", lists, 1, 21)

		request.MaxWait = 1100 * time.Millisecond
		for range 5 {
			writer.write(1, small, p)
			equal(t, "records within the slowest poll", reader.advance(request, reader.fetch(request)), 1)
		}
	})
}

func TestAReaderRefusesEveryChange(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		p, ctx := c.start().createTopic("t", 1)[0], t.Context()
		f := c.startReader(t.TempDir())
		refused := func(what string, refusal, failure error) {
			t.Helper()
			if must(t, failure); !errors.Is(refusal, broker.ErrReadOnly) {
				t.Errorf("%s: got %v", what, refusal)
			}
		}
		appended, err := f.submit(batchFor(p, c.record(small)))()
		refused("produce", appended[0].Err, err)
		for _, dryRun := range []bool{false, true} {
			topics, err := f.CreateTopics(ctx, []broker.TopicSpec{{Name: "new", Partitions: 1}}, dryRun)
			refused("create", topics[0].Err, err)
			topics, err = f.GrowTopics(ctx, []broker.Growth{{Topic: "t", Total: 2}}, dryRun)
			refused("grow", topics[0].Err, err)
			topics, err = f.AlterTopics(ctx, []broker.Alteration{{Topic: "t", Reset: true}}, dryRun)
			refused("alter", topics[0].Err, err)
		}
		topics, err := f.DeleteTopics(ctx, []broker.TopicRef{p.Topic})
		refused("delete", topics[0].Err, err)
		cuts, err := f.DeleteRecords(ctx, []broker.Cut{{Partition: p, Offset: broker.Latest}})
		refused("trim", cuts[0].Err, err)

		who := broker.Transactor{ID: "x", Producer: index.NoProducer}
		grant, err := f.InitTransactions(ctx, who, time.Minute)
		refused("init", grant.Err, err)
		grant, err = f.EndTransaction(ctx, who, true, true)
		refused("end", grant.Err, err)
		enlisted, err := f.EnlistPartitions(ctx, who, []partition{p})
		refused("enlist", enlisted.Err, err)
		enlisted, err = f.EnlistGroup(ctx, who, "g")
		refused("enlist a group", enlisted.Err, err)
		staged, err := f.StageOffsets(ctx, who, true, outsider, []broker.GroupOffset{{Partition: p}}).Wait(ctx)
		refused("stage", staged[0], err)

		topics, err = f.Topics(ctx, []broker.TopicRef{{Name: "new"}}, true)
		must(t, err)
		equal[error](t, "a topic on first use", topics[0].Err, index.ErrUnknownTopic)
	})
}

var outsider = broker.Committer{Group: "g", Epoch: -1}

func (f *frontend) commit(offset int64, p partition) {
	f.t.Helper()
	results, err := f.CommitOffsets(f.t.Context(), outsider, []broker.GroupOffset{{Partition: p, Offset: offset}}).Wait(f.t.Context())
	must(f.t, err)
	must(f.t, results[0])
}

// committed lists the group's offsets.
func (f *frontend) committed() (all string) {
	f.t.Helper()
	answers, err := f.FetchOffsets(f.t.Context(), []broker.OffsetsQuery{{Committer: outsider, All: true}})
	must(f.t, err)
	for _, o := range answers[0].Offsets {
		all += fmt.Sprintf("%s@%d ", o.Partition.Topic.Name, o.Offset)
	}
	return all
}

func TestAReaderKeepsOffsetsToItselfAndInItsDataDirectory(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.OffsetsRetention = time.Hour
		writer := c.start()
		a, b := writer.createTopic("a", 1)[0], writer.createTopic("b", 1)[0]
		writer.commit(5, a)
		reader := c.startReader(writer.dir)
		equal(t, "at first", reader.committed(), "")
		reader.commit(9, a)
		reader.commit(2, a)
		reader.commit(3, b)
		equal(t, "the reader's", reader.committed(), "a@2 b@3 ")
		equal(t, "the cluster's", writer.committed(), "a@5 ")

		reader.stop()
		writer.deleteTopic(b)
		writer.createTopic("b", 1)
		reader = c.startReader(writer.dir)
		equal(t, "after a restart", reader.committed(), "a@2 ")

		reader.stop()
		seals, err := filepath.Glob(filepath.Join(writer.dir, "read-only", "cluster-*", "groups", "index.seal"))
		must(t, errors.Join(err, os.Remove(seals[0])))
		reader = c.startReader(writer.dir)
		equal(t, "after a crash", reader.committed(), "a@2 ")
		equal(t, "on an empty disk", c.startReader(t.TempDir()).committed(), "")
		equal(t, "warnings", reader.logs.FilterMessageSnippet("another cluster").Len(), 0)

		writer.stop()
		time.Sleep(75 * time.Minute)
		groups, err := reader.AskAboutGroups(t.Context(), kmsg.NewPtrListGroupsRequest())
		must(t, err)
		equal(t, "groups after their retention", len(groups.(*kmsg.ListGroupsResponse).Groups), 0)
	})
}

func TestAReadersGroupLearnsOfPartitionsFromACheckpoint(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.config.CheckpointEntries, c.config.MergeInterval, c.config.DeleteGrace = 4, time.Second, time.Second
		writer := c.start()
		p := writer.createTopic("t", 1)[0]
		collect := func() {
			for range 30 {
				writer.write(1, large, p)
				time.Sleep(500 * time.Millisecond)
			}
		}
		collect()
		reader := c.startReader(t.TempDir())
		beat := &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: "g", MemberID: "m", RebalanceTimeoutMillis: 60_000,
			SubscribedTopicNames: []string{"t"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}
		assigned := func(want int) func() bool {
			return func() bool {
				answer, err := reader.AskAsMember(t.Context(), coordinator.Caller{}, beat)
				must(t, err)
				reply := answer.(*kmsg.ConsumerGroupHeartbeatResponse)
				equal(t, "error code", reply.ErrorCode, 0)
				beat.MemberEpoch = reply.MemberEpoch
				return reply.Assignment != nil && len(reply.Assignment.Topics) == 1 && len(reply.Assignment.Topics[0].Partitions) == want
			}
		}
		c.await("one partition", 10*time.Second, assigned(1))

		reader.link.Pause()
		_, err := writer.GrowTopics(t.Context(), []broker.Growth{{Topic: "t", Total: 3}}, false)
		must(t, err)
		collect()
		reader.link.Resume()
		reader.reconnect()
		c.await("three partitions", 10*time.Second, assigned(3))
	})
}

func TestAReaderFoundsNoCluster(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		if err := c.prepareReader(t.TempDir()).open(); err == nil || !strings.Contains(err.Error(), "there is no cluster") {
			t.Errorf("got %v", err)
		}
		equal(t, "objects", len(c.keys("")), 0)
	})
}
