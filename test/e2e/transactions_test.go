//go:build e2e

package e2e

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/test/rig"
)

func TestClusterProcessesEachInputExactlyOnce(t *testing.T) {
	t.Parallel()
	for _, journal := range journals {
		t.Run(journal, func(t *testing.T) {
			t.Parallel()
			c := newWorldFor(t, 4*patience).busyCluster(journal, rig.ClusterConfig{})
			p := c.startPipeline()
			for _, strike := range []func(*rig.Member) func(){c.wipe, c.freeze} {
				victim := c.Sequencer
				heal := strike(victim)
				c.awaitService(c.Others(victim)...)
				heal()
				c.recovers(1)
				p.awaitOutputs()
			}
			for name, protocol := range protocols {
				p.fenceZombie("zombie-"+name, protocol)
				c.delayEndTxn("delayed-"+name, protocol)
			}
			c.kill(c.follower())()
			c.recovers(0)
			p.drain()
			c.verifyAll()
			p.verify(&c.Members[0].Endpoint)
		})
	}
}

// fenceZombie has a worker stall with its outputs written, and wake once another process has its id.
func (p *pipeline) fenceZombie(id string, protocol kgo.Opt) {
	p.Helper()
	zombie, err := p.join(id, protocol)
	p.must(err)
	defer zombie.Close()
	attempt, err := p.process(p.ctx, zombie)
	p.must(err)
	_, _, err = p.client(p.Cluster, protocol, kgo.TransactionalID(id)).ProducerID(p.ctx)
	p.must(err)

	// franz-go would abort by itself after a rebalance, so the commit is sent bare.
	producer, epoch, err := zombie.Client().ProducerID(p.ctx)
	p.must(err)
	commit := &kmsg.EndTxnRequest{TransactionalID: id, ProducerID: producer, ProducerEpoch: epoch, Commit: true}
	answer, err := commit.RequestWith(p.ctx, zombie.Client())
	p.must(err)
	if err := kerr.ErrorForCode(answer.ErrorCode); !errors.Is(err, kerr.ProducerFenced) {
		p.Errorf("the commit of %s got %v, want it fenced", id, err)
	}
	err = zombie.ProduceSync(p.ctx, &kgo.Record{Topic: outputTopics[0], Value: []byte("0 " + attempt)}).FirstErr()
	if !errors.Is(err, kerr.InvalidProducerEpoch) {
		p.Errorf("the write of %s got %v, want it fenced", id, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outcomes[attempt] = false
}

// onEndTxn is a hook that is called once an EndTxn is on its way.
type onEndTxn func()

func (sent onEndTxn) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.EndTxn.Int16() {
		sent()
	}
}

// delayEndTxn holds a commit in a frontend that is cut off, while the producer
// commits through another and begins its next transaction. When the first
// commit arrives, it must not end that one.
func (c *busyCluster) delayEndTxn(id string, protocol kgo.Opt) {
	c.Helper()
	c.must(c.CreateTopic(c.ctx, id, 1))
	producer := c.client(c.Sequencer, protocol, kgo.TransactionalID(id), kgo.DefaultProduceTopic(id), kgo.TransactionTimeout(patience))
	write := func(value string) {
		c.must(producer.BeginTransaction())
		c.must(producer.ProduceSync(c.ctx, kgo.StringRecord(value)).FirstErr())
	}
	write("committed")
	commit := &kmsg.EndTxnRequest{TransactionalID: id, Commit: true}
	var err error
	commit.ProducerID, commit.ProducerEpoch, err = producer.ProducerID(c.ctx)
	c.must(err)

	slow, sent, answered := c.follower(), make(chan struct{}), make(chan error, 1)
	onSent := sync.OnceFunc(func() { close(sent) })
	via := c.client(slow, protocol, kgo.WithHooks(onEndTxn(onSent))).SeedBrokers()[0]
	// With a producer id in hand, and knowing of the transaction, the frontend has only to pass the commit on.
	for _, req := range []kmsg.Request{kmsg.NewPtrInitProducerIDRequest(), kmsg.NewPtrListTransactionsRequest()} {
		_, err = via.RetriableRequest(c.ctx, req)
		c.must(err)
	}
	heal := healAll(c.isolate(slow), c.cutFromStore(slow))
	go func() {
		defer onSent()
		resp, err := via.Request(c.ctx, commit)
		if err == nil {
			err = kerr.ErrorForCode(resp.(*kmsg.EndTxnResponse).ErrorCode)
		}
		answered <- err
	}()
	<-sent
	c.must(producer.EndTransaction(c.ctx, kgo.TryCommit))
	write("aborted")
	heal()
	c.Logf("the commit of %s got: %v", id, <-answered)
	c.recovers(0)

	c.must(producer.EndTransaction(c.ctx, kgo.TryAbort))
	read, err := c.ReadToEnd(c.ctx, id, kgo.ReadCommitted())
	c.must(err)
	if len(read) != 1 || string(read[0].Value) != "committed" {
		c.Errorf("%s holds %d committed records, want only the first", id, len(read))
	}
}
