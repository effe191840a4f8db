package kafkawire

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kmsg checks each count against the bytes that remain, so it cannot be made
// to spin. It does turn an element of two or three bytes into a struct or a map
// entry of up to a hundred, and these limits bound that.
const (
	// MaxProduceBytes is the largest Produce frame, as in Kafka.
	MaxProduceBytes = 100 << 20
	// MaxProduceElements is the most topics, partitions and tags in one Produce.
	MaxProduceElements = 1 << 16
	// MaxRequestBytes is the largest frame of any other API.
	MaxRequestBytes = 2 << 20
)

// CheckSize refuses a frame that is too large for its API.
func (h Header) CheckSize() error {
	limit := MaxRequestBytes
	if kmsg.Key(h.Key) == kmsg.Produce {
		limit = MaxProduceBytes
	}
	if h.Size > limit {
		return fmt.Errorf("%w: a frame of %d bytes, and the limit is %d", ErrMalformed, h.Size, limit)
	}
	return nil
}

// Decode parses the frame that h starts. The request's byte slices alias the
// frame; its strings do not.
func Decode(h Header, frame []byte) (kmsg.Request, error) {
	req := kmsg.RequestForKey(h.Key)
	if req == nil || h.Version < 0 || h.Version > req.MaxVersion() {
		return nil, fmt.Errorf("%w: unknown API %d v%d", ErrMalformed, h.Key, h.Version)
	}
	req.SetVersion(h.Version)

	r := kbin.Reader{Src: frame}
	r.Span(headerBytes)
	r.Span(max(0, int(r.Int16()))) // the client id
	if req.IsFlexible() {
		skipTags(&r)
	}
	if !r.Ok() {
		return nil, fmt.Errorf("%w: its header is cut off", ErrMalformed)
	}
	if kmsg.Key(h.Key) == kmsg.Produce && len(r.Src) > MaxProduceElements {
		if err := checkProduceShape(r.Src, h.Version, req.IsFlexible()); err != nil {
			return nil, err
		}
	}
	if err := req.ReadFrom(r.Src); err != nil {
		return nil, fmt.Errorf("%w: %s v%d: %w", ErrMalformed, kmsg.NameForKey(h.Key), h.Version, err)
	}
	return req, nil
}

// skipTags returns the number of tags stated.
func skipTags(r *kbin.Reader) int {
	count := int(r.Uvarint())
	for i := 0; i < count && r.Ok(); i++ {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
	return count
}

// checkProduceShape counts a Produce's elements without allocating, since its
// frame may be too large for size alone to bound them.
func checkProduceShape(body []byte, version int16, flexible bool) error {
	s := shape{Reader: kbin.Reader{Src: body}, flexible: flexible}
	if version >= 3 {
		s.skipString() // the transactional id
	}
	s.Span(6) // acks and timeout
	for topics := s.array(); topics > 0 && s.sound(); topics-- {
		if version >= 13 {
			s.Span(16)
		} else {
			s.skipString()
		}
		for partitions := s.array(); partitions > 0 && s.sound(); partitions-- {
			s.Span(4)
			s.Span(s.length())
			s.tags()
		}
		s.tags()
	}
	s.tags()
	if !s.sound() {
		return fmt.Errorf("%w: Produce is cut off or has more than %d topics, partitions and tags",
			ErrMalformed, MaxProduceElements)
	}
	return nil
}

// shape skips over a message and counts its elements.
type shape struct {
	kbin.Reader
	flexible bool
	elements int
}

func (s *shape) sound() bool { return s.Ok() && s.elements <= MaxProduceElements }

// length reads the length of bytes or an array, taking null as empty.
func (s *shape) length() int {
	if s.flexible {
		return max(0, int(s.Uvarint())-1)
	}
	return max(0, int(s.Int32()))
}

func (s *shape) array() int {
	n := s.length()
	s.elements += n
	return n
}

func (s *shape) skipString() {
	if s.flexible {
		s.Span(s.length())
	} else {
		s.Span(max(0, int(s.Int16())))
	}
}

func (s *shape) tags() {
	if s.flexible {
		s.elements += skipTags(&s.Reader)
	}
}

// ClientID gives the client id in a frame that Decode has accepted.
func ClientID(frame []byte) string {
	r := kbin.Reader{Src: frame[headerBytes:]}
	return string(r.Span(max(0, int(r.Int16()))))
}
