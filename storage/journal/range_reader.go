package journal

import (
	"context"
	"io"

	"varve/storage/objstore"
)

const (
	rangeSize   = 4 << 20
	rangesAhead = 6
)

// rangeReader reads a large object in order through parallel ranged requests,
// since a store holds each stream to a fraction of the network's speed.
type rangeReader struct {
	request func(start int64) <-chan fetchedRange
	cancel  context.CancelFunc
	size    int64
	next    int64 // the first byte not yet requested
	ahead   []<-chan fetchedRange
	current fetchedRange
}

type fetchedRange struct {
	data []byte
	err  error
}

func newRangeReader(ctx context.Context, store *objstore.Store, key string, size int64) *rangeReader {
	ctx, cancel := context.WithCancel(ctx)
	return &rangeReader{cancel: cancel, size: size, request: func(start int64) <-chan fetchedRange {
		fetched := make(chan fetchedRange, 1)
		go func() {
			data := make([]byte, min(rangeSize, size-start))
			err := store.ReadAt(ctx, key, data, start)
			fetched <- fetchedRange{data, err}
		}()
		return fetched
	}}
}

func (r *rangeReader) Read(b []byte) (int, error) {
	if r.current.err == nil && len(r.current.data) == 0 {
		for ; len(r.ahead) < rangesAhead && r.next < r.size; r.next += rangeSize {
			r.ahead = append(r.ahead, r.request(r.next))
		}
		if len(r.ahead) == 0 {
			return 0, io.EOF
		}
		r.current, r.ahead = <-r.ahead[0], r.ahead[1:]
	}
	if r.current.err != nil {
		return 0, r.current.err
	}
	n := copy(b, r.current.data)
	r.current.data = r.current.data[n:]
	return n, nil
}

func (r *rangeReader) close() {
	r.cancel()
	for _, fetched := range r.ahead {
		<-fetched
	}
}
