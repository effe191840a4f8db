package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/sleep"
)

const pipelineName = "pipeline" // its transactional id, and its group

// pipeline reads a partition and, in transactions, writes each record's offset to
// every partition of its output. Each of those must then count 0, 1, 2, ….
type pipeline struct {
	*workload
	input     *partition
	output    *topic // which the history does not follow
	committed atomic.Int64
	unrivaled atomic.Bool
}

// processor is one of the producers that take the transactional id from each other.
// It keeps its place from one connection to the next.
type processor struct {
	*pipeline
	dice    dice
	kip890  bool
	isRival bool

	producer       index.ProducerRef
	next           int64 // of the input; negative until it is looked up
	sequence       int32
	isHeld, fenced bool
	steps          []step // that are left of its transaction
}

// step is a request that may be sent any number of times, by anyone.
type step struct {
	name string
	send func(context.Context, *broker.Client) (broker.Grant, error)
	done func(broker.Grant) // may be nil
}

func (w *workload) startPipeline() *pipeline {
	l := &pipeline{workload: w, input: w.allTopics()[0].partitions[0]}
	w.must(w.frontends[0], "create the output", func(ctx context.Context, client *broker.Client) (err error) {
		l.output, err = createTopic(ctx, client, broker.TopicSpec{Name: "output", Partitions: 2})
		return err
	})
	for _, isRival := range []bool{false, true} {
		p := &processor{pipeline: l, dice: w.dice.fork(), kip890: w.dice.oneIn(2), isRival: isRival, producer: index.NoProducer}
		w.act(w.anyFrontend, p.run)
	}
	w.act(w.anyFrontend, l.newAuditor().run)
	return l
}

func (p *processor) run(ctx context.Context, client *broker.Client) (err error) {
	for err == nil && !p.dice.oneIn(20) {
		switch {
		case len(p.steps) > 0:
			err = p.take(ctx, client, p.steps[0])
		case !p.isHeld || p.fenced:
			if sleep.For(ctx, p.dice.between(0, 5*time.Second)); p.isRival && p.unrivaled.Load() {
				return nil
			}
			p.planInit()
		case p.next < 0:
			sleep.For(ctx, 100*time.Millisecond)
			p.next, err = p.resumeAt(ctx, client)
		default:
			sleep.For(ctx, p.dice.between(0, 300*time.Millisecond))
			err = p.planTransaction(ctx, client)
		}
		err = cmp.Or(err, ctx.Err())
	}
	return err
}

func (p *processor) take(ctx context.Context, client *broker.Client, s step) error {
	if p.dice.oneIn(4) {
		p.holdUp(s)
	}
	if p.dice.oneIn(50) {
		sleep.For(ctx, p.dice.between(0, 10*time.Second))
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	grant, err := s.send(ctx, client)
	switch refusal := grant.Err; {
	case err != nil:
		return err
	case refusal == nil:
		if p.steps = p.steps[1:]; s.done != nil {
			s.done(grant)
		}
	case errors.Is(refusal, index.ErrConcurrent), errors.Is(refusal, index.ErrOvertaken):
		sleep.For(ctx, 50*time.Millisecond)
	case errors.Is(refusal, index.ErrFenced), errors.Is(refusal, index.ErrStaleProducerEpoch),
		errors.Is(refusal, index.ErrTransactionState) && p.kip890 && s.name == "end":
		// A zombie carries on to the end, as if it had not heard.
		p.paths.add("a zombie's "+s.name+" was refused", 1)
		if p.steps, p.fenced = p.steps[1:], true; s.name == "init" {
			p.producer = index.NoProducer
		}
	default:
		p.t.Errorf("%s of producer %v: %v", s.name, p.producer, refusal)
		p.steps, p.fenced = nil, true
	}
	return nil
}

// holdUp has a copy of a request reach some frontend now, and take effect later.
func (p *processor) holdUp(s step) {
	f, delay, arrived := p.anyFrontend(p.dice), p.dice.between(0, 2*time.Second), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	p.actors.Go(func() {
		defer arrive()
		_ = f.visit(p.ctx, func(ctx context.Context, client *broker.Client) error { // nobody listens
			client.NoteArrival()
			arrive()
			sleep.For(ctx, delay)
			grant, err := s.send(ctx, client)
			if errors.Is(grant.Err, index.ErrConcurrent) {
				p.paths.add("a delayed "+s.name+" was refused", 1)
			}
			return err
		})
	})
	<-arrived
}

func (p *processor) planInit() {
	who, timeout := broker.Transactor{ID: pipelineName, Producer: p.producer}, pick(p.dice, 4*time.Second, 20*time.Second)
	p.steps = []step{{"init", func(ctx context.Context, client *broker.Client) (broker.Grant, error) {
		return client.InitTransactions(ctx, who, timeout)
	}, func(g broker.Grant) {
		if who.Producer != index.NoProducer {
			p.paths.add("a producer went on after a timeout", 1)
		}
		p.producer, p.next, p.sequence, p.isHeld, p.fenced = g.Producer, -1, 0, true, false
	}}}
}

// resumeAt gives -1 while the offset waits for a transaction.
func (l *pipeline) resumeAt(ctx context.Context, client *broker.Client) (int64, error) {
	least := l.committed.Load()
	answers, err := client.FetchOffsets(ctx, []broker.OffsetsQuery{{
		Committer: broker.Committer{Group: pipelineName, Epoch: -1}, Partitions: []broker.PartitionRef{l.input.ref}, Stable: true,
	}})
	if err != nil || answers[0].Offsets[0].Err != nil {
		return -1, err
	}
	offset := max(0, answers[0].Offsets[0].Offset)
	if offset < least {
		l.t.Errorf("the pipeline is to resume at %d, but has committed %d", offset, least)
	}
	l.advance(offset)
	return offset, nil
}

func (l *pipeline) advance(to int64) {
	for old := l.committed.Load(); old < to && !l.committed.CompareAndSwap(old, to); {
		old = l.committed.Load()
	}
}

func (p *processor) planTransaction(ctx context.Context, client *broker.Client) error {
	inputs, next, _, err := p.fetchCommitted(ctx, client, p.input, p.next, pick(p.dice, 1, 1<<20))
	if len(inputs) == 0 {
		return err
	}
	commit, size := !p.dice.oneIn(4), pick(p.dice, 0, 0, 1000)
	var records []batch.Record
	for _, r := range inputs {
		records = append(records, batch.Record{Timestamp: time.Now().UnixMilli(), Key: fmt.Append(nil, r.Offset, commit), Value: make([]byte, size)})
	}
	who := broker.Transactor{ID: pipelineName, Producer: p.producer}
	if !p.kip890 {
		p.steps = []step{p.enlistStep(who)}
	}
	p.steps = append(p.steps, p.writeStep(who, p.output.partitions[0], records), p.stageStep(who, next), p.writeStep(who, p.output.partitions[1], records),
		step{"end", func(ctx context.Context, client *broker.Client) (broker.Grant, error) {
			return client.EndTransaction(ctx, who, commit, p.kip890)
		}, func(g broker.Grant) {
			if p.sequence += int32(len(records)); p.kip890 {
				p.producer, p.sequence = g.Producer, 0
			}
			if commit {
				p.next = next
				p.advance(next)
				p.paths.add(fmt.Sprint("a transaction committed; KIP-890 ", p.kip890), 1)
			}
		}})
	return nil
}

func (p *processor) enlistStep(who broker.Transactor) step {
	return step{name: "enlistment", send: func(ctx context.Context, client *broker.Client) (broker.Grant, error) {
		enlisted, err := client.EnlistPartitions(ctx, who, []broker.PartitionRef{p.output.partitions[0].ref, p.output.partitions[1].ref})
		if err == nil && enlisted.Err == nil {
			enlisted, err = client.EnlistGroup(ctx, who, pipelineName)
		}
		return broker.Grant{Err: enlisted.Err}, err
	}}
}

func (p *processor) writeStep(who broker.Transactor, to *partition, records []batch.Record) step {
	options := batch.BuildOptions{Idempotent: true, Transactional: true, ProducerID: who.Producer.ID, ProducerEpoch: who.Producer.Epoch, BaseSequence: p.sequence}
	return step{name: "batch", send: func(ctx context.Context, client *broker.Client) (broker.Grant, error) {
		select {
		case a := <-p.await(client.Produce(ctx, []broker.Records{{Partition: to.ref, Batch: batch.Build(records, options), Enlists: p.kip890}})):
			return broker.Grant{Err: a.appended[0].Err}, a.err
		case <-ctx.Done():
			return broker.Grant{}, ctx.Err()
		}
	}}
}

func (p *processor) stageStep(who broker.Transactor, next int64) step {
	return step{name: "offset", send: func(ctx context.Context, client *broker.Client) (broker.Grant, error) {
		offsets := []broker.GroupOffset{{Partition: p.input.ref, Offset: next}}
		results, err := client.StageOffsets(ctx, who, p.kip890, broker.Committer{Group: pipelineName, Epoch: -1}, offsets).Wait(ctx)
		return broker.Grant{Err: errors.Join(results...)}, err
	}}
}

// fetchCommitted has franz-go pick the committed records from an answer.
func (l *pipeline) fetchCommitted(ctx context.Context, client *broker.Client, p *partition, from int64, maxBytes int) (records []*kgo.Record, next, stable int64, err error) {
	fetched, err := client.Fetch(ctx, broker.FetchRequest{
		Partitions: []broker.FetchPartition{{Partition: p.ref, Offset: from, MaxBytes: maxBytes}},
		MinBytes:   1, MaxBytes: maxBytes, MaxWait: time.Second, Committed: true,
	})
	defer broker.Release(fetched)
	if err != nil || !l.accepts(p.topic, "fetch committed records", fetched[0].Err) {
		return nil, from, -1, cmp.Or(err, errNotRunning)
	}
	answer := kmsg.FetchResponseTopicPartition{RecordBatches: slices.Clone(fetched[0].Batches)}
	for _, a := range fetched[0].Aborts {
		answer.AbortedTransactions = append(answer.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.ProducerID, FirstOffset: int64(a.First)})
		l.paths.add("a reader was told of an abort", 1)
	}
	taken, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted()}, &answer, kgo.DefaultDecompressor(), nil)
	l.accepts(p.topic, "decode committed records", taken.Err)
	return taken.Records, next, fetched[0].Stable, nil
}

// auditor reads the output, and counts along.
type auditor struct {
	*pipeline
	dice        dice
	next, count map[*partition]int64
}

func (l *pipeline) newAuditor() *auditor {
	return &auditor{l, l.dice.fork(), map[*partition]int64{}, map[*partition]int64{}}
}

func (a *auditor) run(ctx context.Context, client *broker.Client) (err error) {
	for err == nil && sleep.For(ctx, a.dice.between(0, time.Second)) && !a.dice.oneIn(10) {
		err = a.readOn(ctx, client, pick(a.dice, a.output.partitions...))
	}
	return err
}

func (a *auditor) readOn(ctx context.Context, client *broker.Client, p *partition) error {
	for {
		records, next, stable, err := a.fetchCommitted(ctx, client, p, a.next[p], pick(a.dice, 1, 3000, 1<<20))
		for _, r := range records {
			if want := fmt.Sprint(a.count[p], true); string(r.Key) != want {
				a.t.Errorf("%v offset %d has the output %q, want %q", p.name, r.Offset, r.Key, want)
			}
			a.count[p]++
		}
		if a.next[p] = next; err != nil || next >= stable || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
}

// awaitProgress demands that all that has been produced so far be processed.
func (l *pipeline) awaitProgress() {
	l.unrivaled.Store(true)
	if _, end := l.input.reached(); !within(patience, func() bool { return l.committed.Load() >= end }) {
		l.t.Errorf("the pipeline has committed only %d of %d", l.committed.Load(), end)
	}
}

// inspect aborts what was left open, and finds one output for each input that was committed.
func (l *pipeline) inspect(ctx context.Context, client *broker.Client) error {
	grant, err := client.InitTransactions(ctx, broker.Transactor{ID: pipelineName, Producer: index.NoProducer}, time.Minute)
	if err = cmp.Or(err, grant.Err); err != nil {
		return err
	}
	a := l.newAuditor()
	committed, err := l.resumeAt(ctx, client)
	for _, p := range l.output.partitions {
		if err = cmp.Or(err, a.readOn(ctx, client, p)); err == nil && a.count[p] != committed {
			l.t.Errorf("%d inputs were committed, but the outputs are %v", committed, slices.Collect(maps.Values(a.count)))
		}
	}
	return err
}
