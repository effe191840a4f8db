package sim

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"varve/frontend/broker"
	"varve/protocol/sleep"
	"varve/test/history"
)

// workload is the clients of a cluster, and what they have seen.
type workload struct {
	*cluster
	history *history.History
	ctx     context.Context // ends when the actors are to stop
	cancel  context.CancelFunc
	actors  sync.WaitGroup

	topicsMu sync.Mutex // guards topics
	topics   []*topic
}

func newWorkload(c *cluster) *workload {
	w := &workload{cluster: c, history: history.New()}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	c.atClose = append(c.atClose, w.stop)
	return w
}

// session is what a client does with one connection.
type session = func(context.Context, *broker.Client) error

// start makes topics of every kind and sets every kind of actor to work on them.
func (w *workload) start() {
	d := w.dice
	w.mustCreate(broker.TopicSpec{Name: "kept", Partitions: pick[int32](d, 1, 2, 5)})
	if d.oneIn(2) {
		w.act(w.anyFrontend, w.trimmer(d.fork(), w.mustCreate(broker.TopicSpec{Name: "trimmed", Partitions: 2})))
	}
	if d.oneIn(2) {
		limit := pick(d, "retention.ms", "retention.bytes")
		w.mustCreate(broker.TopicSpec{Name: "expiring", Partitions: 1, Settings: map[string]string{limit: strconv.Itoa(500 + d.IntN(6000))}})
	}
	if d.oneIn(2) {
		w.act(w.anyFrontend, w.remaker(d.fork(), broker.TopicSpec{Name: "remade", Partitions: 2}))
	}
	if d.oneIn(2) {
		// No key is written twice, so compaction rewrites it and must drop nothing.
		w.mustCreate(broker.TopicSpec{Name: "compacted", Partitions: 2, Settings: map[string]string{"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}})
	}
	for _, guarantee := range []history.Guarantee{history.Idempotent, pick(d, history.Idempotent, history.NoRetry)} {
		w.act(w.anyFrontend, w.newProducer(guarantee).run)
	}
	w.act(w.anyFrontend, w.newConsumer().run)
	for _, f := range w.frontends {
		w.act(only(f), w.inspector(d.fork()))
	}
}

// act starts an actor, which connects again whenever its session ends.
func (w *workload) act(balancer func(dice) *frontend, s session) {
	d := w.dice.fork()
	w.actors.Go(func() {
		for sleep.For(w.ctx, d.between(time.Millisecond, 200*time.Millisecond)) {
			_ = balancer(d).visit(w.ctx, s) // connections are expected to break
		}
	})
}

func (w *workload) anyFrontend(d dice) *frontend { return pick(d, w.frontends...) }

func only(f *frontend) func(dice) *frontend { return func(dice) *frontend { return f } }

func (w *workload) stop() {
	w.cancel()
	w.actors.Wait()
}

func (w *workload) mustCreate(spec broker.TopicSpec) (t *topic) {
	w.must(w.frontends[0], "create a topic", func(ctx context.Context, client *broker.Client) (err error) {
		t, err = w.create(ctx, client, spec)
		return err
	})
	return t
}

func (w *workload) mustDelete(t *topic) {
	w.must(w.frontends[0], "delete a topic", func(ctx context.Context, client *broker.Client) error { return w.deleteTopic(ctx, client, t) })
}

func (w *workload) create(ctx context.Context, client *broker.Client, spec broker.TopicSpec) (*topic, error) {
	t, err := createTopic(ctx, client, spec)
	if err == nil {
		w.topicsMu.Lock()
		defer w.topicsMu.Unlock()
		w.topics = append(w.topics, t)
	}
	return t, err
}

func (w *workload) allTopics() []*topic {
	w.topicsMu.Lock()
	defer w.topicsMu.Unlock()
	return slices.Clone(w.topics)
}

// partitions lists those of the topics that are not known to be deleted.
func (w *workload) partitions() (all []*partition) {
	for _, t := range w.allTopics() {
		if !t.gone.Load() {
			all = append(all, t.partitions...)
		}
	}
	return all
}

// trimmer deletes a topic's older records now and then.
func (w *workload) trimmer(d dice, t *topic) session {
	return func(ctx context.Context, client *broker.Client) error {
		sleep.For(ctx, d.between(0, 3*time.Second))
		p := pick(d, t.partitions...)
		start, end := p.reached()
		return w.deleteRecords(ctx, client, p, start+d.Int64N(end-start+1))
	}
}

// remaker makes a topic and deletes it, over and over.
func (w *workload) remaker(d dice, spec broker.TopicSpec) session {
	var t *topic
	return func(ctx context.Context, client *broker.Client) (err error) {
		if t == nil || t.gone.Load() {
			t, err = w.create(ctx, client, spec)
			return err
		}
		if !t.doomed.Load() && !sleep.For(ctx, d.between(0, 6*time.Second)) {
			return ctx.Err()
		}
		return w.deleteTopic(ctx, client, t)
	}
}

// inspector holds a frontend to the promise that its answers reflect all that was
// acknowledged before, through whichever frontend. It stays for as long as it is
// let, since the frontend that is cut off is the one that might break it.
func (w *workload) inspector(d dice) session {
	return func(ctx context.Context, client *broker.Client) (err error) {
		for err == nil && sleep.For(ctx, d.between(0, time.Second)) {
			t := pick(d, w.allTopics()...)
			switch p := pick(d, t.partitions...); d.IntN(4) {
			case 0:
				err = w.inspectTopic(ctx, client, t)
			case 1:
				err = w.inspectSeek(ctx, client, p)
			default:
				_, _, _, err = w.bounds(ctx, client, p)
			}
		}
		return err
	}
}

func (w *workload) inspectTopic(ctx context.Context, client *broker.Client, t *topic) error {
	gone := t.gone.Load()
	results, err := client.Topics(ctx, []broker.TopicRef{t.ref}, false)
	if err == nil && w.accepts(t, "describe", results[0].Err) && gone {
		w.t.Errorf("%s is shown after its deletion was acknowledged", t.partitions[0].name.Topic)
	}
	return err
}

// inspectSeek looks for the oldest record by time, which reads it.
func (w *workload) inspectSeek(ctx context.Context, client *broker.Client, p *partition) error {
	start, _ := p.reached()
	found, err := client.ListOffsets(ctx, []broker.OffsetQuery{{Partition: p.ref, Time: 0}})
	if err == nil && w.accepts(p.topic, "seek by time", found[0].Err) && found[0].Offset >= 0 && found[0].Offset < start {
		w.t.Errorf("a seek in %v found offset %d, which is before its start at %d", p.name, found[0].Offset, start)
	}
	return err
}

// verify demands progress through every frontend as it is, and then reads
// everything back through a new one that has only the stores to go by.
func (w *workload) verify() {
	w.history.Healed()
	for _, f := range w.frontends {
		p := w.newProducer(history.Idempotent)
		p.prepare(w.allTopics()[0].partitions)
		w.must(f, "produce after the faults", p.flush)
	}
	w.stop()
	w.note("replacing every frontend")
	for _, f := range w.frontends {
		pick(w.dice, f.stop, f.crash)()
	}
	fresh := w.frontends[0]
	fresh.wipe()
	fresh.start()
	w.must(fresh, "read everything back", w.newConsumer().readAll)
	if err := w.history.Check(); err != nil {
		w.t.Error(err)
	}
}
