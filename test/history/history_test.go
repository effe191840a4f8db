package history

import (
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
)

var here, elsewhere = Partition{"t", 0}, Partition{"t", 1}

// scene has a producer that has sent a, b and c to one partition.
type scene struct {
	*History
	*Producer
	*Consumer
	a, b, c Value
}

func (s scene) ack(values ...Value) {
	for i, v := range values {
		s.Acked(v, int64(i))
	}
}

func (s scene) read(from int64, values ...Value) {
	for i, v := range values {
		s.Read(here, from+int64(i), v.Payload(40))
	}
}

var stories = []struct {
	name      string
	guarantee Guarantee
	play      func(s scene)
	want      []Anomaly
}{
	{name: "all is well", play: func(s scene) { s.ack(s.a, s.b, s.c); s.read(0, s.a, s.b, s.c) }},
	{name: "unknown values may or may not land", play: func(s scene) { s.read(0, s.b) }},
	{name: "a read may beat its acknowledgement", play: func(s scene) { s.read(0, s.a); s.ack(s.a) }},
	{name: "a seek goes back", play: func(s scene) { s.read(0, s.a); s.Seek(here, 0); s.read(0, s.a) }},
	{name: "a trimmed prefix", play: func(s scene) { s.ack(s.a, s.b, s.c); s.read(2, s.c); s.Trim(here, 2) }},
	{name: "a deleted topic", play: func(s scene) { s.ack(s.a, s.b); s.Trim(here, math.MaxInt64) }},
	{
		name: "loss just above a trim", want: []Anomaly{Lost, Skipped},
		play: func(s scene) { s.ack(s.a, s.b, s.c); s.Trim(here, 1); s.read(2, s.c) },
	},
	{
		name: "a missing tail", want: []Anomaly{Unseen},
		play: func(s scene) { s.ack(s.a, s.b); s.read(0, s.a) },
	},
	{
		name: "a missing value acknowledged with no offset", want: []Anomaly{Unseen},
		play: func(s scene) { s.Acked(s.a, -1) },
	},
	{
		name: "an offset given out twice", want: []Anomaly{Conflict, Lost},
		play: func(s scene) { s.ack(s.a); s.read(0, s.b) },
	},
	{
		name: "a value stored twice", want: []Anomaly{Duplicate},
		play: func(s scene) { s.read(0, s.a, s.a) },
	},
	{
		name: "a refused value is read", want: []Anomaly{FailedRead},
		play: func(s scene) { s.read(0, s.a); s.Failed(s.a) },
	},
	{
		name: "a cut payload", want: []Anomaly{Corrupt},
		play: func(s scene) { s.Read(here, 0, s.a.Payload(40)[:39]) },
	},
	{
		name: "a changed payload", want: []Anomaly{Corrupt},
		play: func(s scene) { b := s.a.Payload(40); b[30]++; s.Read(here, 0, b) },
	},
	{
		name: "a value from nowhere", want: []Anomaly{Corrupt},
		play: func(s scene) { s.read(0, Value{1, 9}, Value{9, 0}, Value{}) },
	},
	{
		name: "the wrong partition", want: []Anomaly{Misplaced},
		play: func(s scene) { s.Read(elsewhere, 0, s.a.Payload(0)) },
	},
	{
		name: "a hole in the offsets", want: []Anomaly{Skipped},
		play: func(s scene) { s.read(0, s.a); s.read(2, s.b) },
	},
	{
		name: "a hole left by an abort",
		play: func(s scene) { s.AllowHoles(); s.ack(s.a); s.Failed(s.a); s.read(2, s.b) },
	},
	{
		name: "one consumer skips what another reads", want: []Anomaly{Skipped},
		play: func(s scene) { s.AllowHoles(); s.read(1, s.b); s.NewConsumer().Read(here, 0, s.a.Payload(0)) },
	},
	{
		name: "a consumer goes back", want: []Anomaly{Rewound},
		play: func(s scene) { s.read(0, s.a, s.b); s.read(1, s.b) },
	},
	{
		name: "an idempotent send is overtaken", want: []Anomaly{Reordered},
		play: func(s scene) { s.ack(s.b); s.read(0, s.b, s.a) },
	},
	{
		name: "an abandoned plain send lands late", guarantee: NoRetry,
		play: func(s scene) { s.ack(s.b); s.read(0, s.b, s.a) },
	},
	{
		name: "an acknowledged plain send is overtaken", guarantee: NoRetry, want: []Anomaly{Reordered},
		play: func(s scene) { s.Acked(s.a, 1); s.read(0, s.b, s.a) },
	},
	{
		name: "only old sends finish after healing", want: []Anomaly{Stuck},
		play: func(s scene) { s.Healed(); s.ack(s.a); s.read(0, s.a) },
	},
	{
		name: "progress after healing",
		play: func(s scene) { s.Healed(); d := s.Send(here); s.ack(d); s.read(0, d) },
	},
}

func TestEachAnomalyIsCaughtAndNothingElse(t *testing.T) {
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			h := New()
			p := h.NewProducer(story.guarantee)
			story.play(scene{h, p, h.NewConsumer(), p.Send(here), p.Send(here), p.Send(here)})

			err := h.Check()
			var got []Anomaly
			if report, ok := errors.AsType[*Report](err); ok {
				got = slices.Sorted(maps.Keys(report.Counts))
			}
			if !slices.Equal(got, story.want) {
				t.Errorf("want %v, got %v", story.want, err)
			}
		})
	}
}

func TestClientsRecordConcurrently(t *testing.T) {
	const clients, each = 4, 1000
	h := New()
	var wg sync.WaitGroup
	for i := range int32(clients) {
		wg.Go(func() {
			p, c, to := h.NewProducer(Idempotent), h.NewConsumer(), Partition{"t", i}
			for offset := range int64(each) {
				v := p.Send(to)
				p.Acked(v, offset)
				c.Read(to, offset, v.Payload(100))
			}
		})
	}
	wg.Wait()
	if err := h.Check(); err != nil {
		t.Error(err)
	}
	if got, n := h.Stats(), clients*each; got != (Stats{Sent: n, Acked: n, Read: n}) {
		t.Errorf("stats = %+v, want %d sent, acknowledged and read", got, n)
	}
}
