package codec

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"testing"
)

type sample struct {
	Small  uint8
	Signed int16
	Near   int64
	Flag   bool
	Tag    [2]byte
	Blob   []byte
	Name   string
	Parts  []part
}

type part uint64

func (p *part) Code(c *Codec) { Uint(c, p) }

func (s *sample) Code(c *Codec) {
	Uint(c, &s.Small)
	Int(c, &s.Signed)
	Delta(c, &s.Near, 1000)
	Bool(c, &s.Flag)
	Fixed(c, s.Tag[:])
	Bytes(c, &s.Blob)
	String(c, &s.Name)
	List(c, &s.Parts)
}

var (
	testFormat = Format{Magic: "TEST", Version: 1}
	typical    = sample{200, -2, 1001, true, [2]byte{'i', 'd'}, []byte{0}, "name", []part{1, 300}}
	extreme    = sample{Small: math.MaxUint8, Signed: math.MinInt16, Near: math.MinInt64, Parts: []part{math.MaxUint64}}
)

func TestTheLayoutIsFixed(t *testing.T) {
	want := []byte("\xc8\x01" + "\x03" + "\x02" + "\x01" + "id" + "\x01\x00" + "\x04name" + "\x02\x01\xac\x02")
	if got := Append(nil, &typical); !bytes.Equal(got, want) {
		t.Errorf("got % x, want % x", got, want)
	}
	if got := Checksum(0, []byte("123456789")); got != 0xe3069283 {
		t.Errorf("the checksum %x is not CRC32C's check value", got)
	}
}

func TestValuesComeBack(t *testing.T) {
	for _, want := range []sample{{}, typical, extreme} {
		var got sample
		sealed := testFormat.Seal([]byte("before"), &want)
		if err := testFormat.Open(sealed[len("before"):], &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
	}
}

func TestMalformedValuesAreCorrupt(t *testing.T) {
	good, empty := Append(nil, &typical), Append(nil, &sample{})
	bad := [][]byte{
		append(bytes.Clone(good), 0),
		append([]byte("\x80\x02"), good[2:]...),                             // 256 in eight bits
		append(empty[:len(empty)-1], "\xff\xff\xff\xff\xff\xff\xff\x7f"...), // a list far longer than its bytes
	}
	for n := range good {
		bad = append(bad, good[:n])
	}
	for _, b := range bad {
		if err := Decode(b, new(sample)); !errors.Is(err, ErrCorrupt) {
			t.Errorf("% x: got %v", b, err)
		}
	}
}

func TestEveryFlippedBitIsCorruptAndOnlyAnIntactVersionIsNewer(t *testing.T) {
	sealed := testFormat.Seal(nil, &typical)
	for bit := range 8 * len(sealed) {
		flipped := bytes.Clone(sealed)
		flipped[bit/8] ^= 1 << (bit % 8)
		if err := testFormat.Open(flipped, new(sample)); !errors.Is(err, ErrCorrupt) {
			t.Errorf("bit %d: got %v", bit, err)
		}
	}
	if err := testFormat.Open(Format{"TEST", 2}.Seal(nil, &typical), new(sample)); !errors.Is(err, ErrNewer) {
		t.Errorf("version 2: got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Append(nil, &typical))
	f.Add(Append(nil, &extreme))
	f.Add(testFormat.Seal(nil, &typical))
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second sample
		if testFormat.Open(b, &first) != nil && Decode(b, &first) != nil {
			return
		}
		if err := Decode(Append(nil, &first), &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
