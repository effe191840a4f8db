package kafkawire

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kmsg checks each count against the bytes that remain, so it cannot be made
// to spin. It does turn an element of two or three bytes into a struct or a map
// of hundreds, and these limits bound that.
const (
	// MaxProduceBytes is the largest Produce frame, as in Kafka.
	MaxProduceBytes = 100 << 20
	// MaxProduceElements is the most topics, partitions and tags in one Produce.
	MaxProduceElements = 1 << 16
	// MaxCountedBytes is the largest frame of the other APIs whose elements are
	// counted, and MaxElements the most: a consumer can name every partition of a
	// full cluster, even if each is a topic.
	MaxCountedBytes = 32 << 20
	MaxElements     = 450_000
	// MaxRequestBytes is the largest frame of any other API.
	MaxRequestBytes = 2 << 20

	// elementBytes is about what an element takes once decoded, with its answer.
	elementBytes = 512
	// uncountedGrowth is the same for each byte of a request that is not counted.
	uncountedGrowth = 128
)

// CheckSize refuses a frame that is too large for its API.
func (h Header) CheckSize() error {
	limit := MaxRequestBytes
	if key := kmsg.Key(h.Key); key == kmsg.Produce {
		limit = MaxProduceBytes
	} else if h.Size > limit && shapes[key] != nil {
		limit = MaxCountedBytes
	}
	if h.Size > limit {
		return fmt.Errorf("%w: a frame of %d bytes, and the limit is %d", ErrMalformed, h.Size, limit)
	}
	return nil
}

// Decode parses the frame that h starts. The request's byte slices alias the
// frame; its strings do not. First it calls reserve with the memory that the
// request and an answer to each of its elements will take.
func Decode(h Header, frame []byte, reserve func(n int) error) (kmsg.Request, error) {
	req := kmsg.RequestForKey(h.Key)
	noClientID := kmsg.Key(h.Key) == kmsg.ControlledShutdown && h.Version == 0 // the one request with another header
	if req == nil || h.Version < 0 || h.Version > req.MaxVersion() || noClientID {
		return nil, fmt.Errorf("%w: unknown API %d v%d", ErrMalformed, h.Key, h.Version)
	}
	req.SetVersion(h.Version)

	s := shape{Reader: kbin.Reader{Src: frame}, version: h.Version, flexible: req.IsFlexible()}
	s.Span(headerBytes)
	s.Span(max(0, int(s.Int16()))) // the client id
	if s.tags(); !s.Ok() {
		return nil, fmt.Errorf("%w: its header is cut off", ErrMalformed)
	}
	cost, err := s.cost(kmsg.Key(h.Key))
	if err == nil {
		err = reserve(cost)
	}
	if err != nil {
		return nil, err
	}
	if err := req.ReadFrom(s.Src); err != nil {
		return nil, fmt.Errorf("%w: %s v%d: %w", ErrMalformed, kmsg.NameForKey(h.Key), h.Version, err)
	}
	return req, nil
}

// cost estimates the memory for the body that lies ahead, without allocating.
func (s *shape) cost(key kmsg.Key) (int, error) {
	skip := shapes[key]
	if skip == nil {
		return len(s.Src) * uncountedGrowth, nil
	}
	end := skip(*s)
	end.tags()
	limit, cost := MaxElements, end.elements*elementBytes+len(s.Src) // strings are copied
	if key == kmsg.Produce {
		limit, cost = MaxProduceElements, end.elements*elementBytes/2
	}
	if !end.Ok() || end.elements > limit {
		return 0, fmt.Errorf("%w: %s is cut off or has more than %d topics, partitions and other elements", ErrMalformed, key.Name(), limit)
	}
	return cost, nil
}

// ClientID gives the client id in a frame that Decode has accepted.
func ClientID(frame []byte) string {
	r := kbin.Reader{Src: frame[headerBytes:]}
	return string(r.Span(max(0, int(r.Int16()))))
}
