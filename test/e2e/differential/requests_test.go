//go:build e2e

package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The times that stand for a place in the log.
const (
	latest       = -1
	earliest     = -2
	maxTimestamp = -3
)

const (
	timeoutMillis = 20_000
	hour          = 3_600_000
	day           = 24 * hour
)

type topic struct {
	name string
	id   [16]byte
}

// missing is a topic that is never made.
func (s *script) missing() topic { return topic{s.name("missing"), [16]byte{9, 9, 9}} }

// spec describes a topic. Each setting is "name=value", or a bare name for null.
func spec(name string, partitions int32, settings ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for _, setting := range settings {
		name, value := splitSetting(setting)
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	return t
}

func splitSetting(setting string) (string, *string) {
	if name, value, given := strings.Cut(setting, "="); given {
		return name, &value
	}
	return setting, nil
}

func (s *script) createTopics(req *kmsg.CreateTopicsRequest) []kmsg.CreateTopicsResponseTopic {
	req.TimeoutMillis = timeoutMillis
	topics := s.ask(req).(*kmsg.CreateTopicsResponse).Topics
	for i, t := range topics {
		if t.TopicID != [16]byte{} {
			s.alias(t.TopicID, "id of "+strings.TrimPrefix(t.Topic, s.prefix))
		}
		// The defaults are compared once, by the scenario for configs.
		topics[i].Configs = slices.DeleteFunc(t.Configs, func(c kmsg.CreateTopicsResponseTopicConfig) bool {
			return c.Source != int8(kmsg.ConfigSourceDynamicTopicConfig)
		})
	}
	return topics
}

func (s *script) tryCreate(specs ...kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	return s.createTopics(&kmsg.CreateTopicsRequest{Topics: specs})[0]
}

// create makes a topic that is ready for use.
func (s *script) create(name string, partitions int32, settings ...string) topic {
	made := s.tryCreate(spec(s.name(name), partitions, settings...))
	s.settle()
	return topic{made.Topic, made.TopicID}
}

func (s *script) deleteTopics(names ...string) {
	req := &kmsg.DeleteTopicsRequest{TopicNames: names, TimeoutMillis: timeoutMillis}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	s.ask(req)
}

func metadataRequest(names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func produceRequest(t topic, partition int32, raw []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeoutMillis, Topics: []kmsg.ProduceRequestTopic{
		{Topic: t.name, TopicID: t.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: raw}}},
	}}
}

func (s *script) produce(t topic, partition int32, raw []byte) {
	s.produceWith(produceRequest(t, partition, raw))
}

// produceWith leaves out two listed differences that would recur in many steps: the
// time of a repeated batch, and the log start given with an invalid one.
func (s *script) produceWith(req *kmsg.ProduceRequest) {
	for _, answered := range s.ask(req).(*kmsg.ProduceResponse).Topics {
		p := &answered.Partitions[0]
		if p.LogAppendTime >= past && p.LogAppendTime < past+day {
			p.LogAppendTime = -1
		}
		if !slices.Contains([]int16{0, kerr.OutOfOrderSequenceNumber.Code, kerr.InvalidProducerEpoch.Code}, p.ErrorCode) {
			p.LogStartOffset = -1
		}
	}
}

func (s *script) newProducer(name string) int64 {
	ask := func() int64 {
		return s.ask(kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse).ProducerID
	}
	s.await("Kafka's first block of ids", func() bool { return ask() >= 0 })
	id := ask()
	s.alias(id, name)
	return id
}

func from(partition int32, offset int64) kmsg.FetchRequestTopicPartition {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 4<<20
	return p
}

// fetchRequest uses no session, and does not wait.
func fetchRequest(t topic, partitions ...kmsg.FetchRequestTopicPartition) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	if len(partitions) > 0 {
		req.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
	}
	return req
}

func (s *script) fetch(t topic, partition int32, offset int64) {
	s.ask(fetchRequest(t, from(partition, offset)))
}

func listOffsetsRequest(t topic, partition int32, time int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: timeoutMillis, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: t.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
			{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: time, MaxNumOffsets: 1},
		}},
	}}
}

func (s *script) listOffset(t topic, partition int32, time int64) kmsg.ListOffsetsResponseTopicPartition {
	return s.ask(listOffsetsRequest(t, partition, time)).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
}

func (s *script) deleteRecords(t topic, partition int32, before int64) {
	s.ask(&kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: before}}},
	}})
}
