package kafkawire

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// shapes skip over the requests that grow with partitions or members, so that
// their elements are counted before anything is allocated for them.
var shapes = map[kmsg.Key]func(shape) shape{
	kmsg.Produce: produceShape, kmsg.Fetch: fetchShape, kmsg.ListOffsets: listOffsetsShape,
	kmsg.Metadata: metadataShape, kmsg.OffsetCommit: offsetCommitShape, kmsg.OffsetFetch: offsetFetchShape,
	kmsg.OffsetForLeaderEpoch: leaderEpochShape, kmsg.JoinGroup: joinShape, kmsg.SyncGroup: syncShape,
}

// shape is a place in a message, and the elements before it. It is passed by
// value so that it stays on the stack.
type shape struct {
	kbin.Reader
	version  int16
	flexible bool
	elements int
}

func produceShape(s shape) shape {
	s.textSince(3) // the transactional id
	s.Span(6)      // acks and timeout
	s.each(func() {
		s.topic(13)
		s.each(func() {
			s.Span(4)
			s.Span(s.length())
		})
	})
	return s
}

func fetchShape(s shape) shape {
	s.Span(12 - s.since(15, 4) + s.since(3, 4) + s.since(4, 1) + s.since(7, 8))
	s.each(func() {
		s.topic(13)
		s.each(func() { s.Span(16 + s.since(5, 8) + s.since(9, 4) + s.since(12, 4)) })
	})
	if s.version >= 7 {
		s.each(func() { // forgotten
			s.topic(13)
			s.numbers()
		})
	}
	s.textSince(11) // the rack
	return s
}

func listOffsetsShape(s shape) shape {
	s.Span(4 + s.since(2, 1))
	s.each(func() {
		s.text()
		s.each(func() { s.Span(16 - s.since(1, 4) + s.since(4, 4)) })
	})
	s.Span(s.since(10, 4))
	return s
}

func metadataShape(s shape) shape {
	s.each(func() {
		s.Span(s.since(10, 16))
		s.text()
	})
	s.Span(s.since(4, 1) + s.since(8, 2) - s.since(11, 1))
	return s
}

func offsetCommitShape(s shape) shape {
	s.text() // the group
	s.Span(s.since(1, 4))
	s.textSince(1) // the member
	s.textSince(7) // the instance
	s.Span(s.since(2, 8) - s.since(5, 8))
	s.each(func() {
		s.topic(10)
		s.each(func() {
			s.Span(12 + s.since(1, 8) - s.since(2, 8) + s.since(6, 4))
			s.text()
		})
	})
	return s
}

func offsetFetchShape(s shape) shape {
	group := func() {
		s.text()
		s.textSince(9) // the member
		s.Span(s.since(9, 4))
		s.each(func() {
			s.topic(10)
			s.numbers()
		})
	}
	if s.version >= 8 {
		s.each(group)
	} else {
		group()
	}
	s.Span(s.since(7, 1))
	return s
}

func leaderEpochShape(s shape) shape {
	s.Span(s.since(3, 4))
	s.each(func() {
		s.text()
		s.each(func() { s.Span(8 + s.since(2, 4)) })
	})
	return s
}

func joinShape(s shape) shape {
	s.text() // the group
	s.Span(4 + s.since(1, 4))
	s.text()       // the member
	s.textSince(5) // the instance
	s.text()       // the protocol's type
	s.namedBytes()
	s.textSince(8) // the reason
	return s
}

func syncShape(s shape) shape {
	s.text() // the group
	s.Span(4)
	s.text()       // the member
	s.textSince(3) // the instance
	s.textSince(5) // the protocol's type
	s.textSince(5) // and name
	s.namedBytes()
	return s
}

// since gives the size of a field that came with a version.
func (s *shape) since(version int16, size int) int {
	if s.version < version {
		return 0
	}
	return size
}

// length reads the length of bytes or an array, taking null as empty.
func (s *shape) length() int {
	if s.flexible {
		return max(0, int(s.Uvarint())-1)
	}
	return max(0, int(s.Int32()))
}

// each skips an array of structures.
func (s *shape) each(fields func()) {
	n := s.length()
	for s.elements += n; n > 0 && s.Ok() && s.elements <= MaxElements; n-- {
		fields()
		s.tags()
	}
}

func (s *shape) numbers() {
	n := s.length()
	s.elements += n
	s.Span(4 * n)
}

func (s *shape) namedBytes() {
	s.each(func() {
		s.text()
		s.Span(s.length())
	})
}

func (s *shape) text() {
	if s.flexible {
		s.Span(s.length())
	} else {
		s.Span(max(0, int(s.Int16())))
	}
}

func (s *shape) textSince(version int16) {
	if s.version >= version {
		s.text()
	}
}

// topic skips a name, or from some version on an id.
func (s *shape) topic(byID int16) {
	if s.version >= byID {
		s.Span(16)
	} else {
		s.text()
	}
}

// tags counts a long one as several, since it may hold tags of its own.
func (s *shape) tags() {
	if !s.flexible {
		return
	}
	for n := s.Uvarint(); n > 0 && s.Ok(); n-- {
		s.Uvarint()
		s.elements += 1 + len(s.Span(int(s.Uvarint())))/8
	}
}
