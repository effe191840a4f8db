package index

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"testing"

	"varve/storage/codec"
	"varve/storage/journal"
)

// busyModel has had some of every command, which it gives.
func busyModel(t testing.TB) (m *model, commands []journal.Decided) {
	m = newModel(t, 1)
	for range 150 {
		entry, _ := m.step()
		commands = append(commands, entry.Commands...)
	}
	return m, commands
}

func FuzzApply(f *testing.F) {
	m, commands := busyModel(f)
	latest := map[byte]journal.Decided{}
	for _, c := range commands {
		latest[c.Payload[0]] = c
	}
	for _, tag := range slices.Sorted(maps.Keys(latest)) {
		f.Add(latest[tag].Payload, uint32(latest[tag].InlineSize))
	}
	f.Add(Encode(m.planSwap(m.archives+1, 2, m.someSegments(4)...)), uint32(0))
	f.Add(Encode(&Commit{Number: m.uploads + 1, Batches: []Batch{plain(Partition{m.lastTopic, 0})}}), uint32(0))
	f.Add(Encode(&GrowTopic{m.lastTopic, 9}), uint32(0))
	f.Add(Encode(&AlterSettings{ID: m.lastTopic, Changes: []SettingChange{{AppendItems, "a", "b,c", "b"}}}), uint32(0))
	for _, w := range m.writers {
		who, p := Transactor{w.name, w.producer, m.position}, Partition{m.lastTopic, 0}
		f.Add(Encode(&Commit{Number: m.uploads + 1, Batches: []Batch{inTransaction(who, p, Enlisting, 0)}}), uint32(0))
		f.Add(Encode(stageCommand(who, Enlisting, p, 1)), uint32(0))
		f.Add(Encode(&EndTransaction{Transactor: who, NewEpoch: true}), uint32(0))
	}
	f.Add(Encode(&ChangeACLs{ACLs: numberedACLs(3, "t")}), uint32(0))
	f.Add(Encode(setPassword("a", SHA256)), uint32(0))
	f.Add(Encode(&AlterQuota{Entity{User: Selector{Named, "a"}}, Rates{1, NoRate}}), uint32(0))
	f.Add(Encode(new(ExpireTransactions)), uint32(0))
	must(f, m.save())
	saved := m.state.db
	f.Fuzz(func(t *testing.T, payload []byte, inline uint32) {
		// Nothing is saved, so every input starts from the same state.
		s, err := newState(saved)
		must(t, err)
		fresh := &fixture{Index: &Index{state: s}, t: t, position: m.position, members: m.members}
		command := journal.Decided{Proposer: self, Payload: payload, InlineStart: 80, InlineSize: int64(inline)}
		fresh.enter(command, command)
		fresh.checkConsistent()
	})
}

func FuzzSnapshot(f *testing.F) {
	small := newFixture(f)
	small.commit(plain(small.createTopic("t", 1).Partition(0)))
	f.Add(small.snapshot())
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		_, _ = readSnapshot(bytes.NewReader(snapshot), func(r row) error {
			_, err := openValue(r.key, r.value)
			must(t, err)
			return nil
		})
	})
}

// FuzzRow seals its input, since a checksum would hide the decoders behind it.
func FuzzRow(f *testing.F) {
	m, _ := busyModel(f)
	m.enter(by(self, setPassword("a", SHA256)), by(self, &ChangeACLs{ACLs: numberedACLs(1, "t")}), by(self, &AlterQuota{Entity{User: Selector{Reach: Each}}, Rates{1}}))
	seen := map[byte]bool{}
	for _, r := range m.state.capture().changes {
		if r.value != nil && !seen[r.key[0]] {
			seen[r.key[0]] = true
			f.Add(r.key[0], r.key[1:], r.value[:len(r.value)-codec.SuffixSize])
		}
	}
	empty := newFixture(f).state.db
	f.Fuzz(func(t *testing.T, tag byte, key, body []byte) {
		s, err := newState(empty)
		must(t, err)
		if table := s.tables[tag]; table != nil {
			key = append([]byte{tag}, key...)
			if table.load(key, append(bytes.Clone(body), 0, 0, 0, 0)) == nil && codec.Checksum(codec.Checksum(0, key), body) != 0 {
				t.Fatal("a row with a wrong checksum was loaded")
			}
			_ = table.load(key, sealValue(key, bytes.Clone(body)))
		}
	})
}

func FuzzSeal(f *testing.F) {
	f.Add(codec.Append(nil, &seal{7, []byte("head")}))
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second seal
		if _ = sealFormat.Open(b, new(seal)); codec.Decode(b, &first) != nil {
			return
		}
		must(t, sealFormat.Open(sealFormat.Seal(nil, &first), &second))
		if !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v", first, second)
		}
	})
}
