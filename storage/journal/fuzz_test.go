package journal

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"varve/storage/codec"
)

func FuzzEntry(f *testing.F) {
	f.Add(codec.Append(nil, &entry{Position: 1, Inline: []byte("inline"), Commands: []command{
		joining(1, 0, 0), {Proposer: 1, Counter: 1, Payload: []byte("payload"), InlineSize: 6}, {Kind: raiseCommand, Counter: 1},
	}}))
	f.Fuzz(func(t *testing.T, value []byte) {
		object := append([]byte(entryFormat.Magic+"\x00\x01"), value...)
		e, err := openEntry(binary.BigEndian.AppendUint32(object, codec.Checksum(0, object)))
		if err != nil {
			return
		}
		for _, c := range new(head).admit(e).Commands {
			if c.InlineStart < codec.PrefixSize || c.InlineStart+c.InlineSize > int64(len(object)) {
				t.Fatalf("inline bytes at %d+%d in an entry of %d", c.InlineStart, c.InlineSize, len(object))
			}
		}
	})
}

// FuzzValues covers the head and every message between peers.
func FuzzValues(f *testing.F) {
	samples := []codec.Value{
		&head{Position: 9, Claims: []Position{1, 5}, Members: []member{{Incarnation: 1}}},
		&member{contact: contact{Address: "host:6092"}, Attempt: 1},
		&parcel{command{Payload: []byte("payload"), InlineSize: 6}, []byte("inline")},
		&proof{3, 4},
		new(number),
		&call{1, "service", []byte("body"), "failure"},
	}
	for _, sample := range samples {
		f.Add(codec.Append(nil, sample))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, sample := range samples {
			blank := func() codec.Value { return reflect.New(reflect.TypeOf(sample).Elem()).Interface().(codec.Value) }
			first, second := blank(), blank()
			if codec.Decode(b, first) != nil {
				continue
			}
			if err := codec.Decode(codec.Append(nil, first), second); err != nil || !reflect.DeepEqual(first, second) {
				t.Fatalf("%+v came back as %+v, %v", first, second, err)
			}
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	header, snapshot := checkpointHeader{Position: 7}, bytes.Repeat([]byte("state "), 100)
	file, err := os.Create(filepath.Join(f.TempDir(), "checkpoint"))
	if err != nil {
		f.Fatal(err)
	}
	defer file.Close()
	if _, err := writeCheckpoint(file, header, func(w io.Writer) error { _, err := w.Write(snapshot); return err }); err != nil {
		f.Fatal(err)
	}
	intact, err := os.ReadFile(file.Name())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(intact)
	f.Add(intact[:len(intact)-1])
	f.Fuzz(func(t *testing.T, object []byte) {
		got := make([]byte, len(snapshot))
		err := openCheckpoint(bytes.NewReader(object), header, func(r io.Reader) error { _, err := io.ReadFull(r, got); return err })
		if (err == nil) != bytes.Equal(got, snapshot) {
			t.Fatalf("read %q with the error %v", got, err)
		}
	})
}

func FuzzNumberedKey(f *testing.F) {
	f.Add(EntryKey(7))
	f.Add(entryFolder + "7")
	f.Fuzz(func(t *testing.T, key string) {
		if p, ours := parseNumberedKey(entryFolder, key); ours && EntryKey(p) != key {
			t.Fatalf("%q was taken for entry %d", key, p)
		}
	})
}
