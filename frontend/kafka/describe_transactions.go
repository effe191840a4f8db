package kafka

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/index"
)

// transactionStates holds Kafka's names, first for the states of
// index.TransactionState and then for those that never occur here.
var transactionStates = []string{"Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "PrepareCommit", "PrepareAbort", "PrepareEpochFence", "Dead"}

// describeTransactions answers DescribeTransactions.
func (c *call) describeTransactions(req *kmsg.DescribeTransactionsRequest) (kmsg.Response, error) {
	resp := &kmsg.DescribeTransactionsResponse{Version: req.Version}
	if len(req.TransactionalIDs) == 0 {
		return resp, nil
	}
	described, err := c.client.Transactions(c.link.Context, req.TransactionalIDs)
	for _, t := range described {
		row := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: t.ID}
		if t.Transaction == nil {
			row.ErrorCode = c.code(cmp.Or(t.Err, errTransactionalID))
		} else {
			row.State, row.TimeoutMillis, row.StartTimestamp = transactionStates[t.State], t.TimeoutMillis, -1
			if row.ProducerID, row.ProducerEpoch = t.Producer.ID, t.Producer.Epoch; t.State != index.NoTransaction {
				row.StartTimestamp = t.BeganAt
			}
			row.Topics = c.enlistedTopics(t.Partitions)
		}
		resp.TransactionStates = append(resp.TransactionStates, row)
	}
	return resp, err
}

func (c *call) enlistedTopics(partitions []index.Partition) (topics []kmsg.DescribeTransactionsResponseTransactionStateTopic) {
	for _, p := range partitions {
		name, exists := c.client.TopicName(p.Topic)
		if !exists {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != name {
			topics = append(topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: name})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Number)
	}
	return topics
}

// listTransactions answers ListTransactions.
//
//	v1 least duration · v2 pattern of ids
func (c *call) listTransactions(req *kmsg.ListTransactionsRequest) (kmsg.Response, error) {
	resp := &kmsg.ListTransactionsResponse{Version: req.Version}
	matches, err := idMatcher(orEmpty(req.TransactionalIDPattern))
	if err != nil {
		resp.ErrorCode = c.code(err)
		return resp, nil
	}
	for _, state := range req.StateFilters {
		if !slices.Contains(transactionStates, state) {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, state)
		}
	}
	slices.Sort(req.StateFilters)
	slices.Sort(req.ProducerIDFilters)
	all, err := c.client.Transactions(c.link.Context, nil)
	for _, t := range all {
		if t.Transaction != nil && passes(req.StateFilters, transactionStates[t.State]) && passes(req.ProducerIDFilters, t.Producer.ID) &&
			(req.DurationFilterMillis < 0 || time.Now().UnixMilli()-t.BeganAt > req.DurationFilterMillis) && matches(t.ID) {
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: t.ID, ProducerID: t.Producer.ID, TransactionState: transactionStates[t.State],
			})
		}
	}
	return resp, err
}

// passes reports whether a sorted filter is empty or has a value.
func passes[T cmp.Ordered](filter []T, value T) bool {
	_, found := slices.BinarySearch(filter, value)
	return found || len(filter) == 0
}

// idMatcher matches whole ids. An empty pattern matches all.
func idMatcher(pattern string) (func(string) bool, error) {
	if len(pattern) > index.MaxNameSize {
		return nil, errPattern
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, errPattern
	}
	compiled.Longest()
	return func(id string) bool {
		return pattern == "" || slices.Equal(compiled.FindStringIndex(id), []int{0, len(id)})
	}, nil
}
