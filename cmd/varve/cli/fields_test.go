package cli

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"varve/frontend/diagnose"
	"varve/index"
	"varve/protocol/batch"
	"varve/storage/cluster"
	"varve/storage/codec"
	"varve/storage/segment"
)

// showSafely fails unless a part is one harmless line in either format.
func showSafely(t *testing.T) func(string, any) error {
	return func(part string, fields any) error {
		for _, asJSON := range []bool{false, true} {
			line := strings.TrimSuffix(string(appendPart(nil, part, fields, asJSON)), "\n")
			if Printable(line) != line || asJSON && !json.Valid([]byte(line)) {
				t.Errorf("printed %q", line)
			}
		}
		return nil
	}
}

func TestAUsersNameIsEscapedAndItsSecretsAreOnlyCounted(t *testing.T) {
	secret := []byte("sixteen bytes...")
	_, command := index.Decode(index.Encode(&index.AlterUser{
		Name: "a\x1b[2J\n\xff", Changes: []index.Verifier{{Hash: index.SHA256, Salt: secret, StoredKey: secret, ServerKey: secret}}, Secret: [32]byte{1},
	}))
	want := `command name="a\x1b[2J\n\xff" changes=[{hash=1 iterations=0 salt="16 bytes" stored_key="16 bytes" server_key="16 bytes"}] first_admin=false secret="32 bytes"` + "\n"
	if got := string(appendPart(nil, "command", command, false)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestInspectShowsWhichBatchIsDamaged(t *testing.T) {
	object := storedSegment()
	object[len(object)-2] ^= 1
	var lines []byte
	err := diagnose.Inspect(bytes.NewReader(object), func(part string, fields any) error {
		lines = appendPart(lines, part, fields, false)
		return nil
	})
	if got := string(lines); err == nil || !strings.Contains(got, "intact=true\n") || !strings.HasSuffix(got, "intact=false\n") {
		t.Errorf("got %v after:\n%s", err, got)
	}
}

func storedSegment() []byte {
	id := segment.InlineAt(7) // whose batches need no stamp
	records := batch.Build([]batch.Record{{Value: []byte("value")}}, batch.BuildOptions{})
	return slices.Concat(segment.Header(cluster.ID{1}, id), records, records)
}

func FuzzCommandsArePrintedSafely(f *testing.F) {
	f.Add(index.Encode(&index.AlterUser{Name: "\u202e\"\xff"}))
	f.Add(index.Encode(&index.Condemn{Segments: []segment.ID{segment.InlineAt(1), segment.MarkerOf(1, 2, true)}}))
	for tag := range byte(30) {
		for size := range 40 {
			f.Add(append([]byte{tag}, make([]byte, size)...))
		}
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		name, command := index.Decode(payload)
		_ = showSafely(t)("command", struct {
			Name string
			Body any
		}{name, command})
	})
}

// FuzzInspect tries each input as it is, and with a checksum that holds.
func FuzzInspect(f *testing.F) {
	f.Add(storedSegment())
	for magic, size := range map[string]int{"VRVM": 18, "VRVK": 32, "VRVF": 24, "VRVJ": 71, "VRVC": 24} {
		f.Add(append([]byte(magic+"\x00\x01"), make([]byte, size)...))
	}
	f.Fuzz(func(t *testing.T, object []byte) {
		sum := binary.BigEndian.AppendUint32(nil, codec.Checksum(0, object))
		_ = diagnose.Inspect(bytes.NewReader(object), showSafely(t))
		_ = diagnose.Inspect(io.MultiReader(bytes.NewReader(object), bytes.NewReader(sum)), showSafely(t))
	})
}
