package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

var noRules = Rules{Window: AnyTime}

func sample() []Record {
	return []Record{
		{Timestamp: 1000, Key: []byte("k"), Value: []byte("a\x00b\n")},
		{Timestamp: 3000, Key: []byte{}, Headers: []Header{{"h", []byte("1")}, {"h", nil}, {"", []byte{}}}},
		{Timestamp: 500, Value: bytes.Repeat([]byte("v"), 300)},
	}
}

// reseal makes an edited batch's length and CRC right, so that deeper checks run.
func reseal(b Batch) Batch {
	binary.BigEndian.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
	b.seal(b.MaxTimestamp())
	return b
}

func TestRecordsSurviveEveryCodec(t *testing.T) {
	batches := map[string]Batch{}
	for _, codec := range codecs {
		batches[codec.String()] = Build(sample(), BuildOptions{Codec: codec})
	}
	java := Build(sample(), BuildOptions{})
	java = append(java[:HeaderSize:HeaderSize], xerial.Encode(nil, java[HeaderSize:])...)
	java[atAttributes+1] = byte(Snappy)
	batches["xerial"] = reseal(java)

	for name, b := range batches {
		b.Place(70)
		if _, err := Validate(b, len(b), noRules); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		want, seen := sample(), 0
		for got, err := range b.Records() {
			want[seen].Offset = int64(70 + seen)
			if len(got.Headers) == 0 {
				got.Headers = nil
			}
			if err != nil || !reflect.DeepEqual(got, want[seen]) {
				t.Fatalf("%s: got %+v, %v; want %+v", name, got, err, want[seen])
			}
			seen++
		}
		if seen != len(want) {
			t.Fatalf("%s: read %d records", name, seen)
		}
	}
}

func TestHeaderAgreesWithKmsg(t *testing.T) {
	b := Build(sample(), BuildOptions{Codec: LZ4, Idempotent: true, ProducerID: 7, ProducerEpoch: 8, BaseSequence: 9})
	b.Place(11)
	var k kmsg.RecordBatch
	if err := k.ReadFrom(b); err != nil {
		t.Fatal(err)
	}
	want := []any{int64(11), int32(3), int32(3), int64(3000), int64(7), int16(8), int32(9), LZ4}
	ours := []any{b.BaseOffset(), b.Span(), b.Count(), b.MaxTimestamp(), b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.Codec()}
	theirs := []any{k.FirstOffset, k.LastOffsetDelta + 1, k.NumRecords, k.MaxTimestamp, k.ProducerID, k.ProducerEpoch, k.FirstSequence, Codec(k.Attributes)}
	if !slices.Equal(ours, want) || !slices.Equal(theirs, want) {
		t.Fatalf("we read %v and kmsg %v; want %v", ours, theirs, want)
	}
}

func TestValidateRefuses(t *testing.T) {
	set := func(at int, v ...byte) func(Batch) Batch {
		return func(b Batch) Batch { copy(b[at:], v); return reseal(b) }
	}
	count := func(n byte) func(Batch) Batch {
		return func(b Batch) Batch { b[atLastDelta+3] = n - 1; return set(atCount+3, n)(b) }
	}
	for name, c := range map[string]struct {
		edit func(Batch) Batch
		want error
	}{
		"nothing":                 {func(Batch) Batch { return nil }, ErrInvalid},
		"no records":              {func(Batch) Batch { return Build(nil, BuildOptions{}) }, ErrInvalid},
		"cut off":                 {func(b Batch) Batch { return b[:len(b)-1] }, ErrInvalid},
		"negative length":         {func(b Batch) Batch { b[atLength] = 0xff; return b }, ErrCorrupt},
		"flipped bit":             {func(b Batch) Batch { b[len(b)-5] ^= 1; return b }, ErrCorrupt},
		"two batches":             {func(b Batch) Batch { return append(b, b...) }, ErrInvalid},
		"too large":               {func(b Batch) Batch { return reseal(append(b, make([]byte, 1000)...)) }, ErrTooLarge},
		"bytes after records":     {func(b Batch) Batch { return reseal(append(b, 0)) }, ErrInvalid},
		"old magic":               {set(atMagic, 1), ErrMagic},
		"unknown codec":           {set(atAttributes+1, 5), ErrCodec},
		"not gzip":                {set(atAttributes+1, byte(Gzip)), ErrInvalid},
		"control":                 {set(atAttributes+1, controlBit), ErrInvalid},
		"log-append time":         {set(atAttributes+1, logAppendTimeBit), ErrTimestamp},
		"anonymous transaction":   {set(atAttributes+1, transactionalBit), ErrInvalid},
		"producer sans sequence":  {set(atProducerID, 0), ErrInvalid},
		"span differs from count": {set(atLastDelta+3, 9), ErrInvalid},
		"count too high":          {count(4), ErrInvalid},
		"count too low":           {count(2), ErrInvalid},
		"wrong offset delta":      {set(HeaderSize+3, 2), ErrInvalid},
		"key overruns record":     {set(HeaderSize+4, 100), ErrInvalid},
	} {
		if _, err := Validate(c.edit(Build(sample(), BuildOptions{})), 1000, noRules); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestValidateCorrectsMaxTimestamp(t *testing.T) {
	b := Build(sample(), BuildOptions{Codec: Gzip})
	b.seal(-1)
	if _, err := Validate(b, len(b), noRules); err != nil || b.MaxTimestamp() != 3000 || b.Verify() != nil {
		t.Fatalf("error %v, max timestamp %d, CRC %v", err, b.MaxTimestamp(), b.Verify())
	}
}

func TestDecompressionIsBounded(t *testing.T) {
	zeros := make([]byte, MaxDecompressedBytes)
	for size, want := range map[int]error{usualBytes - 13: nil, usualBytes + 1: nil, len(zeros): ErrTooLarge} {
		for _, codec := range codecs[1:] {
			b := Build([]Record{{Value: zeros[:size]}}, BuildOptions{Codec: codec})
			if _, err := Validate(b, len(b), noRules); !errors.Is(err, want) {
				t.Errorf("%s, %d bytes: got %v, want %v", codec, size, err, want)
			}
		}
	}
}

func TestValidatingUncompressedAllocatesNothing(t *testing.T) {
	b := Build(sample(), BuildOptions{})
	if n := testing.AllocsPerRun(10, func() { _, _ = Validate(b, len(b), noRules) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func TestLogAppendTimeOverridesRecords(t *testing.T) {
	b := Build(sample(), BuildOptions{})
	b[atAttributes+1] |= logAppendTimeBit
	for r, err := range b.Records() {
		if err != nil || r.Timestamp != 3000 {
			t.Fatalf("timestamp %d, %v", r.Timestamp, err)
		}
	}
}

func TestNextTellsATornTail(t *testing.T) {
	b := Build(sample(), BuildOptions{})
	for n := range len(b) {
		if _, _, err := Next(b[:n]); !errors.Is(err, ErrTruncated) {
			t.Fatalf("%d bytes: %v", n, err)
		}
	}
}

func FuzzValidate(f *testing.F) {
	for _, codec := range codecs {
		f.Add([]byte(Build(sample(), BuildOptions{Codec: codec})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if first, rest, err := Next(data); err == nil && len(first)+len(rest) != len(data) {
			t.Fatal("Next lost bytes")
		}
		b := Batch(slices.Clone(data))
		if len(b) >= HeaderSize {
			reseal(b)
		}
		_, refused := Validate(b, 1<<20, noRules)
		var read int32
		for _, err := range b.Records() {
			if err == nil {
				read++
			}
		}
		if refused == nil && (read != b.Count() || b.Verify() != nil) {
			t.Fatalf("accepted, yet %d of %d records are readable; CRC: %v", read, b.Count(), b.Verify())
		}
	})
}
