package kafka

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/node"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/faulty"
	"varve/test/memnet"
)

const retention = time.Minute

// cluster is three frontends on one bucket. The first is the sequencer.
type cluster struct {
	t         *testing.T
	network   *memnet.Network
	frontends []*frontend
}

type frontend struct {
	*cluster
	host    string
	link    *faulty.Driver
	metrics *prometheus.Registry
	down    atomic.Bool
	crash   func()
}

func inCluster(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c, bucket := &cluster{t: t, network: memnet.New()}, memory.New()
		for i := range 3 {
			f := &frontend{cluster: c, host: fmt.Sprint("frontend-", i), link: faulty.Wrap(bucket, 1, faulty.Faults{MaxDelay: 20 * time.Millisecond})}
			c.frontends = append(c.frontends, f)
			f.start()
		}
		test(t, c)
	})
}

func (f *frontend) start() {
	f.metrics = prometheus.NewRegistry()
	n, err := node.Open(f.t.Context(), node.Config{
		Bucket: objstore.New(f.link, objstore.Options{}), DataDir: f.t.TempDir(), OffsetsRetention: retention, Metrics: f.metrics,
		PeerListener: f.network.Listen(f.host), DialPeer: f.network.Dialer(f.host),
	})
	must(f.t, err)
	server, l := NewServer(n.Broker, Config{}), f.network.Listen(f.host+"-kafka")
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l, []Address{{"varve", 9092}}) })
	f.crash = sync.OnceFunc(func() {
		f.down.Store(true)
		f.link.Crash()
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_, _ = server.Shutdown(ended), n.Close(ended) // neither is given time to succeed
		serving.Wait()
	})
	f.t.Cleanup(f.crash)
	f.connect().create("made-by-"+f.host, 1)
}

// dial goes to another frontend if this one is down, as a balancer would.
func (f *frontend) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if f.down.Load() {
		f = f.frontends[len(f.frontends)-1]
	}
	return f.network.Dialer("client")(ctx, f.host+"-kafka")
}

func (f *frontend) connect() *client {
	conn, err := f.dial(f.t.Context(), "", "")
	must(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return &client{Conn: conn, t: f.t}
}

// reader is a franz-go consumer of the topic t in the group g.
type reader struct {
	close                   func()
	held, changes, consumed atomic.Int64
}

func (f *frontend) read(options ...kgo.Opt) *reader {
	r := new(reader)
	count := func(sign int64) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			r.held.Add(sign * int64(len(partitions["t"])))
			r.changes.Add(1)
		}
	}
	cl, err := kgo.NewClient(append(options,
		kgo.SeedBrokers("varve:9092"), kgo.Dialer(f.dial), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.FetchMaxWait(time.Second),
		kgo.OnPartitionsAssigned(count(+1)), kgo.OnPartitionsRevoked(count(-1)), kgo.OnPartitionsLost(count(-1)))...)
	must(f.t, err)
	var polling sync.WaitGroup
	polling.Go(func() {
		for fetches := (kgo.Fetches{}); !fetches.IsClientClosed(); fetches = cl.PollFetches(context.Background()) {
			r.consumed.Add(int64(fetches.NumRecords()))
		}
	})
	r.close = sync.OnceFunc(func() { cl.Close(); polling.Wait() })
	f.t.Cleanup(r.close)
	return r
}

func TestGroupsSpanFrontendsAndOutlastTheSequencer(t *testing.T) {
	eager, cooperative, modern := kgo.Balancers(kgo.RangeBalancer()), kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.ServerSideBalancer()
	for name, members := range map[string][3]kgo.Opt{
		"classic eager":       {eager, eager, eager},
		"classic cooperative": {cooperative, cooperative, cooperative},
		"consumer":            {modern, modern, modern},
		"consumer and guests": {cooperative, modern, cooperative},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *cluster) {
				admin := c.frontends[2].connect // each time, since a busy frontend sheds connections
				in := admin().create("t", 6)
				var readers []*reader
				// check sends a record to each partition, and gives the number of assignments and revocations.
				check := func(consumed int64) (changes int64) {
					one := oneRecord()
					admin().do(produceRequest(9, in, one, one, one, one, one, one))
					time.Sleep(time.Minute)
					for _, r := range readers {
						equal(t, "partitions held", r.held.Load(), int64(6/len(readers)))
						equal(t, "records consumed", r.consumed.Swap(0), int64(6/len(readers)))
						changes += r.changes.Load()
					}
					equal(t, "committed offset", admin().committed(9, "g", in).Offset, consumed)
					return changes
				}
				for i, f := range c.frontends {
					readers = append(readers, f.read(members[i]))
					time.Sleep(15 * time.Second)
				}
				before, kind := check(1), strings.Fields(name)[0]
				equal(t, "groups of the type "+kind, admin().listGroups(&kmsg.ListGroupsRequest{Version: 5, TypesFilter: []string{kind}}), "g;")

				c.frontends[0].crash()
				equal(t, "changes after a failover", check(2), before)

				readers[1].close()
				readers = []*reader{readers[0], readers[2]}
				time.Sleep(15 * time.Second)
				check(3)
			})
		})
	}
}

func TestPipelinedCommitsShareEntries(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		const commits = 200
		cl, sequencer := c.frontends[1].connect(), c.frontends[0].link
		in := cl.create("t", 1)
		before := sequencer.Calls(faulty.Create)
		for offset := range int64(commits) {
			cl.send(commitRequest(9, outsider("g"), in, fmt.Sprint("note ", offset), offset))
		}
		for range commits {
			hasCode(t, commitResults(cl.receive(&kmsg.OffsetCommitRequest{Version: 9}))[0].ErrorCode, nil)
		}
		if entries := sequencer.Calls(faulty.Create) - before; entries < 1 || entries > commits/10 {
			t.Errorf("%d commits took %d entries", commits, entries)
		}
		last := c.frontends[2].connect().committed(9, "g", in)
		equal(t, "last commit", fmt.Sprintf("%d, %s", last.Offset, *last.Metadata), "199, note 199")
	})
}

func TestADelayedCommitCannotUndoALaterOne(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		slow := c.frontends[1]
		first, second := slow.connect(), c.frontends[2].connect()
		in := first.create("t", 1)
		for name, hold := range map[string]struct {
			later   *client
			offsets []int64
		}{
			"on its way to the sequencer": {second, []int64{1}},
			// A partition that does not exist makes it wait for a barrier.
			"inside the frontend that takes the later one too": {slow.connect(), []int64{1, 1}},
		} {
			delayed, later := commitRequest(9, outsider(name), in, "", hold.offsets...), commitRequest(9, outsider(name), in, "", 2)
			c.network.Cut(slow.host, c.frontends[0].host)
			first.send(delayed)
			synctest.Wait()
			hold.later.send(later)
			time.Sleep(300 * time.Millisecond)
			c.network.Heal()
			hasCode(t, commitResults(hold.later.receive(later))[0].ErrorCode, nil)
			hasCode(t, commitResults(first.receive(delayed))[0].ErrorCode, kerr.CoordinatorLoadInProgress)
			equal(t, "offset after a commit was held up "+name, second.committed(9, name, in).Offset, 2)
			// A client that means to go back can.
			hasCode(t, first.commit(outsider(name), in, 0), nil)
		}
	})
}

func TestOffsetsExpireOnceNobodyReadsThem(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		cl := c.frontends[1].connect()
		read, unread := cl.create("read", 1), cl.create("unread", 1)
		member := cl.settleAlone("g", read)
		hasCode(t, cl.commit(member, read, 1), nil)
		hasCode(t, cl.commit(member, unread, 1), nil)
		hasCode(t, cl.commit(outsider("idle"), read, 1), nil)
		offsets := func() [3]int64 {
			return [3]int64{cl.committed(9, "g", read).Offset, cl.committed(9, "g", unread).Offset, cl.committed(9, "idle", read).Offset}
		}
		stay := func(d time.Duration) {
			for range d / (5 * time.Second) {
				time.Sleep(5 * time.Second)
				hasCode(t, cl.heartbeat(4, member), nil)
			}
		}
		stay(retention * 3 / 4)
		equal(t, "offsets within the period", offsets(), [3]int64{1, 1, 1})
		stay(retention)
		equal(t, "offsets after it", offsets(), [3]int64{1, -1, -1})
		equal(t, "groups", cl.listGroups(&kmsg.ListGroupsRequest{}), "g;")

		cl.leave(5, member)
		time.Sleep(retention * 3 / 4)
		equal(t, "offsets soon after the member left", offsets(), [3]int64{1, -1, -1})
		time.Sleep(retention)
		equal(t, "offsets long after", offsets(), [3]int64{-1, -1, -1})
		equal(t, "groups", cl.listGroups(&kmsg.ListGroupsRequest{}), "")
	})
}

func TestAMemberThatDiesWithTheSequencerTimesOut(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		cl := c.frontends[1].connect()
		in := cl.create("t", 1)
		c.frontends[0].connect().settleAlone("g", in)
		c.frontends[0].crash()
		hasCode(t, cl.commit(outsider("g"), in, 1), kerr.UnknownMemberID)
		time.Sleep(40 * time.Second)
		hasCode(t, cl.commit(outsider("g"), in, 1), nil)
	})
}

func TestDeletingATopicDropsItsOffsets(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		doomed, kept := c.create("doomed", 1), c.create("kept", 1)
		hasCode(t, c.commit(outsider("g"), doomed, 1), nil)
		hasCode(t, c.commit(outsider("g"), kept, 2), nil)
		c.do(&kmsg.DeleteTopicsRequest{TopicNames: []string{doomed.name}})
		hasCode(t, c.commit(outsider("g"), doomed, 1), kerr.UnknownTopicOrPartition)
		equal(t, "offset in the topic made again", c.committed(9, "g", c.create(doomed.name, 1)).Offset, -1)
		equal(t, "first of all offsets", c.committed(9, "g", topic{}).Offset, 2)
	})
}

func TestGroupRequestsAreBounded(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in, long := c.create("t", 1), strings.Repeat("x", 4096)
		hasCode(t, commitResults(c.do(commitRequest(9, outsider("g"), in, long, 1)))[0].ErrorCode, nil)
		hasCode(t, commitResults(c.do(commitRequest(9, outsider("g"), in, long+"x", 1)))[0].ErrorCode, kerr.OffsetMetadataTooLarge)
		hasCode(t, c.commit(outsider(long), in, 1), kerr.InvalidGroupID)
		hasCode(t, c.commit(seat{"g", long, 1}, in, 1), kerr.UnknownMemberID)
		hasCode(t, c.do(joinRequest(9, long, "", in)).(*kmsg.JoinGroupResponse).ErrorCode, kerr.InvalidGroupID)
		equal(t, "groups described", len(c.do(&kmsg.DescribeGroupsRequest{Groups: []string{"g", long, "g"}}).(*kmsg.DescribeGroupsResponse).Groups), 2)

		c.send(&kmsg.OffsetFetchRequest{Version: 7, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: in.name, Partitions: make([]int32, 40_000)}}})
		c.expectClosed()
	})
}
