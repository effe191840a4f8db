package group

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"varve/storage/codec"
)

// partition names a partition as the consumer protocol does: by an id that
// outlives its topic, since a deleted topic's partitions must still be revoked.
type partition struct {
	topic  [16]byte
	number int32
}

func (p partition) compare(other partition) int {
	return cmp.Or(bytes.Compare(p.topic[:], other.topic[:]), cmp.Compare(p.number, other.number))
}

// partitions is a sorted set. It is never changed in place.
type partitions []partition

func setOf(all ...[]partition) partitions {
	set := slices.Concat(all...)
	slices.SortFunc(set, partition.compare)
	return slices.Compact(set)
}

func appendPartitions(to []partition, topic [16]byte, numbers []int32) []partition {
	for _, number := range numbers {
		to = append(to, partition{topic, number})
	}
	return to
}

// split divides the set into what another has too, and the rest.
func (set partitions) split(other partitions) (shared, rest partitions) {
	for _, p := range set {
		if _, found := slices.BinarySearchFunc(other, p, partition.compare); found {
			shared = append(shared, p)
		} else {
			rest = append(rest, p)
		}
	}
	return shared, rest
}

func (set partitions) overlaps(other partitions) bool {
	shared, _ := set.split(other)
	return len(shared) > 0
}

func (set partitions) byTopic() iter.Seq2[[16]byte, []int32] {
	return func(yield func([16]byte, []int32) bool) {
		var numbers []int32
		for i, p := range set {
			if numbers = append(numbers, p.number); i == len(set)-1 || set[i+1].topic != p.topic {
				if !yield(p.topic, numbers) {
					return
				}
				numbers = nil
			}
		}
	}
}

// Code writes a topic's id once, and numbers by their distance.
func (set *partitions) Code(c *codec.Codec) {
	var before partition
	codec.ListOf(c, (*[]partition)(set), func(c *codec.Codec, p *partition) {
		topic, step := p.topic, (p.number-before.number)*2
		if topic != before.topic {
			step++
		}
		if codec.Int(c, &step); step&1 != 0 {
			codec.Fixed(c, topic[:])
		} else {
			topic = before.topic
		}
		if before = (partition{topic, before.number + step>>1}); c.Reading() {
			*p = before
		}
	})
}
