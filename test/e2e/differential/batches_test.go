//go:build e2e

package differential

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/batch"
)

// past is the time of most records. No broker's clock shows it.
const past = 1_700_000_000_000

// Bits of a batch's attributes.
const (
	logAppendTime = 0x08
	transactional = 0x10
	control       = 0x20
	deleteHorizon = 0x40
)

var codecs = []batch.Codec{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}

// recordsAt makes a record for each time.
func recordsAt(times ...int64) (records []batch.Record) {
	for i, time := range times {
		records = append(records, batch.Record{Timestamp: time, Key: []byte("key"), Value: fmt.Appendf(nil, "value %d", i)})
	}
	return records
}

func plain(times ...int64) []byte { return packed(batch.None, times...) }

func packed(codec batch.Codec, times ...int64) []byte {
	return batch.Build(recordsAt(times...), batch.BuildOptions{Codec: codec})
}

// sized makes a batch of exactly that many bytes.
func sized(size int) []byte {
	for n := size - batch.HeaderSize - 16; ; n++ {
		if b := batch.Build([]batch.Record{{Timestamp: past, Value: make([]byte, n)}}, batch.BuildOptions{}); len(b) >= size {
			return b
		}
	}
}

func sequenced(id int64, epoch int16, sequence int32, count int) []byte {
	return batch.Build(recordsAt(slices.Repeat([]int64{past}, count)...),
		batch.BuildOptions{Idempotent: true, ProducerID: id, ProducerEpoch: epoch, BaseSequence: sequence})
}

// altered changes a batch and then makes its length and CRC right.
func altered(raw []byte, change func(*kmsg.RecordBatch)) []byte {
	var b kmsg.RecordBatch
	if err := b.ReadFrom(slices.Clone(raw)); err != nil {
		panic(err)
	}
	change(&b)
	raw = b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

func overwritten(raw []byte, at int, with ...byte) []byte {
	raw = slices.Clone(raw)
	copy(raw[at:], with)
	return raw
}

// rawRecord encodes a record from the varints that follow its attributes.
func rawRecord(varints ...int64) []byte {
	body := []byte{0}
	for _, v := range varints {
		body = binary.AppendVarint(body, v)
	}
	return append(binary.AppendVarint(nil, int64(len(body))), body...)
}

func withRecords(records ...[]byte) []byte {
	return altered(plain(slices.Repeat([]int64{past}, len(records))...), func(b *kmsg.RecordBatch) { b.Records = slices.Concat(records...) })
}

func gzipped(raw []byte) []byte {
	return altered(raw, func(b *kmsg.RecordBatch) {
		gzip, err := kgo.DefaultCompressor(kgo.GzipCompression())
		if err != nil {
			panic(err)
		}
		b.Records, _ = gzip.Compress(new(bytes.Buffer), b.Records)
		b.Attributes |= int16(batch.Gzip)
	})
}

func messageV1() []byte {
	raw := (&kmsg.MessageV1{Magic: 1, Timestamp: past, Value: make([]byte, 64)}).AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[12:], crc32.ChecksumIEEE(raw[16:]))
	return raw
}

type oddBatch struct {
	name string
	raw  []byte
}

func oddFraming() []oddBatch {
	good := plain(past, past+1, past+2)
	return []oddBatch{
		{"no bytes", []byte{}}, // Kafka never answers null
		{"cut in its length", good[:10]},
		{"cut in its header", good[:40]},
		{"cut in its records", good[:len(good)-1]},
		{"followed by a scrap", slices.Concat(good, []byte{1, 2, 3})},
		{"followed by half a batch", slices.Concat(good, good[:70])},
		{"two batches", slices.Concat(good, good)},
		{"length zero", overwritten(good, 8, 0, 0, 0, 0)},
		{"length negative", overwritten(good, 8, 0xff, 0xff, 0xff, 0xff)},
		{"wrong CRC", overwritten(good, 17, 1, 2, 3, 4)},
		{"magic 1", messageV1()},
		{"magic 3", overwritten(good, 16, 3)},
		{"magic negative", overwritten(good, 16, 0xff)},
		{"at the size limit", sized(1048588)},
		{"over the size limit", sized(1048589)},
	}
}

func oddHeaders() (odd []oddBatch) {
	type header = kmsg.RecordBatch
	add := func(name string, change func(*header)) {
		odd = append(odd, oddBatch{name, altered(plain(past, past+2, past+1), change)})
	}
	add("base offset set", func(b *header) { b.FirstOffset = 7 })
	add("leader epoch set", func(b *header) { b.PartitionLeaderEpoch = 7 })
	add("no records", func(b *header) { b.NumRecords, b.LastOffsetDelta, b.Records = 0, -1, nil })
	add("count negative", func(b *header) { b.NumRecords = -1 })
	add("count too low", func(b *header) { b.NumRecords, b.LastOffsetDelta = 2, 1 })
	add("count too high", func(b *header) { b.NumRecords, b.LastOffsetDelta = 4, 3 })
	add("count huge", func(b *header) { b.NumRecords, b.LastOffsetDelta = math.MaxInt32, math.MaxInt32-1 })
	add("last delta too low", func(b *header) { b.LastOffsetDelta = 1 })
	add("last delta too high", func(b *header) { b.LastOffsetDelta = 5 })
	add("max timestamp unset", func(b *header) { b.MaxTimestamp = -1 })
	add("max timestamp too high", func(b *header) { b.MaxTimestamp = past + 100 })
	add("log-append time", func(b *header) { b.Attributes = logAppendTime })
	add("control", func(b *header) { b.Attributes = control })
	add("delete horizon", func(b *header) { b.Attributes = deleteHorizon })
	add("unused attribute", func(b *header) { b.Attributes = 0x100 })
	add("unknown codec", func(b *header) { b.Attributes = 5 })
	add("transactional without a producer", func(b *header) { b.Attributes = transactional })
	add("transactional outside a transaction", func(b *header) {
		b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = transactional, 7, 0, 0
	})
	add("producer id below -1", func(b *header) { b.ProducerID = -2 })
	add("producer without a sequence", func(b *header) { b.ProducerID, b.ProducerEpoch = 7, 0 })
	add("producer without an epoch", func(b *header) { b.ProducerID, b.FirstSequence = 7, 0 })
	add("sequence without a producer", func(b *header) { b.ProducerEpoch, b.FirstSequence = 0, 5 })
	return odd
}

func oddRecords() (odd []oddBatch) {
	for _, o := range []oddBatch{
		{"null and empty fields", batch.Build([]batch.Record{
			{Timestamp: past},
			{Timestamp: past, Key: []byte{}, Value: []byte{}},
			{Timestamp: past, Headers: []batch.Header{{Key: "a"}, {Key: "a", Value: []byte{}}, {Key: "", Value: []byte("b")}}},
		}, batch.BuildOptions{})},
		{"deltas out of order", withRecords(rawRecord(0, 1, -1, -1, 0), rawRecord(0, 0, -1, -1, 0))},
		{"deltas repeated", withRecords(rawRecord(0, 0, -1, -1, 0), rawRecord(0, 0, -1, -1, 0))},
		{"key past the record", withRecords(rawRecord(0, 0, 50, -1, 0))},
		{"key length below -1", withRecords(rawRecord(0, 0, -2, -1, 0))},
		{"header count negative", withRecords(rawRecord(0, 0, -1, -1, -1))},
		{"header key null", withRecords(rawRecord(0, 0, -1, -1, 1, -1, -1))},
		{"record too long", withRecords(rawRecord(0, 0, -1, -1, 0, 0))},
		{"record too short", withRecords(rawRecord(0, 0, -1))},
	} {
		odd = append(odd, o, oddBatch{o.name + ", gzip", gzipped(o.raw)})
	}
	for _, codec := range codecs[1:] {
		good := packed(codec, past, past+2, past+1)
		odd = append(odd,
			oddBatch{codec.String(), good},
			oddBatch{codec.String() + " undecodable", altered(good, func(b *kmsg.RecordBatch) { b.Records = []byte("\x09 is not compressed at all") })},
			oddBatch{codec.String() + " count too high", altered(good, func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 4, 3 })},
			oddBatch{codec.String() + " max timestamp unset", altered(good, func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 })},
		)
	}
	return append(odd, oddBatch{"xerial snappy", altered(plain(past), func(b *kmsg.RecordBatch) {
		b.Attributes, b.Records = int16(batch.Snappy), xerial.Encode(nil, b.Records)
	})})
}

// oddBatches gives each batch a partition, so that no answer depends on another.
func oddBatches(s *script) {
	odd := slices.Concat(oddFraming(), oddHeaders(), oddRecords())
	t := s.create("t", int32(len(odd)))
	for i, o := range odd {
		s.step("%s", o.name)
		s.produce(t, int32(i), o.raw)
		s.fetch(t, int32(i), 0)
		s.listOffset(t, int32(i), maxTimestamp)
	}
}

// fetchedBatch is what a consumer can tell about a batch, however it is compressed.
type fetchedBatch struct {
	Header  kmsg.RecordBatch
	Records []fetchedRecord
	Fault   string
}

type fetchedRecord struct {
	Offset, Timestamp   int64
	RecordKey, Value    []byte
	HeaderKeysAndValues string
}

// decodeBatches drops a last batch that is cut off, as consumers do.
func decodeBatches(raw []byte) (batches []fetchedBatch) {
	for {
		b, rest, err := batch.Next(raw)
		if err != nil {
			return batches
		}
		var f fetchedBatch
		if f.Header.ReadFrom(b) != nil || b.Verify() != nil {
			f.Fault = "corrupt"
		}
		f.Header.Length, f.Header.CRC, f.Header.Records = 0, 0, nil
		for r, err := range b.Records() {
			if err != nil {
				f.Fault = "undecodable"
			}
			f.Records = append(f.Records, fetchedRecord{
				r.Offset, r.Timestamp, bytes.Clone(r.Key), bytes.Clone(r.Value), fmt.Sprintf("%#v", r.Headers),
			})
		}
		batches, raw = append(batches, f), rest
	}
}
