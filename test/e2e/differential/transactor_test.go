//go:build e2e

package differential

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const readCommitted = 1

// beforeKIP890 holds the last versions in which a producer adds partitions and
// groups to its transaction itself, and keeps its epoch from one to the next.
var beforeKIP890 = map[kmsg.Key]int16{kmsg.Produce: 11, kmsg.EndTxn: 4, kmsg.TxnOffsetCommit: 4}

// transactor is a transactional producer.
type transactor struct {
	*script
	id        string
	kip890    bool
	topic     topic
	producer  int64
	epoch     int16
	sequences map[int32]int32 // the next, by partition
}

// transactor begins a step with a new transactional id, which has a topic of two partitions to itself.
func (s *script) transactor(kip890 bool, name string) *transactor {
	s.step("set up %s", name)
	s.newProducer("idempotent") // which uses up id 0, the value of a field that is not set
	// Markers are years newer than the records. Kafka would start a file for them, and a fetch reads only one.
	t := s.create(name, 2, "segment.ms=9000000000000")
	p := &transactor{script: s, id: s.name(name), kip890: kip890, topic: t, producer: -1, epoch: -1}
	s.await("a transaction coordinator", func() bool {
		s.ask(&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{p.id}, CoordinatorType: 1})
		return p.describe().ErrorCode == kerr.TransactionalIDNotFound.Code
	})
	p.init()
	return p
}

// copy gives a producer that stays as this one is now.
func (p transactor) copy() *transactor {
	p.sequences = maps.Clone(p.sequences)
	return &p
}

// successor is a new process with the same transactional id.
func (p transactor) successor() *transactor {
	p.producer, p.epoch = -1, -1
	return &p
}

func (p *transactor) describe() kmsg.DescribeTransactionsResponseTransactionState {
	return p.ask(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.id}}).(*kmsg.DescribeTransactionsResponse).TransactionStates[0]
}

// atRest waits for Kafka's markers, which follow its answer. On Varve it brings
// the frontend up to date, which might otherwise answer "try again".
func (p *transactor) atRest() {
	p.await("the markers", func() bool { return !strings.HasPrefix(p.describe().State, "Prepare") })
}

// speak runs requests in the producer's protocol, unless the step has fixed a version of that API.
func (p *transactor) speak(key kmsg.Key, requests func()) {
	p.atRest()
	defer p.atRest()
	if version, changed := beforeKIP890[key]; changed && !p.kip890 && (p.version == newest || p.key != key) {
		defer p.at(p.key, p.version)
		p.at(key, version)
	}
	requests()
}

func (p *transactor) request(req kmsg.Request) (resp kmsg.Response) {
	p.speak(kmsg.Key(req.Key()), func() { resp = p.ask(req) })
	return resp
}

func (p *transactor) initWithin(timeout int32) {
	resp := p.request(&kmsg.InitProducerIDRequest{
		TransactionalID: &p.id, TransactionTimeoutMillis: timeout, ProducerID: p.producer, ProducerEpoch: p.epoch,
	}).(*kmsg.InitProducerIDResponse)
	if resp.ErrorCode == 0 {
		p.producer, p.epoch, p.sequences = resp.ProducerID, resp.ProducerEpoch, map[int32]int32{}
		p.alias(p.producer, strings.TrimPrefix(p.id, p.prefix))
	}
}

func (p *transactor) init() { p.initWithin(10 * 60_000) }

func (p *transactor) addPartitions(partitions ...int32) {
	p.request(&kmsg.AddPartitionsToTxnRequest{
		TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.topic.name, Partitions: partitions}},
	})
}

func (p *transactor) addGroup(group string) {
	p.request(&kmsg.AddOffsetsToTxnRequest{TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Group: group})
}

// sendBatch sends two records, whether or not the partition is in a transaction.
func (p *transactor) sendBatch(partition, sequence int32) {
	raw := altered(sequenced(p.producer, p.epoch, sequence, 2), func(b *kmsg.RecordBatch) { b.Attributes |= transactional })
	req := produceRequest(p.topic, partition, raw)
	req.TransactionID = &p.id
	p.speak(kmsg.Produce, func() { p.produceWith(req) })
}

func (p *transactor) write(partitions ...int32) {
	if !p.kip890 {
		p.addPartitions(partitions...)
	}
	for _, partition := range partitions {
		p.sendBatch(partition, p.sequences[partition])
		p.sequences[partition] += 2
	}
}

func (p *transactor) stageRequest(group string, partition int32, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: p.topic.name, TopicID: p.topic.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: partition, Offset: offset, Metadata: new("note")},
		}}},
	}
}

func (p *transactor) stage(group string, offset int64) {
	if !p.kip890 {
		p.addGroup(group)
	}
	p.request(p.stageRequest(group, 0, offset))
}

func (p *transactor) end(commit bool) {
	resp := p.request(&kmsg.EndTxnRequest{TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Commit: commit}).(*kmsg.EndTxnResponse)
	if resp.ErrorCode == 0 && resp.Version >= 5 {
		p.producer, p.epoch, p.sequences = resp.ProducerID, resp.ProducerEpoch, map[int32]int32{}
	}
}

func (p *transactor) commit() { p.end(true) }
func (p *transactor) abort()  { p.end(false) }

// show compares what readers at each isolation level see of partition 0.
func (p *transactor) show() {
	for level := range int8(readCommitted + 1) {
		p.fetchAt(level, 0)
		ends := listOffsetsRequest(p.topic, 0, latest)
		ends.IsolationLevel = level
		p.ask(ends)
	}
}

func (p *transactor) fetchAt(level int8, offset int64) {
	req := fetchRequest(p.topic, from(0, offset))
	req.IsolationLevel = level
	p.ask(req)
}

func (p *transactor) showOffsets(group string) {
	for _, stable := range []bool{false, true} {
		req := offsetFetchRequest(group, &p.topic, 0, 1)
		req.RequireStable = stable
		p.ask(req)
	}
}

func (s *script) listTransactions(change func(*kmsg.ListTransactionsRequest)) {
	req := kmsg.NewPtrListTransactionsRequest()
	change(req)
	resp := s.ask(req).(*kmsg.ListTransactionsResponse)
	resp.TransactionStates = slices.DeleteFunc(resp.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
		return !strings.HasPrefix(t.TransactionalID, s.prefix)
	})
}
