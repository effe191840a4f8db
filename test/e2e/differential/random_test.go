//go:build e2e

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

const (
	randomSteps      = 600
	randomPartitions = 3
)

// randomProducer guesses where its sequences stand. The guess only steers the
// requests towards the interesting ones, and is the same for both brokers.
type randomProducer struct {
	id     int64
	epoch  int16
	next   [randomPartitions]int32
	recent [randomPartitions][][]byte
}

// randomLog mixes produces, retries, fetches, searches and deletions.
func randomLog(s *script) {
	t := s.create("t", randomPartitions)
	producers := []*randomProducer{{id: s.newProducer("a")}, {id: s.newProducer("b")}}
	for partition := range int32(randomPartitions) {
		s.produce(t, partition, plain(past))
	}
	for i := range randomSteps {
		s.step("step %d", i)
		partition := s.rand.Int32N(randomPartitions)
		offset := s.rand.Int64N(int64(i)/2 + 2)
		switch n := s.rand.IntN(20); {
		case n < 3:
			s.produce(t, partition, s.randomBatch(batch.BuildOptions{}))
		case n < 10:
			s.produce(t, partition, producers[s.rand.IntN(len(producers))].send(s, partition))
		case n < 15:
			wanted := from(partition, offset)
			wanted.PartitionMaxBytes = s.rand.Int32N(2000)
			s.ask(fetchRequest(t, wanted))
		case n < 19:
			s.listOffset(t, partition, []int64{latest, earliest, past + s.rand.Int64N(1100)}[min(n-15, 2)])
		default:
			s.deleteRecords(t, partition, offset/4)
		}
	}
}

func (p *randomProducer) send(s *script, partition int32) []byte {
	o := batch.BuildOptions{Idempotent: true, ProducerID: p.id, ProducerEpoch: p.epoch, BaseSequence: p.next[partition]}
	switch n, recent := s.rand.IntN(20), p.recent[partition]; {
	case n < 5 && len(recent) > 0:
		return recent[max(0, len(recent)-1-s.rand.IntN(7))]
	case n == 5 && len(recent) > 0:
		o.BaseSequence += 1 + s.rand.Int32N(3)
		return s.randomBatch(o)
	case n == 6:
		p.epoch, p.next = p.epoch+1, [randomPartitions]int32{}
		o.ProducerEpoch, o.BaseSequence = p.epoch, 0
	}
	b := s.randomBatch(o)
	p.next[partition], p.recent[partition] = o.BaseSequence+b.Count(), append(p.recent[partition], b)
	return b
}

func (s *script) randomBatch(o batch.BuildOptions) batch.Batch {
	records := make([]batch.Record, 1+s.rand.IntN(6))
	for i := range records {
		records[i] = batch.Record{Timestamp: past + s.rand.Int64N(1000), Key: s.randomBytes(), Value: s.randomBytes()}
		for range s.rand.IntN(3) {
			records[i].Headers = append(records[i].Headers, batch.Header{Key: "h", Value: s.randomBytes()})
		}
	}
	o.Codec = codecs[s.rand.IntN(len(codecs))]
	return batch.Build(records, o)
}

func (s *script) randomBytes() []byte {
	n := s.rand.IntN(50) - 5
	if n < 0 {
		return nil
	}
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(s.rand.Uint32())
	}
	return b
}

// randomOffsets mixes commits, reads and deletions over groups that have no members.
func randomOffsets(s *script) {
	topics := []topic{s.create("t", randomPartitions), s.create("u", 1), s.missing()}
	groups := []string{s.group("g"), s.group("h")}
	for i := range randomSteps / 2 {
		s.step("step %d", i)
		g, t, partition := groups[s.rand.IntN(len(groups))], topics[s.rand.IntN(len(topics))], s.rand.Int32N(randomPartitions)
		switch n := s.rand.IntN(20); {
		case n < 8:
			s.commitOffsets(commitRequest(g, t, partition, s.rand.Int64N(100)))
		case n < 12:
			s.fetchOffsets(g, &t, partition)
		case n < 15:
			s.fetchOffsets(g, nil)
		case n < 17:
			s.deleteOffset(g, t, partition)
		case n < 19:
			s.listGroups(new(kmsg.ListGroupsRequest))
		default:
			s.deleteGroups(g)
		}
	}
}
