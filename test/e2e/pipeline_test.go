//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"varve/protocol/sleep"
	"varve/test/rig"
)

const (
	inputTopic         = "input"
	pipelinePartitions = 4
	// abortEvery is how often a worker aborts a transaction that it has written in full.
	abortEvery = 4
)

// Each input has one output in each of these, so that a torn transaction shows.
var outputTopics = []string{"left", "right"}

// protocols gives the option that makes franz-go speak each protocol for transactions.
var protocols = map[string]kgo.Opt{
	"kip-890": kgo.MaxVersions(kversion.Stable()),
	"older":   kgo.MaxVersions(kversion.V3_7_0()),
}

// pipeline is transactional read-process-write through the balancer. An input
// is a number, and its outputs say "input attempt", where an attempt is one transaction.
type pipeline struct {
	*busyCluster
	fed      atomic.Int64 // inputs are numbered from 1
	attempts atomic.Int64

	mu       sync.Mutex      // guards all below
	drained  bool            // no more inputs are to come
	outcomes map[string]bool // by attempt, whether it committed, if its worker learnt that
	tailed   map[place][]output
}

type place struct {
	topic     string
	partition int32
}

type output struct {
	offset         int64
	input, attempt string
}

func outputOf(r *kgo.Record) (place, output) {
	input, attempt, _ := strings.Cut(string(r.Value), " ")
	return place{r.Topic, r.Partition}, output{r.Offset, input, attempt}
}

func (c *busyCluster) startPipeline() *pipeline {
	c.Helper()
	p := &pipeline{busyCluster: c, outcomes: make(map[string]bool), tailed: make(map[place][]output)}
	for _, topic := range append([]string{inputTopic}, outputTopics...) {
		c.must(c.CreateTopic(c.ctx, topic, pipelinePartitions))
	}
	c.run(c.Cluster, p.feed, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	c.run(c.Cluster, p.follow, kgo.ConsumeTopics(outputTopics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for name, protocol := range protocols {
		c.run(c.Cluster, func(ctx context.Context, _ *kgo.Client) { p.work(ctx, name, protocol) })
	}
	p.awaitOutputs()
	return p
}

func (p *pipeline) feed(ctx context.Context, client *kgo.Client) {
	defer sleep.For(ctx, 50*time.Millisecond)
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.drained { // an input that fails is missing from the outputs
		client.TryProduce(ctx, &kgo.Record{Topic: inputTopic, Value: fmt.Append(nil, p.fed.Add(1))}, nil)
	}
}

func (p *pipeline) follow(ctx context.Context, client *kgo.Client) {
	fetches := client.PollFetches(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	for r := range fetches.RecordsAll() {
		at, o := outputOf(r)
		p.tailed[at] = append(p.tailed[at], o)
	}
}

func (p *pipeline) join(id string, protocol kgo.Opt) (*kgo.GroupTransactSession, error) {
	return kgo.NewGroupTransactSession(protocol, kgo.SeedBrokers(p.KafkaAddr), kgo.TransactionalID(id),
		kgo.ConsumerGroup("pipeline"), kgo.ConsumeTopics(inputTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.SessionTimeout(10*time.Second), kgo.HeartbeatInterval(time.Second), kgo.FetchMaxWait(time.Second))
}

// work is the life of one process, which gives up at its first error. The next takes over its id.
func (p *pipeline) work(ctx context.Context, id string, protocol kgo.Opt) {
	defer sleep.For(ctx, commitPause)
	session, err := p.join(id, protocol)
	if err != nil {
		p.Error(err)
		return
	}
	defer session.Close()
	_, _, err = session.Client().ProducerID(ctx) // which aborts what the last one left open
	for round := 1; err == nil; round++ {
		var attempt string
		if attempt, err = p.process(ctx, session); err == nil {
			err = p.end(ctx, session, attempt, round%abortEvery != 0)
		}
		sleep.For(ctx, commitPause)
	}
	if ctx.Err() == nil {
		p.Logf("worker %s starts again after: %v", id, err)
	}
}

// process begins a transaction, and writes the outputs of at least one input.
func (p *pipeline) process(ctx context.Context, session *kgo.GroupTransactSession) (attempt string, err error) {
	var inputs []*kgo.Record
	for len(inputs) == 0 && ctx.Err() == nil {
		inputs = session.PollFetches(ctx).Records()
	}
	if err := errors.Join(ctx.Err(), session.Begin()); err != nil {
		return "", err
	}
	attempt = strconv.FormatInt(p.attempts.Add(1), 10)
	var outputs []*kgo.Record
	for _, topic := range outputTopics {
		for _, input := range inputs {
			outputs = append(outputs, &kgo.Record{Topic: topic, Value: fmt.Appendf(nil, "%s %s", input.Value, attempt)})
		}
	}
	return attempt, session.ProduceSync(ctx, outputs...).FirstErr()
}

func (p *pipeline) end(ctx context.Context, session *kgo.GroupTransactSession, attempt string, commit bool) error {
	committed, err := session.End(ctx, kgo.TransactionEndTry(commit))
	if err == nil || !commit {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.outcomes[attempt] = committed
	}
	return err
}

// awaitOutputs waits until there are outputs for as many inputs as there are now.
func (p *pipeline) awaitOutputs() {
	p.Helper()
	goal := max(1, int(p.fed.Load())) * len(outputTopics)
	p.await("the pipeline's outputs", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		read := 0
		for _, outputs := range p.tailed {
			read += len(outputs)
		}
		return read >= goal
	})
}

// verify reads the outputs through e, once the workload has stopped, and judges
// them and what the tailing consumer read.
func (p *pipeline) verify(e *rig.Endpoint) {
	p.Helper()
	stored := make(map[place][]output)
	attemptOf := make(map[string]string) // by input
	for _, topic := range outputTopics {
		records, err := e.ReadToEnd(p.ctx, topic, kgo.ReadCommitted())
		p.must(err)
		seen := make(map[string]bool)
		for _, r := range records {
			at, o := outputOf(r)
			stored[at] = append(stored[at], o)
			if seen[o.input] {
				p.Errorf("input %s has two outputs in %s", o.input, topic)
			}
			if other, known := attemptOf[o.input]; known && other != o.attempt {
				p.Errorf("input %s has outputs of attempts %s and %s", o.input, other, o.attempt)
			}
			seen[o.input], attemptOf[o.input] = true, o.attempt
		}
		if int64(len(seen)) != p.fed.Load() {
			p.Errorf("%s has outputs for %d of %d inputs", topic, len(seen), p.fed.Load())
		}
	}
	for at, outputs := range stored {
		if !slices.Equal(outputs, p.tailed[at]) {
			p.Errorf("%v holds %v, but its consumer read %v", at, outputs, p.tailed[at])
		}
	}
	p.verifyOutcomes(attemptOf)
}

func (p *pipeline) verifyOutcomes(attemptOf map[string]string) {
	read := make(map[string]bool)
	for _, attempt := range attemptOf {
		read[attempt] = true
	}
	for attempt, committed := range p.outcomes {
		if read[attempt] != committed {
			p.Errorf("attempt %s: committed is %t, but read is %t", attempt, committed, read[attempt])
		}
	}
	p.Logf("%d inputs in %d transactions, of %d attempted", p.fed.Load(), len(read), p.attempts.Load())
}

// drain ends the input and waits for its last outputs.
func (p *pipeline) drain() {
	p.Helper()
	p.mu.Lock()
	p.drained = true
	p.mu.Unlock()
	p.awaitOutputs()
}
