//go:build e2e

package differential

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

// filled makes a topic whose first two partitions hold three batches of three
// records, with a later time for each, and whose third is empty.
func (s *script) filled() topic {
	t := s.create("t", 3)
	for i := range int64(6) {
		time := past + i/2*100
		s.produce(t, int32(i%2), plain(time, time+10, time+20))
	}
	return t
}

func fetches(s *script) {
	t, zstd := s.filled(), s.create("zstd", 1)
	s.produce(zstd, 0, packed(batch.Zstd, past))
	for range s.eachVersion(kmsg.Fetch) {
		s.ask(fetchRequest(t, from(0, 4), from(1, 10), from(2, 0), from(3, 0)))
		s.fetch(s.missing(), 0, 0)
	}
	for _, version := range []int16{9, 10} {
		s.step("zstd in v%d", version)
		s.at(kmsg.Fetch, version)
		s.fetch(zstd, 0, 0)
	}
	for _, offset := range []int64{math.MinInt64, -2, -1, 0, 2, 3, 8, 9, 10, math.MaxInt64} {
		s.step("offset %d", offset)
		s.fetch(t, 0, offset)
	}
	size := int32(len(plain(past, past+10, past+20)))
	for _, limit := range []int32{-1, 0, 1, size - 1, size, 2*size - 1, 2 * size, 4 * size} {
		s.step("partition limit %d", limit)
		req := fetchRequest(t, from(2, 0), from(1, 0), from(0, 0))
		for i := range req.Topics[0].Partitions {
			req.Topics[0].Partitions[i].PartitionMaxBytes = limit
		}
		s.ask(req)
		s.step("request limit %d", limit)
		req = fetchRequest(t, from(2, 0), from(1, 0), from(0, 0))
		req.MaxBytes = limit
		s.ask(req)
	}
	oddFetches(s, t)

	s.step("woken by a produce")
	req := fetchRequest(t, from(2, 0))
	req.MinBytes, req.MaxWaitMillis = 1, timeoutMillis
	finish := s.begin(req)
	s.produce(t, 2, plain(past))
	finish()
}

func oddFetches(s *script, t topic) {
	type request = kmsg.FetchRequest
	ask := func(name string, change func(*request, *kmsg.FetchRequestTopicPartition)) {
		s.step("%s", name)
		req := fetchRequest(t, from(0, 6))
		change(req, &req.Topics[0].Partitions[0])
		s.ask(req)
	}
	type partition = kmsg.FetchRequestTopicPartition
	ask("no topics", func(r *request, _ *partition) { r.Topics = nil })
	ask("zero topic id", func(r *request, _ *partition) { r.Topics[0].TopicID = [16]byte{} })
	ask("negative partition", func(_ *request, p *partition) { p.Partition = -1 })
	ask("partition named twice", func(r *request, _ *partition) { r.Topics[0].Partitions = []partition{from(0, 3), from(0, 6)} })
	ask("read committed", func(r *request, _ *partition) { r.IsolationLevel = 1 })
	ask("unknown isolation level", func(r *request, _ *partition) { r.IsolationLevel = 2 })
	ask("too few bytes in time", func(r *request, _ *partition) { r.MinBytes, r.MaxWaitMillis = 1<<20, 20 })
	ask("negative wait", func(r *request, _ *partition) { r.MinBytes, r.MaxWaitMillis = 1<<20, -1 })
	ask("rack", func(r *request, _ *partition) { r.Rack = "a" })
	ask("leader epoch 0", func(_ *request, p *partition) { p.CurrentLeaderEpoch = 0 })
	ask("leader epoch 1", func(_ *request, p *partition) { p.CurrentLeaderEpoch = 1 })
	ask("leader epoch -2", func(_ *request, p *partition) { p.CurrentLeaderEpoch = -2 })
	ask("last fetched epoch 0", func(_ *request, p *partition) { p.LastFetchedEpoch = 0 })
	ask("last fetched epoch 1", func(_ *request, p *partition) { p.LastFetchedEpoch = 1 })
	ask("last fetched epoch 0, past the end", func(_ *request, p *partition) { p.LastFetchedEpoch, p.FetchOffset = 0, 20 })
}

func fetchSessions(s *script) {
	s.pinned = true
	t := s.filled()
	var id int32
	ask := func(name string, epoch int32, req *kmsg.FetchRequest) {
		s.step("%s", name)
		req.SessionID, req.SessionEpoch = id, epoch
		if opened := s.ask(req).(*kmsg.FetchResponse).SessionID; opened != 0 {
			id = opened
			s.alias(id, "a session")
		}
	}
	ask("open", 0, fetchRequest(t, from(0, 6), from(2, 0)))
	ask("position not moved", 1, fetchRequest(t))
	ask("nothing new", 2, fetchRequest(t, from(0, 9)))
	s.produce(t, 2, plain(past))
	ask("one partition has news", 3, fetchRequest(t))
	ask("add a partition", 4, fetchRequest(t, from(1, 9), from(2, 1)))
	s.deleteRecords(t, 1, 4)
	ask("log start moved", 5, fetchRequest(t))
	s.produce(t, 0, plain(past))
	forget := fetchRequest(t)
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: t.name, TopicID: t.id, Partitions: []int32{0}}}
	ask("forget a partition", 6, forget)
	ask("add a bad partition", 7, fetchRequest(t, from(7, 0), from(1, 50)))
	ask("errors repeat", 8, fetchRequest(t))
	ask("old epoch", 8, fetchRequest(t))
	ask("epoch skipped", 11, fetchRequest(t))
	ask("open anew", 0, fetchRequest(t, from(0, 10)))
	ask("close", -1, fetchRequest(t, from(0, 9)))
	ask("use after close", 1, fetchRequest(t))
	ask("open with no partitions", 0, fetchRequest(t))
}

func listOffsetsRequests(s *script) {
	t := s.filled()
	for range s.eachVersion(kmsg.ListOffsets) {
		for time := int64(-7); time <= 0; time++ {
			s.listOffset(t, 0, time)
			s.listOffset(t, 2, time)
		}
		s.listOffset(t, 3, latest)
		s.listOffset(s.missing(), 0, latest)
	}
	s.step("times")
	for _, time := range []int64{past, past + 1, past + 20, past + 21, past + 220, past + 221, math.MaxInt64} {
		s.listOffset(t, 0, time)
	}
	for _, epoch := range []int32{-2, 0, 1} {
		s.step("leader epoch %d", epoch)
		req := listOffsetsRequest(t, 0, latest)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		s.ask(req)
	}
	s.step("read committed")
	req := listOffsetsRequest(t, 0, latest)
	req.IsolationLevel = 1
	s.ask(req)
	s.step("partition named twice")
	req.Topics[0].Partitions = append(req.Topics[0].Partitions, req.Topics[0].Partitions[0])
	s.ask(req)
}

func deleteRecordsRequests(s *script) {
	t := s.filled()
	for version := range s.eachVersion(kmsg.DeleteRecords) {
		s.deleteRecords(t, 1, int64(version))
		s.deleteRecords(t, 3, 0)
		s.deleteRecords(s.missing(), 0, 0)
	}
	for _, before := range []int64{-2, 10, 0, 3, 4, 2, latest} {
		s.step("before %d", before)
		s.deleteRecords(t, 0, before)
		for offset := range int64(5) {
			s.fetch(t, 0, 2+offset)
		}
		for _, time := range []int64{earliest, latest, 0, past + 105} {
			s.listOffset(t, 0, time)
		}
	}
	s.step("greatest timestamp of an emptied log")
	s.listOffset(t, 0, maxTimestamp)
	s.step("produce afterwards")
	s.produce(t, 0, plain(past))
	s.fetch(t, 0, 9)
}
