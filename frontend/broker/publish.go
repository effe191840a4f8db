package broker

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/index"
	"varve/protocol/batch"
	"varve/protocol/buffer"
)

// AnyPartition leaves the choice to Publish: by the key, as Kafka's Java client
// does, or at random. The keyless records of one call stay together.
const AnyPartition = -1

// NewRecord is a record to publish. A nil key or value is null, which differs from empty.
type NewRecord struct {
	Partition  int32 // or AnyPartition
	Timestamp  int64 // Unix milliseconds; zero stands for now
	Key, Value []byte
	Headers    []batch.Header
}

// Placed is where a record went, or why it was refused.
type Placed struct {
	Err       error
	Partition int32
	Offset    int64 // -1 with an error
	Timestamp int64 // as consumers will see it
}

// Publishing is records on their way to shared storage.
type Publishing struct {
	placed   []Placed // until Wait, each Offset counts from its batch's start
	batches  []Records
	members  []int32 // the records that were taken, batch after batch
	produced *Produced
	err      error
}

var builders = sync.Pool{New: func() any { return new(batch.Builder) }}

// Publish appends records to a topic, which it creates if need be, in order after
// the client's earlier ones. Each record is taken or refused by itself. It keeps
// none of the caller's memory, and blocks only for back-pressure or a topic that
// it does not know. Wait must be called.
func (c *Client) Publish(ctx context.Context, topic string, records []NewRecord) *Publishing {
	p := &Publishing{placed: make([]Placed, len(records))}
	var found TopicResult
	if found, p.err = c.topicFor(ctx, topic, records); p.err != nil {
		return p
	}
	if found.Err != nil {
		for i := range p.placed {
			p.placed[i] = Placed{Err: found.Err, Partition: records[i].Partition, Offset: -1}
		}
		return p
	}
	p.pack(found.Topic, records, p.route(found.Topic, records))
	p.produced = c.Produce(ctx, p.batches)
	return p
}

// topicFor takes a barrier only if the local index lacks the topic or a partition.
func (c *Client) topicFor(ctx context.Context, name string, records []NewRecord) (TopicResult, error) {
	t, err := c.findTopic(index.OpWrite, TopicRef{Name: name})
	if err == nil && !slices.ContainsFunc(records, func(r NewRecord) bool { return r.Partition >= t.Partitions }) {
		return TopicResult{Topic: t}, nil
	}
	found, err := c.topics(ctx, index.OpWrite, []TopicRef{{Name: name}}, true)
	if err != nil {
		return TopicResult{}, err
	}
	return found[0], nil
}

// route gives each record its partition and time, or refuses it. It returns the
// rest, ordered by partition.
func (p *Publishing) route(t *index.Topic, records []NewRecord) []int32 {
	now := time.Now().UnixMilli()
	rules, keyless := rulesAt(now, t.Policy), rand.Int32N(t.Partitions)
	byKey, keyed := kgo.StickyKeyPartitioner(nil).ForTopic(t.Name), new(kgo.Record)
	order := make([]int64, 0, len(records)) // a partition and an index each, which sort fast
	for i := range records {
		r, placed := &records[i], &p.placed[i]
		*placed = Placed{Partition: r.Partition, Offset: -1, Timestamp: cmp.Or(r.Timestamp, now)}
		if r.Partition == AnyPartition {
			if placed.Partition, keyed.Key = keyless, r.Key; r.Key != nil {
				placed.Partition = int32(byKey.Partition(keyed, int(t.Partitions)))
			}
		}
		if placed.Partition < 0 || placed.Partition >= t.Partitions {
			placed.Err = index.ErrUnknownPartition
		} else if placed.Err = rules.Check(r.Key, placed.Timestamp); placed.Err == nil {
			order = append(order, int64(placed.Partition)<<32|int64(i))
		}
	}
	slices.Sort(order)
	taken := make([]int32, len(order))
	for i, o := range order {
		taken[i] = int32(o)
	}
	return taken
}

// pack builds the fewest batches that the topic's size limit allows.
func (p *Publishing) pack(t *index.Topic, records []NewRecord, order []int32) {
	b, _ := builders.Get().(*batch.Builder)
	defer builders.Put(b)
	var partition, count int32
	finish := func() {
		if count > 0 {
			built := b.Finish(buffer.Get(batch.HeaderSize+b.Len()), count, batch.BuildOptions{})
			p.batches = append(p.batches, Records{Partition: PartitionRef{TopicRef{UUID: t.UUID}, partition}, Batch: built})
			count = 0
		}
	}
	limit := int(t.Policy.MaxBatchBytes)
	p.members = order[:0]
	for _, i := range order {
		placed := &p.placed[i]
		r := batch.Record{Timestamp: placed.Timestamp, Key: records[i].Key, Value: records[i].Value, Headers: records[i].Headers}
		if count == 0 || placed.Partition != partition || b.SizeWith(&r) > limit {
			finish()
			if size := b.SizeWith(&r); size > limit {
				placed.Err = fmt.Errorf("%w: the record takes %d bytes, and the topic's max.message.bytes is %d", batch.ErrTooLarge, size, limit)
				continue
			}
		}
		b.Add(r, count)
		placed.Offset, partition, count, p.members = int64(count), placed.Partition, count+1, append(p.members, i)
	}
	finish()
}

// Wait gives one answer for each record, once they are in shared storage or
// refused. With an error, any of them may or may not have been stored. Call it once.
func (p *Publishing) Wait() ([]Placed, error) {
	if p.produced == nil {
		return p.placed, p.err
	}
	appended, err := p.produced.Wait()
	members := p.members
	for i, sent := range p.batches {
		count := batch.Batch(sent.Batch).Count()
		for _, member := range members[:count] {
			placed := &p.placed[member]
			placed.Offset += appended[i].Offset
			placed.Timestamp = cmp.Or(appended[i].AppendTime, placed.Timestamp)
			if placed.Err = cmp.Or(err, appended[i].Err); placed.Err != nil {
				placed.Offset = -1
			}
		}
		members = members[count:]
		buffer.Put(sent.Batch)
	}
	return p.placed, err
}
