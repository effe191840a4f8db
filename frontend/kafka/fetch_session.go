package kafka

import (
	"math"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The epochs of a full fetch.
const (
	sessionless  = -1
	opensSession = 0
)

// fetchSession numbers a connection's incremental fetches (KIP-227); the broker
// holds their partitions. Kafka shares a cache of sessions between connections,
// but here the next connection may reach another frontend. So each has at most
// one, which any full fetch ends and which needs no eviction.
type fetchSession struct {
	id        int32 // zero if there is none
	nextEpoch int32
	byTopicID bool
}

// enter takes a request into the session, or starts or ends one. The broker
// says whether it still holds the partitions.
func (s *fetchSession) enter(req *kmsg.FetchRequest, resumable bool) (incremental bool, err error) {
	byTopicID := req.Version >= 13
	switch {
	case req.SessionEpoch == opensSession && len(req.Topics) > 0:
		// The id is random, so that one from an earlier connection does not match.
		*s = fetchSession{id: 1 + rand.Int32N(math.MaxInt32), nextEpoch: 1, byTopicID: byTopicID}
		return false, nil
	case req.SessionEpoch == opensSession, req.SessionEpoch == sessionless:
		*s = fetchSession{}
		return false, nil
	case s.id == 0 || s.id != req.SessionID || !resumable:
		return false, errFetchSession
	case s.nextEpoch != req.SessionEpoch:
		return false, errFetchEpoch
	case s.byTopicID != byTopicID:
		return false, errFetchTopicIDs
	}
	s.nextEpoch = s.nextEpoch%math.MaxInt32 + 1
	return true, nil
}
