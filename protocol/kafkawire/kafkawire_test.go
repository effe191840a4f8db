package kafkawire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/buffer"
)

func encode(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, 7)
}

func produce(version int16, partitions, bytesEach int) *kmsg.ProduceRequest {
	p := kmsg.ProduceRequestTopicPartition{Records: bytes.Repeat([]byte("r"), bytesEach)}
	return &kmsg.ProduceRequest{Version: version, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: slices.Repeat([]kmsg.ProduceRequestTopicPartition{p}, partitions)},
	}}
}

// read decodes one request and reports each reservation made for it.
func read(r *Reader) (req kmsg.Request, reserved []int, err error) {
	h, err := r.Header()
	if err == nil {
		err = h.CheckSize()
	}
	if err != nil {
		return nil, nil, err
	}
	frame, err := r.Take(h.Size, func(n int) error { reserved = append(reserved, n); return nil })
	if err == nil {
		req, err = Decode(h, frame, free)
	}
	return req, reserved, err
}

func free(int) error { return nil }

func sum(ns []int) (total int) {
	for _, n := range ns {
		total += n
	}
	return total
}

func TestMemoryFollowsBytesThatArrived(t *testing.T) {
	for _, sent := range []int{12, 20_000, 1 << 20} {
		data := binary.BigEndian.AppendUint32(nil, MaxProduceBytes)
		_, reserved, err := read(NewReader(bytes.NewReader(append(data, make([]byte, sent)...))))
		if !errors.Is(err, io.ErrUnexpectedEOF) || sum(reserved) > buffer.Growth*sent {
			t.Errorf("%d bytes sent: reserved %v, error %v", sent, reserved, err)
		}
	}
}

func TestSteadyFramesAreAllocatedOnce(t *testing.T) {
	wire := encode(produce(9, 1, 2<<20))
	r := NewReader(bytes.NewReader(slices.Repeat(wire, 3)))
	for i := range 3 {
		req, reserved, err := read(r)
		if err != nil || !bytes.Equal(encode(req), wire) {
			t.Fatalf("frame %d changed: %v", i, err)
		}
		if sum(reserved) != len(wire)-sizeBytes || i > 0 && len(reserved) != 1 {
			t.Fatalf("frame %d reserved %v", i, reserved)
		}
	}
	if _, err := r.Header(); !errors.Is(err, io.EOF) {
		t.Fatalf("at the end: %v", err)
	}
}

func TestProduceElementsAreBounded(t *testing.T) {
	for version := range int16(14) {
		for partitions, want := range map[int]error{MaxProduceElements - 1: nil, MaxProduceElements: ErrMalformed} {
			_, _, err := read(NewReader(bytes.NewReader(encode(produce(version, partitions, 1)))))
			if !errors.Is(err, want) {
				t.Errorf("v%d, %d partitions: got %v, want %v", version, partitions, err, want)
			}
		}
	}
}

func TestLyingCountsAreRefused(t *testing.T) {
	const header = "\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff"
	const huge = "\xff\xff\xff\xff\x07"
	for name, rest := range map[string]string{
		"header tags": huge,
		"topics":      "\x00" + huge,
		"body tags":   "\x00\x01\x00\x00\x00" + huge,
	} {
		if _, err := Decode(Header{Key: int16(kmsg.Metadata), Version: 9}, []byte(header+rest), free); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestFetchEncodingEqualsKmsg(t *testing.T) {
	runs := [][][]byte{{[]byte("one"), bytes.Repeat([]byte("two"), 100)}, nil, {[]byte("three")}}
	partitions := make([]kmsg.FetchResponseTopicPartition, len(runs))
	for i := range partitions {
		p := &partitions[i]
		p.Default()
		p.Partition, p.ErrorCode, p.HighWatermark, p.LastStableOffset, p.LogStartOffset = int32(i), 1, 9, 8, 2
		p.RecordBatches = bytes.Join(runs[i], nil)
	}
	partitions[0].AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 4, FirstOffset: 5}}
	resp := &kmsg.FetchResponse{ThrottleMillis: 3, ErrorCode: 6, SessionID: 7, Topics: []kmsg.FetchResponseTopic{
		{Topic: "a", TopicID: [16]byte{1}, Partitions: partitions[:2]},
		{Topic: "b", TopicID: [16]byte{2}, Partitions: partitions[2:]},
	}}
	var ours, theirs Writer
	for resp.Version = 4; resp.Version <= resp.MaxVersion(); resp.Version++ {
		for id := range int32(2) {
			ours.AppendFetch(id, resp, func(i int) [][]byte { return runs[i] })
			if err := theirs.Append(id, resp); err != nil {
				t.Fatal(err)
			}
		}
		var got, want bytes.Buffer
		if err := errors.Join(ours.Flush(&got), theirs.Flush(&want)); err != nil || !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Fatalf("v%d: %v\n got %x\nwant %x", resp.Version, err, got.Bytes(), want.Bytes())
		}
	}
}

func FuzzPeekClientID(f *testing.F) {
	f.Add(encode(produce(3, 2, 10)), uint8(2))
	f.Fuzz(func(t *testing.T, data []byte, limit uint8) {
		r := NewReader(bytes.NewReader(data))
		h, err := r.Header()
		if err != nil {
			return
		}
		got, _ := r.PeekClientID(h.Size, int(limit))
		if _, _, err := read(NewReader(bytes.NewReader(data))); err == nil {
			if want := ClientID(data[sizeBytes:]); string(got) != want[:min(len(want), int(limit))] {
				t.Fatalf("peeked %q of %q", got, want)
			}
		}
	})
}

func FuzzRequest(f *testing.F) {
	f.Add(encode(produce(3, 2, 10)))
	f.Add(encode(produce(13, 2, 10)))
	f.Add(encode(&kmsg.FetchRequest{Version: 12, Topics: make([]kmsg.FetchRequestTopic, 2)}))
	f.Fuzz(func(t *testing.T, data []byte) {
		req, reserved, err := read(NewReader(bytes.NewReader(data)))
		if sum(reserved) > buffer.Growth*len(data) {
			t.Fatalf("reserved %v for %d bytes", reserved, len(data))
		}
		if err != nil {
			return
		}
		if _, _, err := read(NewReader(bytes.NewReader(encode(req)))); err != nil && len(data) < MaxProduceElements {
			t.Fatalf("its own encoding is refused: %v", err)
		}
	})
}
