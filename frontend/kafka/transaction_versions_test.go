package kafka

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

// txn is a transactional producer that makes one request at a time.
type txn struct {
	*client
	name      string
	id        int64
	epoch     int16
	sequences map[place]int32
}

type place struct {
	topic     string
	partition int32
}

func initRequest(v int16, name string, id int64, epoch int16) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: v, TransactionalID: &name, TransactionTimeoutMillis: 60_000, ProducerID: id, ProducerEpoch: epoch}
}

// transactor takes a transactional id from whoever has it.
func (c *client) transactor(name string) *txn {
	c.t.Helper()
	resp := c.do(initRequest(5, name, -1, -1)).(*kmsg.InitProducerIDResponse)
	hasCode(c.t, resp.ErrorCode, nil)
	return &txn{c, name, resp.ProducerID, resp.ProducerEpoch, map[place]int32{}}
}

func (x *txn) addPartitions(v int16, in topic, partitions ...int32) []kmsg.AddPartitionsToTxnResponseTopicPartition {
	return x.do(&kmsg.AddPartitionsToTxnRequest{Version: v, TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: in.name, Partitions: partitions}},
	}).(*kmsg.AddPartitionsToTxnResponse).Topics[0].Partitions
}

func (x *txn) addOffsets(v int16, group string) int16 {
	req := &kmsg.AddOffsetsToTxnRequest{Version: v, TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: group}
	return x.do(req).(*kmsg.AddOffsetsToTxnResponse).ErrorCode
}

// write sends a record to each of a topic's first partitions, and gives the first's answer.
func (x *txn) write(v int16, in topic, values ...string) kmsg.ProduceResponseTopicPartition {
	var batches [][]byte
	for i, value := range values {
		batches = append(batches, batch.Build([]batch.Record{{Timestamp: time.Now().UnixMilli(), Value: []byte(value)}}, batch.BuildOptions{
			Idempotent: true, Transactional: true, ProducerID: x.id, ProducerEpoch: x.epoch, BaseSequence: x.sequences[place{in.name, int32(i)}],
		}))
	}
	req := produceRequest(v, in, batches...)
	req.TransactionID = &x.name
	answers := produced(x.do(req))
	for _, p := range answers {
		if p.ErrorCode == 0 {
			x.sequences[place{in.name, p.Partition}]++
		}
	}
	return answers[0]
}

// stage commits an offset in partition 0 as part of the transaction.
func (x *txn) stage(v int16, s seat, in topic, offset int64) int16 {
	return x.do(&kmsg.TxnOffsetCommitRequest{
		Version: v, TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: s.group, MemberID: s.member, Generation: s.epoch,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: in.name, TopicID: in.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}).(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
}

func (x *txn) end(v int16, commit bool) int16 {
	resp := x.do(&kmsg.EndTxnRequest{Version: v, TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit}).(*kmsg.EndTxnResponse)
	if v >= 5 && resp.ErrorCode == 0 {
		x.id, x.epoch, x.sequences = resp.ProducerID, resp.ProducerEpoch, map[place]int32{}
	}
	return resp.ErrorCode
}

// fencedIn is the code for a fenced producer in AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.
func fencedIn(v int16) *kerr.Error {
	if v < 2 {
		return kerr.InvalidProducerEpoch
	}
	return kerr.ProducerFenced
}

func checkAddPartitionsToTxn(c *client, v int16, in topic) {
	x := c.transactor("x")
	answers := x.addPartitions(v, in, 0, 1)
	hasCode(c.t, answers[0].ErrorCode, kerr.OperationNotAttempted)
	hasCode(c.t, answers[1].ErrorCode, kerr.UnknownTopicOrPartition)
	hasCode(c.t, x.write(9, in, "early").ErrorCode, kerr.InvalidTxnState)
	hasCode(c.t, x.addPartitions(v, in, 0)[0].ErrorCode, nil)
	equal(c.t, "offset", x.write(9, in, "added").BaseOffset, 3)
	c.transactor("x")
	hasCode(c.t, x.addPartitions(v, in, 0)[0].ErrorCode, fencedIn(v))
}

func checkAddOffsetsToTxn(c *client, v int16, in topic) {
	x := c.transactor("x")
	hasCode(c.t, x.stage(3, outsider("g"), in, 2), kerr.InvalidTxnState)
	hasCode(c.t, x.addOffsets(v, "g"), nil)
	hasCode(c.t, x.stage(3, outsider("g"), in, 2), nil)
	c.transactor("x")
	hasCode(c.t, x.addOffsets(v, "g"), fencedIn(v))
}

func checkEndTxn(c *client, v int16, in topic) {
	x := c.transactor("x")
	hasCode(c.t, x.end(v, true), kerr.InvalidTxnState)
	hasCode(c.t, x.write(12, in, "value").ErrorCode, nil)
	retry := *x
	hasCode(c.t, x.end(v, true), nil)
	equal(c.t, "has a new epoch", x.epoch > retry.epoch, v >= 5)
	hasCode(c.t, retry.end(v, false), kerr.InvalidTxnState)
	hasCode(c.t, retry.end(v, true), nil)
	equal(c.t, "the retry's epoch", retry.epoch, x.epoch)
	equal(c.t, "offset after the one marker", c.listOffset(5, in, -1).Offset, 5)
	c.transactor("x")
	hasCode(c.t, x.end(v, true), fencedIn(v))
}

func checkTxnOffsetCommit(c *client, v int16, in topic) {
	x, s := c.transactor("x"), c.settleAlone("g", in)
	if v < 5 {
		hasCode(c.t, x.addOffsets(3, "g"), nil)
	}
	if v >= 3 {
		hasCode(c.t, x.stage(v, seat{"g", s.member, s.epoch - 1}, in, 1), kerr.IllegalGeneration)
		hasCode(c.t, x.stage(v, seat{"g", "stranger", s.epoch}, in, 1), kerr.UnknownMemberID)
	}
	hasCode(c.t, x.stage(v, s, in, 2), nil)
	equal(c.t, "offset before the end", c.committed(7, "g", in).Offset, -1)
	hasCode(c.t, x.end(3, true), nil)
	equal(c.t, "offset after the end", c.committed(7, "g", in).Offset, 2)
	c.transactor("x")
	hasCode(c.t, x.stage(v, s, in, 3), kerr.InvalidProducerEpoch)
}

func checkDescribeTransactions(c *client, v int16, in topic) {
	x := c.transactor("x")
	describe := func() string {
		rows := c.do(&kmsg.DescribeTransactionsRequest{Version: v, TransactionalIDs: []string{"x", "absent"}}).(*kmsg.DescribeTransactionsResponse).TransactionStates
		hasCode(c.t, rows[1].ErrorCode, kerr.TransactionalIDNotFound)
		equal(c.t, "producer and timeout", [3]int64{rows[0].ProducerID, int64(rows[0].ProducerEpoch), int64(rows[0].TimeoutMillis)}, [3]int64{x.id, int64(x.epoch), 60_000})
		shown := fmt.Sprint(rows[0].State, " ", rows[0].StartTimestamp > 0)
		for _, t := range rows[0].Topics {
			shown += fmt.Sprint(" ", t.Topic, t.Partitions)
		}
		return shown
	}
	equal(c.t, "at first", describe(), "Empty false")
	x.write(12, in, "value")
	x.write(12, c.create("u", 2), "first", "second")
	equal(c.t, "while open", describe(), "Ongoing true t[0] u[0 1]")
	x.end(5, false)
	equal(c.t, "at last", describe(), "CompleteAbort true")
}

func checkListTransactions(c *client, v int16, in topic) {
	idle, open := c.transactor("idle"), c.transactor("open")
	open.write(12, in, "value")
	time.Sleep(time.Second)
	list := func(req kmsg.ListTransactionsRequest) (shown string) {
		if req.Version = v; req.DurationFilterMillis == 0 {
			req.DurationFilterMillis = -1
		}
		resp := c.do(&req).(*kmsg.ListTransactionsResponse)
		for _, row := range resp.TransactionStates {
			shown += row.TransactionalID + ":" + row.TransactionState + " "
		}
		return fmt.Sprint(shown, resp.UnknownStateFilters, resp.ErrorCode)
	}
	equal(c.t, "all", list(kmsg.ListTransactionsRequest{}), "idle:Empty open:Ongoing [] 0")
	equal(c.t, "by state", list(kmsg.ListTransactionsRequest{StateFilters: []string{"Ongoing", "Odd"}}), "open:Ongoing [Odd] 0")
	equal(c.t, "by producer", list(kmsg.ListTransactionsRequest{ProducerIDFilters: []int64{idle.id}}), "idle:Empty [] 0")
	if v >= 1 {
		equal(c.t, "older", list(kmsg.ListTransactionsRequest{ProducerIDFilters: []int64{open.id}, DurationFilterMillis: 500}), "open:Ongoing [] 0")
		equal(c.t, "younger", list(kmsg.ListTransactionsRequest{ProducerIDFilters: []int64{open.id}, DurationFilterMillis: 5000}), "[] 0")
	}
	if v >= 2 {
		equal(c.t, "by pattern", list(kmsg.ListTransactionsRequest{TransactionalIDPattern: new("op|id.*")}), "idle:Empty [] 0")
		equal(c.t, "bad pattern", list(kmsg.ListTransactionsRequest{TransactionalIDPattern: new("(")}), fmt.Sprint("[] ", kerr.InvalidRegularExpression.Code))
	}
}
