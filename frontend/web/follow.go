package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"varve/frontend/broker"
	"varve/frontend/service"
	"varve/index"
)

const (
	eventStream = "text/event-stream"
	retryField  = "retry: 1000\n" // milliseconds before a client reconnects
	keepAlive   = 15 * time.Second
	// maxFollowed bounds a stream's partitions, since each event's id names them all.
	maxFollowed = 1000
	maxStreams  = 512
	roundBytes  = 256 << 10 // of records, read at once
	writeBytes  = 32 << 10  // of events, written at once
)

var (
	errStreams  = fmt.Errorf("%d streams are open", maxStreams)
	errFollowed = fmt.Errorf("%w: a stream follows at most %d partitions; choose some with ?partition=", service.ErrTooLarge, maxFollowed)
	errReplaced = fmt.Errorf("%w: the topic that was being followed has been deleted", index.ErrUnknownTopic)
)

// stream is a topic on its way to a client as server-sent events.
type stream struct {
	*request
	w      http.ResponseWriter
	topic  string
	mark   string
	all    bool              // it follows partitions that are added, too
	at     []broker.Position // what the client has been sent ends here
	out    []byte            // events not yet written
	wrote  time.Time
	broken error // from a write in the middle of an event
}

func (q *request) follow(w http.ResponseWriter, r *http.Request) {
	if !q.streams.TryAcquire(1) {
		q.fail(w, r, service.Unavailable(errStreams))
		return
	}
	defer q.streams.Release(1)
	q.client.Pin() // curl would not come back
	ctx, stop := context.WithCancel(q.wait)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		select {
		case <-q.client.Done():
			stop()
		case <-q.client.Revoked():
			stop()
		case <-ctx.Done():
		}
	})

	s := &stream{request: q, w: w, topic: r.PathValue("topic")}
	var first *broker.Consumed
	err := s.aim(ctx, r)
	if err == nil {
		first, err = s.read(ctx, 0)
	}
	if err != nil {
		q.fail(w, r, err)
		return
	}
	w.Header().Set("Content-Type", eventStream)
	w.Header().Set("X-Accel-Buffering", "no") // for nginx
	if r.Method == http.MethodHead {
		first.Release()
		return
	}
	s.run(ctx, first)
}

// aim chooses the partitions, and where each begins.
func (s *stream) aim(ctx context.Context, r *http.Request) error {
	from, chosen, err := parseFollow(r.URL.RawQuery)
	if err != nil {
		return err
	}
	t, err := service.FindTopic(ctx, s.client, s.topic)
	if err != nil {
		return err
	}
	s.mark, s.all = topicMark(t), chosen == nil
	var resumed map[int32]int64
	if id := r.Header.Get("Last-Event-ID"); id != "" {
		var mark string
		if mark, resumed, err = parseID(id); err != nil {
			return err
		} else if mark != s.mark {
			return fmt.Errorf("%w: Last-Event-ID is from another topic, or a deleted one of this name", index.ErrUnknownTopic)
		}
		from = broker.Earliest // for a partition that is newer than the id
	}
	for _, number := range chosen {
		s.add(number, from)
	}
	err = s.grow(t, from)
	for i, p := range s.at {
		if offset, found := resumed[p.Partition.Number]; found {
			s.at[i].Offset = offset
		}
	}
	return err
}

func parseFollow(rawQuery string) (from int64, partitions []int32, err error) {
	query, err := parseQuery(rawQuery, "from", "partition")
	if err != nil {
		return 0, nil, err
	}
	switch text := strings.ToLower(query.Get("from")); text {
	case "", "start":
		from = broker.Earliest
	case "end":
		from = broker.Latest
	default:
		if from, err = parseNumber("from", text, 64); err != nil {
			return 0, nil, invalid("from is %.60q; want start, end or an offset", text)
		}
	}
	for _, list := range query["partition"] {
		for text := range strings.SplitSeq(list, ",") {
			n, err := parseNumber("partition", strings.TrimSpace(text), 32)
			if err != nil {
				return 0, nil, err
			}
			partitions = append(partitions, int32(n))
		}
	}
	slices.Sort(partitions)
	return from, slices.Compact(partitions), nil
}

func (s *stream) add(number int32, from int64) {
	s.at = append(s.at, broker.Position{Partition: broker.PartitionRef{Topic: broker.TopicRef{Name: s.topic}, Number: number}, Offset: from})
}

// grow takes in the partitions that a stream of a whole topic lacks.
func (s *stream) grow(t *index.Topic, from int64) error {
	for s.all && len(s.at) < int(t.Partitions) && len(s.at) <= maxFollowed {
		s.add(int32(len(s.at)), from)
	}
	if len(s.at) > maxFollowed {
		return errFollowed
	}
	return nil
}

// read gives the next records, and turns each position into a real offset.
func (s *stream) read(ctx context.Context, wait time.Duration) (*broker.Consumed, error) {
	consumed, err := s.client.Consume(ctx, broker.ConsumeRequest{From: s.at, MaxBytes: roundBytes, MaxRecords: 1000, Wait: wait})
	if err != nil {
		return nil, service.Unavailable(err)
	}
	now := s.client.LocalTopic(s.topic)
	if errors.Is(now.Err, broker.ErrForbidden) || errors.Is(now.Err, broker.ErrUnauthenticated) {
		err = now.Err
	} else if now.Err != nil || topicMark(now.Topic) != s.mark {
		err = errReplaced
	}
	for i, p := range consumed.Partitions {
		if s.at[i].Offset = p.Next; len(p.Records) > 0 {
			s.at[i].Offset = p.Records[0].Offset
		}
		if err == nil && p.Err != nil && !errors.Is(p.Err, broker.ErrStillLoading) {
			err = service.InPartition(p.Partition, p.Err)
		}
	}
	if err == nil {
		err = s.grow(now.Topic, 0)
	}
	if err != nil {
		consumed.Release()
		return nil, err
	}
	return consumed, nil
}

// run ends silently when the client should reconnect, and otherwise says why.
func (s *stream) run(ctx context.Context, consumed *broker.Consumed) {
	s.out = append(s.out, retryField...)
	s.notePlace() // so that a reconnect before the first record misses none
	for s.send(consumed) == nil && ctx.Err() == nil {
		var err error
		if consumed, err = s.read(ctx, max(keepAlive-time.Since(s.wrote), 0)); errors.Is(err, broker.ErrOverQuota) {
			consumed = new(broker.Consumed)
		} else if err != nil {
			if failure := service.Failure(err); ctx.Err() == nil {
				s.count(failure)
				s.out = fmt.Appendf(s.out, "event: failure\ndata: %s\n\n", failureJSON(failure))
				_ = s.write() // The stream ends either way.
			}
			return
		}
	}
}

// notePlace adds an id with no data, which a client remembers but does not show.
func (s *stream) notePlace() {
	s.out = append(appendID(append(s.out, "id: "...), s.mark, s.at), "\n\n"...)
}

func (s *stream) send(consumed *broker.Consumed) error {
	defer consumed.Release()
	for i, p := range consumed.Partitions {
		for j := range p.Records {
			s.at[i].Offset = p.Records[j].Offset + 1
			s.out = appendRecord(append(s.out, "data: "...), p.Partition.Number, &p.Records[j], s.spill)
			// The id is last, so that a client cut off midway never has it without its record.
			s.out = append(s.out, '\n')
			if s.notePlace(); len(s.out) >= writeBytes {
				if err := s.write(); err != nil {
					return err
				}
			}
		}
		s.at[i].Offset = p.Next
	}
	if len(s.out) == 0 && time.Since(s.wrote) >= keepAlive {
		s.out = append(s.out, ": keep-alive\n"...)
		s.notePlace()
	}
	return s.write()
}

// spill sends the start of a large event. The next write reports a failure.
func (s *stream) spill(out []byte) []byte {
	if s.out = out; len(out) >= writeBytes {
		s.broken = s.write()
	}
	return s.out
}

func (s *stream) write() error {
	if s.broken != nil {
		s.out = s.out[:0]
		return s.broken
	}
	if len(s.out) == 0 {
		return nil
	}
	control := http.NewResponseController(s.w)
	s.wrote = time.Now()
	err := control.SetWriteDeadline(s.wrote.Add(transferTimeout))
	if err == nil {
		_, err = s.w.Write(s.out)
	}
	if s.out = s.out[:0]; cap(s.out) > 2*writeBytes {
		s.out = nil
	}
	return cmp.Or(err, control.Flush())
}
