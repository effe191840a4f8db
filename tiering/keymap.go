package tiering

import (
	"hash/maphash"
	"math"
	"math/bits"

	"varve/index"
)

// keySlotSize is the memory of one key.
const keySlotSize = 16

// keyMap gives the latest offset of each key in part of a partition, in fixed
// memory. A key is known by 96 bits of hash, seeded anew for each use, so that no
// choice of keys can make two collide: among ten million, the chance that any do
// is under one in 10^15.
type keyMap struct {
	seeds [2]maphash.Seed
	slots []keySlot // open addressing
	room  int
	base  index.Offset
}

type keySlot struct {
	high   uint64
	low    uint32
	latest uint32 // distance from base, plus one; zero marks a free slot
}

// reset empties the map, and gives it room for so many keys from an offset on, or
// for as many as fit in a budget. It keeps its memory if that is enough.
func (m *keyMap) reset(base index.Offset, keys, budget int64) {
	size := int(max(min(keys+keys/5+2, budget/keySlotSize), 2))
	if size > cap(m.slots) {
		m.slots = nil // so that the collector need not wait for the larger
		m.slots = make([]keySlot, size)
	} else {
		m.slots = m.slots[:size]
		clear(m.slots)
	}
	m.seeds, m.room, m.base = [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, size-size/8-1, base
}

func (m *keyMap) find(key []byte) (slot *keySlot, high uint64, low uint32) {
	high, low = maphash.Bytes(m.seeds[0], key), uint32(maphash.Bytes(m.seeds[1], key))
	for i, _ := bits.Mul64(high, uint64(len(m.slots))); ; i++ {
		if i == uint64(len(m.slots)) {
			i = 0
		}
		if slot = &m.slots[i]; slot.latest == 0 || slot.high == high && slot.low == low {
			return slot, high, low
		}
	}
}

// put notes a key's record, in order of offset, and reports whether it had room.
func (m *keyMap) put(key []byte, offset index.Offset) bool {
	slot, high, low := m.find(key)
	if offset-m.base >= math.MaxUint32 || slot.latest == 0 && m.room == 0 {
		return false
	}
	if slot.latest == 0 {
		m.room--
	}
	*slot = keySlot{high, low, uint32(offset-m.base) + 1}
	return true
}

// supersedes reports whether the map knows a later record of a key.
func (m *keyMap) supersedes(key []byte, offset index.Offset) bool {
	slot, _, _ := m.find(key)
	return slot.latest != 0 && m.base+index.Offset(slot.latest-1) > offset
}
