package client

import (
	"context"
	"fmt"
	"net"
	"sync"

	"varve/protocol/api"
	"varve/protocol/buffer"
	"varve/protocol/native"
)

// conn is one connection, with a goroutine that hands answers to their calls.
type conn struct {
	socket net.Conn
	ended  chan struct{}
	err    error // why, once ended is closed

	mu      sync.Mutex // guards the rest
	lastID  uint32
	waiting map[uint32]*Pending
}

// Pending is a call that has been sent.
type Pending struct {
	conn  *conn
	frame chan []byte
}

func newConn(closed context.Context, socket net.Conn) *conn {
	c := &conn{socket: socket, ended: make(chan struct{}), waiting: map[uint32]*Pending{}}
	go func() {
		defer close(c.ended)
		defer socket.Close()
		defer context.AfterFunc(closed, func() { _ = socket.Close() })()
		if c.err = fmt.Errorf("%w: %w", ErrConnectionLost, c.receive()); closed.Err() != nil {
			c.err = ErrClosed
		}
	}()
	return c
}

func (c *conn) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// encode leaves the correlation id for send to fill in.
func encode(call *api.Call) ([]byte, error) {
	frame, err := native.EncodeMessage(native.Call, native.Protobuf, 0, call)
	if len(frame) > native.MaxRequestSize {
		return nil, &Error{api.Status_STATUS_TOO_LARGE, fmt.Sprintf("the call has %d bytes, and the limit is %d", len(frame)-native.CallHeaderSize, api.MaxCallBytes)}
	}
	return frame, err
}

// send writes a frame and recycles it. A write that fails or is given up leaves
// half a frame, so it ends the connection, which Wait reports.
func (c *conn) send(ctx context.Context, frame []byte) *Pending {
	defer buffer.Put(frame)
	p := &Pending{conn: c, frame: make(chan []byte, 1)}
	c.mu.Lock()
	c.lastID++
	c.waiting[c.lastID] = p
	native.SetCorrelationID(frame, c.lastID)
	c.mu.Unlock()

	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	if _, err := c.socket.Write(frame); err != nil {
		_ = c.socket.Close()
		<-c.ended
	}
	return p
}

func (c *conn) receive() error {
	in := buffer.NewReader(c.socket)
	for {
		h, err := native.PeekHeader(in)
		if err != nil {
			return err
		}
		if h.Type != native.Answer || h.Size < native.CallHeaderSize || h.Size > native.MaxAnswerSize {
			return fmt.Errorf("%w: a frame of type %d and %d bytes; is this a native listener?", api.ErrMalformed, h.Type, h.Size)
		}
		frame, err := in.Take(int(h.Size), nil)
		if err != nil {
			return err
		}
		_, id := native.ParseCallHeader(frame)
		c.mu.Lock()
		p := c.waiting[id]
		delete(c.waiting, id)
		c.mu.Unlock()
		if p == nil {
			return fmt.Errorf("%w: an answer to call %d, which is not waiting", api.ErrMalformed, id)
		}
		p.frame <- frame
	}
}

// Wait gives the answer, once. A refusal is an *Error, beside the answer that
// states it. Ending ctx stops the wait and not the call.
func (p *Pending) Wait(ctx context.Context) (*api.Answer, error) {
	var frame []byte
	select {
	case frame = <-p.frame:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.conn.ended:
		if len(p.frame) == 0 {
			return nil, p.conn.err
		}
		frame = <-p.frame
	}
	answer, inUse, err := decodeAnswer(frame[native.CallHeaderSize:])
	if !inUse {
		buffer.Put(frame)
	}
	if err != nil {
		return nil, fmt.Errorf("decode Varve's answer: %w", err)
	}
	if answer.Status != api.Status_STATUS_OK {
		return answer, &Error{answer.Status, answer.Message}
	}
	return answer, nil
}
