package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const keyedValueSize = 100

// keyedLoad is a topic of so many distinct keys, of which every tenth is written
// twice running.
type keyedLoad struct {
	*session
	topic string
	keys  int
}

func (l keyedLoad) records() int { return l.keys + l.keys/10 }

func (keyedLoad) keyAt(offset int) uint64 { return uint64(offset - (offset+1)/11) }

func (l keyedLoad) valueAt(offset int) []byte { return l.payloads.At(offset)[:keyedValueSize] }

// compaction times two sizes, each in a new process with an empty disk.
func compaction(s *session) error {
	var costs []float64
	for _, millions := range []float64{2.5, 10} {
		l := keyedLoad{s, fmt.Sprint("keyed-", millions), int(millions*s.scale*1e5) * 10}
		if err := s.serve(s.bucket, promptMerge); err != nil {
			return err
		}
		if err := l.fill(); err != nil {
			return err
		}
		if err := s.serve(s.bucket, "--merge-interval=1s"); err != nil {
			return err
		}
		s.profile()
		took, err := l.compact()
		if err != nil {
			return err
		}
		costs = append(costs, took.Seconds()/float64(l.keys))
		s.report(fmt.Sprint(l.keys, " keys compacted"), took.Seconds(), "s", noTarget)
		s.report("  keys and values", megabytesPerSecond(l.records()*(8+keyedValueSize), took), "MB/s", noTarget)
		if err := errors.Join(s.reportPeakMemory(atMost(512)), l.check()); err != nil {
			return err
		}
	}
	s.report("time for a key, larger against smaller", costs[1]/costs[0], "times", atMost(1.25))
	return nil
}

// fill writes the topic, not yet compacted, and waits until it is merged.
func (l keyedLoad) fill() error {
	if err := l.createTopic(l.topic); err != nil {
		return err
	}
	p, err := l.load(l.topic).Producer(l.ctx)
	if err != nil {
		return err
	}
	defer p.Close()
	for i := range l.records() {
		p.Produce(l.ctx, &kgo.Record{Key: binary.BigEndian.AppendUint64(nil, l.keyAt(i)), Value: l.valueAt(i)}, p.Note)
	}
	if err := p.Finish(); err != nil {
		return err
	}
	return l.broker.AwaitMerged(l.ctx)
}

// compact gives the time from the change of policy until the last superseded
// record is gone.
func (l keyedLoad) compact() (time.Duration, error) {
	client, err := l.broker.Client()
	if err != nil {
		return 0, err
	}
	defer client.Close()
	change := []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}
	altered, err := kadm.NewClient(client).AlterTopicConfigs(l.ctx, change, l.topic)
	if err != nil {
		return 0, err
	}
	began, superseded := time.Now(), int64(l.records()-2)
	for found, err := superseded, altered[0].Err; ; found, err = l.firstFrom(superseded) {
		if found > superseded || err != nil {
			return time.Since(began), err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (l keyedLoad) firstFrom(offset int64) (int64, error) {
	at := map[string]map[int32]kgo.Offset{l.topic: {0: kgo.NewOffset().At(offset)}}
	client, err := l.broker.Client(kgo.ConsumePartitions(at), kgo.FetchMaxPartitionBytes(1))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(l.ctx, time.Minute)
	defer cancel()
	for {
		fetches := client.PollRecords(ctx, 1)
		if err := fetches.Err(); err != nil {
			return 0, err
		}
		for r := range fetches.RecordsAll() {
			return r.Offset, nil
		}
	}
}

// check fails unless the topic holds just the last record of each key.
func (l keyedLoad) check() error {
	want := 0
	return l.broker.Consume(l.ctx, l.topic, int64(l.keys), func(r *kgo.Record) error {
		if l.keyAt(want) == l.keyAt(want+1) {
			want++
		}
		if r.Offset != int64(want) || binary.BigEndian.Uint64(r.Key) != l.keyAt(want) || !bytes.Equal(r.Value, l.valueAt(want)) {
			return fmt.Errorf("got the key %x at offset %d, want the record written at %d", r.Key, r.Offset, want)
		}
		want++
		return nil
	})
}
