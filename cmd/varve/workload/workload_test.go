package workload

import (
	"bytes"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestPayloadsFollowTheirSeedAndCompressAsPromised(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, kind := range map[string]struct {
		make        func(uint64, int) Payloads
		least, most float64
	}{"random": {Random, 0.99, 1.01}, "events": {Events, 0.15, 0.5}} {
		p := kind.make(1, 1024)
		if !bytes.Equal(p.Bytes, kind.make(1, 1024).Bytes) || bytes.Equal(p.Bytes, kind.make(2, 1024).Bytes) {
			t.Errorf("%s payloads do not follow their seed", name)
		}
		if share := float64(len(encoder.EncodeAll(p.Bytes[:1<<20], nil))) / (1 << 20); share < kind.least || share > kind.most {
			t.Errorf("%s payloads shrink to %.2f, want %v to %v", name, share, kind.least, kind.most)
		}
	}
}

func TestCursorFindsEveryWayOfReadingWrongly(t *testing.T) {
	payloads := Random(1, 100)
	for name, spoil := range map[string]func(r []kgo.Record) []kgo.Record{
		"intact":   func(r []kgo.Record) []kgo.Record { return r },
		"lost":     func(r []kgo.Record) []kgo.Record { return r[:5] },
		"skipped":  func(r []kgo.Record) []kgo.Record { return r[1:] },
		"repeated": func(r []kgo.Record) []kgo.Record { return append(r, kgo.Record{Offset: 3, Value: r[0].Value}) },
		"swapped":  func(r []kgo.Record) []kgo.Record { r[0].Value, r[2].Value = r[2].Value, r[0].Value; return r },
		"moved":    func(r []kgo.Record) []kgo.Record { r[0].Value, r[1].Value = r[1].Value, r[0].Value; return r },
		"damaged":  func(r []kgo.Record) []kgo.Record { r[3].Value[99]++; return r },
		"cut":      func(r []kgo.Record) []kgo.Record { r[3].Value = nil; return r },
		"strayed":  func(r []kgo.Record) []kgo.Record { r[3].Partition = 2; return r },
	} {
		topic := &Topic{Partitions: 2, Payloads: payloads, Sent: NewTally()}
		records := make([]kgo.Record, 6)
		for i := range records {
			records[i] = kgo.Record{Partition: int32(i % 2), Offset: int64(i / 2), Value: slices.Clone(payloads.At(i))}
			topic.Sent.Add(&records[i])
		}
		cursor := topic.Start()
		refused := slices.ContainsFunc(spoil(records), func(r kgo.Record) bool { return cursor.Pass(&r) != nil })
		if noticed := refused || cursor.Verify() != nil; noticed != (name != "intact") {
			t.Errorf("%s: a fault was noticed: %t", name, noticed)
		}
	}
}
