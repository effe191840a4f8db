package journal

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"varve/storage/codec"
	"varve/storage/journal/peer"
)

// Service names something that frontends ask of each other.
type Service string

// Handler serves calls. Its context ends with the link or term that the call
// came through. An error reaches a remote caller as text only.
type Handler func(ctx context.Context, request []byte) ([]byte, error)

// maxCallSize bounds a request or a reply.
const maxCallSize = peer.MaxMessageSize - 1<<10

// Handle registers a service. Call it before Start.
func (j *Journal) Handle(service Service, h Handler) { j.handlers[service] = h }

// CallSequencer calls a service on the sequencer, waiting for one if need be.
// After ErrDeposed the call may or may not have been served.
func (j *Journal) CallSequencer(ctx context.Context, service Service, request []byte) ([]byte, error) {
	var r route
	if err := j.want(ctx, func() bool { r = j.route; return r != nil }); err != nil {
		return nil, err
	}
	return r.call(ctx, service, request)
}

func (j *Journal) serve(ctx context.Context, service Service, request []byte) ([]byte, error) {
	h := j.handlers[service]
	if h == nil {
		return nil, fmt.Errorf("this frontend has no service %q", service)
	}
	return h(ctx, request)
}

// exchange carries calls both ways over a link.
type exchange struct {
	j       *Journal
	link    *peer.Link
	ctx     context.Context // ends with the link
	cancel  context.CancelFunc
	serving sync.WaitGroup

	mu      sync.Mutex // guards the rest
	lastID  uint64
	waiting map[uint64]chan call
}

// newExchange owns the link from now on, and breaks it when ctx ends.
func newExchange(ctx context.Context, j *Journal, link *peer.Link) *exchange {
	x := &exchange{j: j, link: link, waiting: map[uint64]chan call{}}
	x.ctx, x.cancel = context.WithCancel(ctx)
	x.serving.Go(func() {
		<-x.ctx.Done()
		link.Close()
	})
	return x
}

func (x *exchange) close() {
	x.cancel()
	x.serving.Wait()
}

func (x *exchange) call(ctx context.Context, service Service, request []byte) ([]byte, error) {
	if len(request) > maxCallSize {
		return nil, fmt.Errorf("a call of %d bytes is over the limit of %d", len(request), maxCallSize)
	}
	replied := make(chan call, 1)
	x.mu.Lock()
	x.lastID++
	id := x.lastID
	x.waiting[id] = replied
	x.mu.Unlock()
	defer x.forget(id)

	x.link.Send(callMessage, codec.Append(nil, &call{ID: id, Service: service, Body: request}))
	select {
	case reply := <-replied:
		if reply.Failure != "" {
			return nil, errors.New(reply.Failure)
		}
		return reply.Body, nil
	case <-x.ctx.Done():
		return nil, ErrDeposed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (x *exchange) forget(id uint64) chan call {
	x.mu.Lock()
	defer x.mu.Unlock()
	replied := x.waiting[id]
	delete(x.waiting, id)
	return replied
}

// receive handles the messages that both ends of a link take.
func (x *exchange) receive(kind peer.Kind, body []byte) error {
	var m call
	if kind != callMessage && kind != replyMessage {
		return fmt.Errorf("unexpected peer message of kind %d", kind)
	}
	if err := codec.Decode(body, &m); err != nil {
		return err
	}
	if kind == callMessage {
		x.serving.Go(func() { x.answer(m) })
	} else if replied := x.forget(m.ID); replied != nil {
		replied <- m
	}
	return nil
}

func (x *exchange) answer(m call) {
	body, err := x.j.serve(x.ctx, m.Service, m.Body)
	if err == nil && len(body) > maxCallSize {
		err = fmt.Errorf("a reply of %d bytes is over the limit of %d", len(body), maxCallSize)
	}
	reply := call{ID: m.ID, Body: body}
	if err != nil {
		reply = call{ID: m.ID, Failure: err.Error()}
	}
	if x.ctx.Err() == nil { // otherwise the caller hears of the broken link
		x.link.Send(replyMessage, codec.Append(nil, &reply))
	}
}
