package sim

import (
	"context"
	"time"

	"varve/frontend/broker"
	"varve/protocol/batch"
	"varve/protocol/sleep"
	"varve/test/history"
)

const (
	// maxInFlight is how many requests an idempotent client may have unanswered.
	maxInFlight = 5
	// requestTimeout is when a producer gives up on a connection.
	requestTimeout = 3 * time.Second
)

// producer sends rounds of pipelined requests. An idempotent one sends again,
// through any frontend, all that is unanswered; the other kind forgets it.
type producer struct {
	*workload
	dice       dice
	sends      *history.Producer
	idempotent bool
	id         int64 // negative until it has one
	sequences  map[*partition]int32
	unanswered [][]*parcel // by request
	// Pauses between rounds are up to rest, and records up to largest bytes.
	rest    time.Duration
	largest int
}

// parcel is one batch.
type parcel struct {
	to       *partition
	made     time.Time
	values   []history.Value
	records  []batch.Record
	sequence int32
	attempts int
}

func (w *workload) newProducer(guarantee history.Guarantee) *producer {
	d := w.dice.fork()
	return &producer{
		workload: w, dice: d, sends: w.history.NewProducer(guarantee), idempotent: guarantee == history.Idempotent,
		id: -1, sequences: map[*partition]int32{},
		rest: pick(d, 400*time.Millisecond, time.Second, 2*time.Second), largest: pick(d, 20, 200, 3000, 8000),
	}
}

func (p *producer) run(ctx context.Context, client *broker.Client) error {
	for {
		if len(p.unanswered) == 0 {
			p.prepare(p.partitions())
		}
		if err := p.flush(ctx, client); err != nil || !sleep.For(ctx, p.dice.between(0, p.rest)) || p.dice.oneIn(10) {
			return err
		}
	}
}

// prepare makes a round of requests.
func (p *producer) prepare(partitions []*partition) {
	d := p.dice
	for range pick(d, 1, 1, 1, 2, maxInFlight) {
		var request []*parcel
		for _, i := range d.Perm(len(partitions))[:min(1+d.IntN(2), len(partitions))] {
			request = append(request, p.newParcel(partitions[i], 1+d.IntN(3), d.IntN(pick(d, 20, p.largest))))
		}
		p.unanswered = append(p.unanswered, request)
	}
}

func (p *producer) newParcel(to *partition, records, size int) *parcel {
	b := &parcel{to: to, made: time.Now(), sequence: p.sequences[to]}
	p.sequences[to] += int32(records)
	for range records {
		v := p.sends.Send(to.name)
		record := batch.Record{Timestamp: b.made.UnixMilli(), Value: v.Payload(size)}
		if to.topic.policy.Compacts {
			record.Key = v.Payload(0)
		}
		b.values, b.records = append(b.values, v), append(b.records, record)
	}
	return b
}

type answer struct {
	appended []broker.Appended
	err      error
}

// await lets a producer give up on an answer, as one at the end of a connection can.
func (w *workload) await(produced *broker.Produced) chan answer {
	answered := make(chan answer, 1)
	w.tasks.Go(func() {
		appended, err := produced.Wait()
		answered <- answer{appended, err}
	})
	return answered
}

// flush sends what is unanswered, and waits for the answers.
func (p *producer) flush(ctx context.Context, client *broker.Client) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if p.idempotent && p.id < 0 {
		grant, err := client.InitIdempotence(ctx)
		if err != nil {
			return err
		}
		p.id = grant.Producer.ID
	}
	if !p.idempotent {
		defer func() { p.unanswered = nil }()
	}
	var answers []chan answer
	for _, request := range p.unanswered {
		answers = append(answers, p.await(client.Produce(ctx, p.encode(request))))
	}
	for _, answered := range answers {
		select {
		case a := <-answered:
			if a.err != nil {
				return a.err
			}
			for i, b := range p.unanswered[0] {
				p.settle(b, a.appended[i])
			}
			p.unanswered = p.unanswered[1:]
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (p *producer) encode(request []*parcel) (records []broker.Records) {
	for _, b := range request {
		b.attempts++
		built := batch.Build(b.records, batch.BuildOptions{Idempotent: p.idempotent, ProducerID: p.id, BaseSequence: b.sequence})
		records = append(records, broker.Records{Partition: b.to.ref, Batch: built})
	}
	return records
}

func (p *producer) settle(b *parcel, result broker.Appended) {
	if !p.accepts(b.to.topic, "produce", result.Err) {
		for i := 0; i < len(b.values) && b.attempts == 1; i++ {
			p.sends.Failed(b.values[i])
		}
		return
	}
	for i, v := range b.values {
		p.sends.Acked(v, result.Offset+int64(i))
	}
	b.to.reach(0, result.Offset+int64(len(b.values)))
	if b.to.topic.policy.Expires() {
		b.to.stamp(result.Offset, b.made)
	}
	if b.attempts > 1 {
		p.paths.add("a batch was acknowledged on a retry", 1)
	}
}

// mustSend has one batch acknowledged through a frontend.
func (p *producer) mustSend(f *frontend, to *partition, records, size int) {
	p.t.Helper()
	p.unanswered = append(p.unanswered, []*parcel{p.newParcel(to, records, size)})
	p.must(f, "produce", p.flush)
}
