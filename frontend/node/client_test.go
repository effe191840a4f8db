package node_test

import (
	"fmt"
	"strings"
	"time"

	"varve/frontend/broker"
	"varve/protocol/batch"
)

type partition = broker.PartitionRef

// createTopic takes settings as pairs of name and value.
func (f *frontend) createTopic(name string, count int32, settings ...string) (partitions []partition) {
	f.t.Helper()
	spec := broker.TopicSpec{Name: name, Partitions: count, Settings: map[string]string{}}
	for i := 0; i < len(settings); i += 2 {
		spec.Settings[settings[i]] = settings[i+1]
	}
	created, err := f.CreateTopics(f.t.Context(), []broker.TopicSpec{spec}, false)
	must(f.t, err)
	must(f.t, created[0].Err)
	for number := range count {
		p := partition{Topic: broker.TopicRef{Name: name}, Number: number}
		partitions, f.acknowledged[p] = append(partitions, p), map[int64]string{}
	}
	return partitions
}

func (f *frontend) deleteTopic(p partition) {
	deleted, err := f.DeleteTopics(f.t.Context(), []broker.TopicRef{p.Topic})
	must(f.t, err)
	must(f.t, deleted[0].Err)
}

// record has a value like no other, and the present time.
func (c *cluster) record(size int) batch.Record {
	c.sent++
	name := fmt.Sprintf("<%d>", c.sent)
	return batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(name + strings.Repeat(".", max(0, size-len(name))))}
}

func batchFor(p partition, records ...batch.Record) broker.Records {
	return broker.Records{Partition: p, Batch: batch.Build(records, batch.BuildOptions{})}
}

// submit begins a produce. The function that it gives waits for the answer, and
// notes the records that were acknowledged.
func (f *frontend) submit(batches ...broker.Records) func() ([]broker.Appended, error) {
	produced := f.Produce(f.t.Context(), batches)
	return func() ([]broker.Appended, error) {
		results, err := produced.Wait()
		for i := 0; i < len(results) && err == nil; i++ {
			for r := range batch.Batch(batches[i].Batch).Records() {
				if results[i].Err == nil {
					f.acknowledged[batches[i].Partition][results[i].Offset+r.Offset] = string(r.Value)
				}
			}
		}
		return results, err
	}
}

// accepted waits for a produce that must succeed, and gives its first offset.
func (f *frontend) accepted(wait func() ([]broker.Appended, error)) int64 {
	f.t.Helper()
	results, err := wait()
	must(f.t, err)
	for _, r := range results {
		must(f.t, r.Err)
	}
	return results[0].Offset
}

// write sends rounds of requests, each with one record for each partition.
func (f *frontend) write(rounds, size int, partitions ...partition) {
	f.t.Helper()
	for range rounds {
		var batches []broker.Records
		for _, p := range partitions {
			batches = append(batches, batchFor(p, f.record(size)))
		}
		f.accepted(f.submit(batches...))
	}
}

// from asks for up to limit bytes of each partition, from one offset.
func from(offset int64, limit int, partitions ...partition) broker.FetchRequest {
	request := broker.FetchRequest{MinBytes: 1, MaxBytes: 1 << 20, MaxWait: time.Second}
	for _, p := range partitions {
		request.Partitions = append(request.Partitions, broker.FetchPartition{Partition: p, Offset: offset, MaxBytes: limit})
	}
	return request
}

func (f *frontend) fetch(request broker.FetchRequest) []broker.Fetched {
	f.t.Helper()
	fetched, err := f.Fetch(f.t.Context(), request)
	must(f.t, err)
	return fetched
}

// advance checks an answer against what was acknowledged, moves the request past
// it, and gives the number of new records.
func (f *frontend) advance(request broker.FetchRequest, fetched []broker.Fetched) (records int) {
	f.t.Helper()
	defer broker.Release(fetched)
	for i, answer := range fetched {
		must(f.t, answer.Err)
		at := &request.Partitions[i]
		for rest := answer.Batches; len(rest) > 0; {
			first, after, err := batch.Next(rest)
			must(f.t, err)
			for r, err := range first.Records() {
				must(f.t, err)
				if want := f.acknowledged[at.Partition][r.Offset]; r.Offset > at.Offset || string(r.Value) != want {
					f.t.Fatalf("%v at offset %d: got %.12q at %d, where %.12q was acknowledged", at.Partition, at.Offset, r.Value, r.Offset, want)
				}
				if r.Offset == at.Offset {
					at.Offset, records = at.Offset+1, records+1
				}
			}
			rest = after
		}
	}
	return records
}

// readAll checks that partitions hold, from their starts, just what was acknowledged.
func (f *frontend) readAll(limit int, partitions ...partition) {
	f.t.Helper()
	request, left := from(0, limit, partitions...), 0
	for i, start := range f.offsets(broker.Earliest, partitions...) {
		request.Partitions[i].Offset = start.Offset
		left += len(f.acknowledged[partitions[i]]) - int(start.Offset)
	}
	for i, end := range f.offsets(broker.Latest, partitions...) {
		equal(f.t, "end", end.Offset, int64(len(f.acknowledged[partitions[i]])))
	}
	for left > 0 {
		records := f.advance(request, f.fetch(request))
		if left -= records; records == 0 {
			f.t.Fatalf("an empty answer with %d records left", left)
		}
	}
}

func (f *frontend) offsets(time int64, partitions ...partition) []broker.FoundOffset {
	f.t.Helper()
	var queries []broker.OffsetQuery
	for _, p := range partitions {
		queries = append(queries, broker.OffsetQuery{Partition: p, Time: time})
	}
	found, err := f.ListOffsets(f.t.Context(), queries)
	must(f.t, err)
	return found
}

func (f *frontend) offset(time int64, p partition) int64 {
	f.t.Helper()
	found := f.offsets(time, p)[0]
	must(f.t, found.Err)
	return found.Offset
}

func (f *frontend) trim(p partition, start int64) {
	f.t.Helper()
	cut, err := f.DeleteRecords(f.t.Context(), []broker.Cut{{Partition: p, Offset: start}})
	must(f.t, err)
	must(f.t, cut[0].Err)
}
