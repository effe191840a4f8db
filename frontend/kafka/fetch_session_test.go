package kafka

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

// fetcher is the client's side of a fetch session on one topic.
type fetcher struct {
	*client
	in  topic
	req *kmsg.FetchRequest // the next to send
}

func newFetcher(c *client, version int16, in topic, partitions int) *fetcher {
	req := fetchRequest(version, in, make([]int64, partitions)...)
	req.SessionEpoch, req.MaxWaitMillis = opensSession, 1000
	return &fetcher{c, in, req}
}

func (s *fetcher) seek(partition int32, offset int64) {
	t := fetchRequest(s.req.Version, s.in, offset).Topics[0]
	t.Partitions[0].Partition = partition
	s.req.Topics = append(s.req.Topics, t)
}

func (s *fetcher) forget(partition int32) {
	s.req.ForgottenTopics = append(s.req.ForgottenTopics,
		kmsg.FetchRequestForgottenTopic{Topic: s.in.name, TopicID: s.in.id, Partitions: []int32{partition}})
}

func (s *fetcher) take() (answers []kmsg.FetchResponseTopicPartition) {
	s.t.Helper()
	resp := s.receive(s.req).(*kmsg.FetchResponse)
	hasCode(s.t, resp.ErrorCode, nil)
	s.req.SessionID, s.req.SessionEpoch, s.req.Topics, s.req.ForgottenTopics = resp.SessionID, s.req.SessionEpoch+1, nil, nil
	for _, t := range resp.Topics {
		answers = append(answers, t.Partitions...)
	}
	return answers
}

func (s *fetcher) poll() []kmsg.FetchResponseTopicPartition {
	s.t.Helper()
	s.send(s.req)
	return s.take()
}

// summary shows each answer as partition[start,end)+batches, or partition!code.
func summary(answers []kmsg.FetchResponseTopicPartition) string {
	var shown []string
	for _, a := range answers {
		if a.ErrorCode != 0 {
			shown = append(shown, fmt.Sprintf("%d!%d", a.Partition, a.ErrorCode))
		} else {
			shown = append(shown, fmt.Sprintf("%d[%d,%d)+%d", a.Partition, a.LogStartOffset, a.HighWatermark, len(a.RecordBatches)/len(oneRecord())))
		}
	}
	return strings.Join(shown, " ")
}

func (c *client) produceTo(in topic, partition int32) {
	req := produceRequest(9, in, oneRecord())
	req.Topics[0].Partitions[0].Partition = partition
	hasCode(c.t, produced(c.do(req))[0].ErrorCode, nil)
}

func TestSessionAnswersOnlyWithNews(t *testing.T) {
	for _, version := range []int16{7, 12, 18} {
		simulate(t, Config{}, func(t *testing.T, f *fixture) {
			c := f.connect()
			in := c.create("t", 4)
			s := newFetcher(f.connect(), version, in, 3)
			equal(t, "the full fetch", summary(s.poll()), "0[0,0)+0 1[0,0)+0 2[0,0)+0")
			equal(t, "nothing new", summary(s.poll()), "")

			s.send(s.req)
			synctest.Wait()
			c.produceTo(in, 1)
			equal(t, "a record during the wait", summary(s.take()), "1[0,1)+1")
			equal(t, "the same offset again", summary(s.poll()), "1[0,1)+1")
			s.seek(1, 1)
			equal(t, "caught up", summary(s.poll()), "")

			c.do(&kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
				{Topic: in.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: 1, Offset: 1}}},
			}})
			equal(t, "a new start", summary(s.poll()), "1[1,1)+0")

			c.produceTo(in, 2)
			s.forget(2)
			s.seek(3, 0)
			equal(t, "one forgotten and one added", summary(s.poll()), "3[0,0)+0")
			s.seek(0, 9)
			for range 2 {
				equal(t, "an error lasts", summary(s.poll()), "0!1")
			}
			s.seek(0, 0)
			equal(t, "until it is mended", summary(s.poll()), "0[0,0)+0")
		})
	}
}

func TestSessionFollowsATopicMadeAgain(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in := c.create("t", 1)
		byName, byID := newFetcher(f.connect(), 12, in, 1), newFetcher(f.connect(), 13, in, 1)
		byName.poll()
		byID.poll()
		c.do(&kmsg.DeleteTopicsRequest{TopicNames: []string{in.name}})
		equal(t, "deleted", summary(byName.poll()), "0!3")
		c.create("t", 1)
		equal(t, "made again", summary(byName.poll()), "0[0,0)+0")
		c.produceTo(in, 0)
		equal(t, "by name", summary(byName.poll()), "0[0,1)+1")
		equal(t, "by the old id", summary(byID.poll()), "0!100")
	})
}

func TestSessionRefusesStrayRequests(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in := c.create("t", 1)
		s := newFetcher(c, 12, in, 1)
		s.poll()
		try := func(c *client, edit func(*kmsg.FetchRequest)) int16 {
			req := *s.req
			edit(&req)
			return c.do(&req).(*kmsg.FetchResponse).ErrorCode
		}
		same := func(*kmsg.FetchRequest) {}
		hasCode(t, try(f.connect(), same), kerr.FetchSessionIDNotFound)
		hasCode(t, try(c, func(r *kmsg.FetchRequest) { r.SessionID++ }), kerr.FetchSessionIDNotFound)
		hasCode(t, try(c, func(r *kmsg.FetchRequest) { r.SessionEpoch++ }), kerr.InvalidFetchSessionEpoch)
		hasCode(t, try(c, func(r *kmsg.FetchRequest) { r.Version = 13 }), kerr.FetchSessionTopicIDError)
		s.poll()
		hasCode(t, try(c, func(r *kmsg.FetchRequest) { r.SessionEpoch = sessionless }), nil)
		hasCode(t, try(c, same), kerr.FetchSessionIDNotFound)

		s = newFetcher(c, 12, topic{name: "absent"}, 20_000)
		equal(t, "errors", len(s.poll()), 20_000)
		hasCode(t, try(c, same), kerr.FetchSessionIDNotFound)
	})
}

func TestSessionEpochWrapsToOne(t *testing.T) {
	s := fetchSession{id: 5, nextEpoch: math.MaxInt32}
	for _, epoch := range []int32{math.MaxInt32, 1} {
		_, err := s.enter(&kmsg.FetchRequest{SessionID: 5, SessionEpoch: epoch}, true)
		must(t, err)
	}
}

func TestNoPartitionStarves(t *testing.T) {
	for name, limit := range map[string]func(*kmsg.FetchRequest){
		"by the answer's limit": func(r *kmsg.FetchRequest) { r.MaxBytes = 1 },
		"by their own limits": func(r *kmsg.FetchRequest) {
			for i := range r.Topics[0].Partitions {
				r.Topics[0].Partitions[i].PartitionMaxBytes = 1
			}
		},
	} {
		simulate(t, Config{}, func(t *testing.T, f *fixture) {
			c := f.connect()
			in := c.create("t", 3)
			c.do(produceRequest(9, in, oneRecord(), oneRecord(), oneRecord()))
			full, s := fetchRequest(12, in, 0, 0, 0), newFetcher(f.connect(), 12, in, 3)
			limit(full)
			limit(s.req)
			for turn := range int32(6) {
				for _, answers := range [][]kmsg.FetchResponseTopicPartition{fetched(c.do(full)), s.poll()} {
					answers = slices.DeleteFunc(answers, func(a kmsg.FetchResponseTopicPartition) bool { return len(a.RecordBatches) == 0 })
					equal(t, name, summary(answers), fmt.Sprintf("%d[0,1)+1", turn%3))
				}
			}
		})
	}
}

func TestSessionDeliversEveryRecordOnce(t *testing.T) {
	const partitions = 6
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		random, c := rand.New(rand.NewPCG(1, 2)), f.connect()
		in := c.create("t", partitions)
		s := newFetcher(f.connect(), 13, in, partitions)
		var written, read [partitions]int64
		paused := int32(-1)
		for step := 0; step < 300 || read != written; step++ {
			equal(t, "the reader keeps up", step < 1000, true)
			for n := random.IntN(3); n > 0 && step < 300; n-- {
				p := random.Int32N(partitions)
				c.produceTo(in, p)
				written[p]++
			}
			if paused >= 0 && step%10 == 0 {
				s.seek(paused, read[paused])
				paused = -1
			} else if paused < 0 && step%10 == 5 {
				paused = random.Int32N(partitions)
				s.forget(paused)
			}
			s.req.MaxBytes = random.Int32N(300)
			for _, a := range s.poll() {
				equal(t, "a paused partition is answered", a.Partition == paused, false)
				for b, rest, err := batch.Next(a.RecordBatches); err == nil; b, rest, err = batch.Next(rest) {
					equal(t, "offset", b.BaseOffset(), read[a.Partition])
					read[a.Partition]++
					s.seek(a.Partition, read[a.Partition])
				}
			}
		}
	})
}

func TestOneFetchHoldsSixtyThousandPartitions(t *testing.T) {
	const partitions = 63_000
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in := c.create("t", partitions)
		s := newFetcher(f.connect(), 18, in, partitions)
		equal(t, "answers", len(s.poll()), partitions)
		c.produceTo(in, 12_345)
		equal(t, "news", summary(s.poll()), "12345[0,1)+1")
	})
}
