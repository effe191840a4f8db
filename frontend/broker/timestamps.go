package broker

import (
	"math"
	"time"

	"varve/index"
	"varve/protocol/batch"
	"varve/tiering"
)

// admitBatch checks a producer's batch against its topic's policy, and stamps
// it in place if the topic keeps log-append time.
func admitBatch(records []byte, policy index.Policy, sender *batch.Sender) (batch.Batch, error) {
	now := time.Now().UnixMilli()
	rules := rulesAt(now, policy)
	rules.Sender = sender
	b, err := batch.Validate(records, int(policy.MaxBatchBytes), rules)
	if err == nil && policy.LogAppendTime {
		b.StampAppendTime(now)
	}
	return b, err
}

func rulesAt(now int64, policy index.Policy) batch.Rules {
	rules := batch.Rules{Window: batch.AnyTime, NeedKeys: policy.Compacts}
	if !policy.LogAppendTime {
		rules.Window = batch.Window{Earliest: now - policy.MaxBehindMillis, Latest: now + min(policy.MaxAheadMillis, math.MaxInt64-now)}
	}
	return rules
}

// appendTime gives the time that consumers will see on a stamped batch, or zero.
// For a producer's retry, that is the time of its first attempt.
func (b *Broker) appendTime(a *tiering.Append, offset index.Offset) int64 {
	if !a.Batch.LogAppendTime() {
		return 0
	}
	if first, known := b.index.SentTimestamp(a.Partition, a.Batch.ProducerID(), offset); known {
		return first
	}
	return a.Batch.MaxTimestamp()
}
