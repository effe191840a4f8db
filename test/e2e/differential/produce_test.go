//go:build e2e

package differential

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

func produceRequests(s *script) {
	t := s.create("t", 4)
	for range s.eachVersion(kmsg.Produce) {
		s.produce(t, 0, plain(past, past))
		s.produce(t, 0, packed(batch.Zstd, past))
		s.produce(t, 4, plain(past))
		s.produce(s.missing(), 0, plain(past))
	}
	s.step("negative partition")
	s.produce(t, -1, plain(past))
	s.step("zero topic id")
	s.produce(topic{}, 0, plain(past))
	s.step("no topics")
	s.ask(&kmsg.ProduceRequest{Acks: 1})
	for _, acks := range []int16{1, 2, -2} {
		s.step("acks %d", acks)
		req := produceRequest(t, 1, plain(past))
		req.Acks = acks
		s.ask(req)
	}

	s.step("acks 0")
	req := produceRequest(t, 1, plain(past))
	req.Acks = 0
	s.send(s.own(), req)
	s.produce(t, 1, plain(past))
	s.step("acks 0 and an error")
	req = produceRequest(t, 9, plain(past))
	req.Acks = 0
	s.ask(req)

	s.step("log start with an invalid batch")
	s.ask(produceRequest(t, 0, withRecords(rawRecord(0, 0, -1))))
	s.step("one bad partition of three")
	req = produceRequest(t, 0, plain(past))
	req.Topics[0].Partitions = append(req.Topics[0].Partitions,
		kmsg.ProduceRequestTopicPartition{Partition: 1, Records: overwritten(plain(past), 17, 0, 0)},
		kmsg.ProduceRequestTopicPartition{Partition: 2, Records: plain(past)})
	s.ask(req)
	s.step("partition named twice")
	req = produceRequest(t, 3, plain(past))
	req.Topics[0].Partitions = append(req.Topics[0].Partitions, req.Topics[0].Partitions[0])
	s.ask(req)

	s.step("max.message.bytes")
	small := s.create("small", 1, "max.message.bytes=200")
	s.produce(small, 0, sized(200))
	s.produce(small, 0, sized(201))
	s.produce(small, 0, gzipped(sized(5000)))
	s.fetch(small, 0, 0)
}

func sequences(s *script) {
	for range s.eachVersion(kmsg.InitProducerID) {
		s.newProducer("new")
	}
	s.step("set-up")
	type send struct {
		epoch    int16
		sequence int32
		count    int
	}
	stories := []struct {
		name  string
		sends []send
	}{
		{"in order", []send{{0, 0, 2}, {0, 2, 1}, {0, 3, 3}}},
		{"gap", []send{{0, 0, 2}, {0, 3, 1}, {0, 2, 1}}},
		{"repeats", []send{{0, 0, 2}, {0, 2, 1}, {0, 0, 2}, {0, 2, 1}}},
		{"overlaps", []send{{0, 0, 3}, {0, 0, 2}, {0, 1, 2}, {0, 0, 4}}},
		{"five are remembered", []send{{0, 0, 1}, {0, 1, 1}, {0, 2, 1}, {0, 3, 1}, {0, 4, 1}, {0, 0, 1}, {0, 5, 1}, {0, 0, 1}, {0, 1, 1}}},
		{"first is not zero", []send{{0, 0, 0}, {0, 5, 1}, {0, 6, 1}}},
		{"first is not zero, in an empty log", []send{{0, 5, 1}}},
		{"first epoch is not zero", []send{{3, 0, 1}, {3, 1, 1}}},
		{"new epoch", []send{{0, 0, 2}, {1, 2, 1}, {1, 0, 1}, {0, 2, 1}, {0, 0, 2}, {1, 1, 1}}},
		{"greatest epoch", []send{{0, 0, 1}, {math.MaxInt16, 0, 1}}},
		{"wraps between batches", []send{{0, 0, 0}, {0, math.MaxInt32 - 1, 2}, {0, 0, 1}}},
		{"wraps inside a batch", []send{{0, 0, 0}, {0, math.MaxInt32 - 1, 4}, {0, math.MaxInt32 - 1, 4}, {0, 2, 1}}},
	}
	t, id := s.create("t", int32(len(stories))), s.newProducer("p")
	for i, story := range stories {
		s.step("%s", story.name)
		for _, b := range story.sends {
			if b.count == 0 { // stands for another producer's record
				s.produce(t, int32(i), plain(past))
			} else {
				s.produce(t, int32(i), sequenced(id, b.epoch, b.sequence, b.count))
			}
		}
		s.fetch(t, int32(i), 0)
	}

	s.step("time of a repeat")
	s.ask(produceRequest(t, 0, sequenced(id, 0, 3, 3)))
	s.step("after its records are deleted")
	s.deleteRecords(t, 0, latest)
	s.produce(t, 0, sequenced(id, 0, 3, 3))
	s.produce(t, 0, sequenced(id, 0, 9, 1))
	s.produce(t, 0, sequenced(id, 0, 6, 1))

	s.step("asking again with an id")
	again := s.ask(&kmsg.InitProducerIDRequest{ProducerID: id}).(*kmsg.InitProducerIDResponse)
	if again.ProducerID != id {
		s.alias(again.ProducerID, "another")
	}
	s.step("asking with an id and no epoch")
	s.ask(&kmsg.InitProducerIDRequest{ProducerID: id, ProducerEpoch: -1})
	s.step("empty transactional id")
	s.ask(&kmsg.InitProducerIDRequest{TransactionalID: new(""), ProducerID: -1, ProducerEpoch: -1})
}

func timestamps(s *script) {
	stories := []struct {
		name  string
		times []int64
	}{
		{"unordered", []int64{past + 5, past, past + 9, past + 9, past + 1}},
		{"none", []int64{-1, -1}},
		{"zero", []int64{0}},
		{"negative", []int64{-5}},
		{"half an hour ahead", []int64{s.now + hour/2}},
		{"two hours ahead", []int64{past, s.now + 2*hour}},
	}
	t := s.create("t", int32(len(stories)))
	for i, story := range stories {
		s.step("%s", story.name)
		s.produce(t, int32(i), plain(story.times...))
		s.fetch(t, int32(i), 0)
		for _, time := range []int64{0, past, past + 6, past + 10, maxTimestamp} {
			s.listOffset(t, int32(i), time)
		}
	}

	s.step("log-append time")
	stamped := s.create("stamped", 1, "message.timestamp.type=LogAppendTime")
	s.produce(stamped, 0, plain(past, past+1))
	s.produce(stamped, 0, packed(batch.Gzip, past, s.now+2*hour))
	s.fetch(stamped, 0, 0)
	s.listOffset(stamped, 0, past+5)

	s.step("bounds")
	bounded := s.create("bounded", 1, "message.timestamp.before.max.ms=3600000", "message.timestamp.after.max.ms=36000000")
	for _, time := range []int64{s.now - hour/2, s.now - 2*hour, s.now + 2*hour, s.now + 11*hour, -1} {
		s.produce(bounded, 0, plain(s.now, time))
	}
}
