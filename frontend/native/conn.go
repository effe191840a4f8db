package native

import (
	"errors"
	"fmt"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"varve/frontend/broker"
	"varve/frontend/listener"
	"varve/frontend/service"
	"varve/protocol/api"
	"varve/protocol/buffer"
	wire "varve/protocol/native"
)

// likelyPublishBytes is the size from which a call waits for the produce quota unread.
// A smaller publish waits once it is known to be one.
const likelyPublishBytes = 16 << 10

// conn is one client's connection. One goroutine reads frames and starts their
// work, so that writes take effect in the order sent. Others answer.
type conn struct {
	*Server
	link   *listener.Conn
	client *broker.Client
	in     *buffer.Reader

	strange  int  // bytes received from a client that was not logged in
	produced bool // a plain produce may be unanswered

	calls     *semaphore.Weighted // unanswered
	consuming *semaphore.Weighted // the bytes that their answers may come to

	writing sync.Mutex // keeps answers whole
}

func (s *Server) serveConn(link *listener.Conn, loopback bool) {
	client, err := s.broker.Connect(link.Reading)
	if err != nil {
		link.Report(err)
		return
	}
	defer client.Close()
	client.Charge(link.Account)
	client.Introduce(broker.Origin{Client: link.Client, Loopback: loopback, TLS: link.TLS})
	c := &conn{
		Server: s, link: link, client: client, in: buffer.NewReader(link.In),
		calls: semaphore.NewWeighted(maxCalls), consuming: semaphore.NewWeighted(maxConsumingBytes),
	}
	link.Attend(client, c.serveFrame)
}

func (c *conn) serveFrame() error {
	c.link.ReadWithin(c.cfg.IdleTimeout)
	queued := c.in.Buffered() > 0 // it came with an earlier frame, and has waited behind that
	h, err := wire.PeekHeader(c.in)
	if err != nil {
		return err
	}
	if !queued {
		c.client.NoteArrival()
	}
	if err := h.CheckRequest(); err != nil {
		return c.refuse(h, err)
	}
	loggedIn := c.client.LoggedIn()
	if !loggedIn {
		c.strange += int(h.Size)
		if err := broker.CheckLoginBytes(c.strange); err != nil {
			return c.refuse(h, err)
		}
	}
	if h.Type.AnsweredBy() == wire.Produced || h.Type == wire.Call && h.Size > likelyPublishBytes {
		if err := c.client.AwaitProduce(c.link.Reading, int(h.Size), 0); err != nil {
			return err
		}
	}
	if err := c.awaitTurn(h.Type); err != nil {
		return err
	}

	var hold listener.Hold
	defer c.link.Release(&hold)
	frame, err := c.read(h, &hold)
	if err != nil {
		return err
	}
	defer buffer.Put(frame)
	f, err := wire.Decode(frame)
	switch {
	case err != nil:
		return c.refuse(h, err)
	case f.Type == wire.Call:
		return c.call(f, &hold)
	case !loggedIn:
		_ = c.refuse(h, service.ErrNoLogin) // The next frame may be the log-in.
		return nil
	default:
		return c.plain(f, &hold)
	}
}

// awaitTurn waits before a frame takes any memory. A call gets a place, which it
// keeps until it is answered or the connection ends. A Consume or an Acknowledge
// waits to see the records that were produced before it.
func (c *conn) awaitTurn(t wire.Type) error {
	switch {
	case t == wire.Call:
		return c.calls.Acquire(c.link.Reading, 1)
	case c.produced && t.AnsweredBy() != wire.Produced:
		c.produced = false
		return c.link.Settle()
	default:
		return nil
	}
}

// read takes a frame, charging it to hold as it arrives.
func (c *conn) read(h wire.Header, hold *listener.Hold) ([]byte, error) {
	size := int(h.Size)
	if err := c.link.Admit(hold, max(size, c.in.Buffered())); err != nil {
		return nil, err
	}
	return c.link.ReadFrame(c.in, hold, size)
}

// refuse answers a frame whose length cannot be trusted, if it can, and gives the
// error that ends the connection: nothing says where the next frame starts.
func (c *conn) refuse(h wire.Header, cause error) error {
	if errors.Is(cause, wire.ErrTooLarge) {
		cause = fmt.Errorf("%w: %w", service.ErrTooLarge, cause)
	}
	switch answer := h.Type.AnsweredBy(); {
	case answer == wire.Answer && h.Size >= wire.CallHeaderSize:
		c.link.ReadWithin(c.cfg.TransferTimeout)
		if start, err := c.in.Peek(wire.CallHeaderSize); err == nil {
			format, id := wire.ParseCallHeader(start)
			_ = c.answer(format, id, service.Failure(cause)) // The cause says more.
		}
	case answer != wire.Answer && answer != 0:
		c.link.Defer(&ready{conn: c, answers: wire.Frame{Type: answer, Status: c.status(answer, cause)}.Append(nil)})
	}
	return cause
}

// count notes how a request ended.
func (c *conn) count(request string, status api.Status, message func() string) {
	if status == api.Status_STATUS_OK || status == api.Status_STATUS_NO_NEW_MESSAGES {
		return
	}
	c.stats.errors.WithLabelValues(request, status.String()).Inc()
	level := zap.DebugLevel
	if status == api.Status_STATUS_STORAGE_ERROR {
		level = zap.WarnLevel
	}
	if entry := c.cfg.Logger.Check(level, "a native request failed"); entry != nil {
		entry.Write(zap.Stringer("client", c.link.Client), zap.String("request", request), zap.String("error", message()))
	}
}

// write sends whole frames, unless an earlier answer was lost.
func (c *conn) write(frames []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := c.link.Context.Err(); err != nil {
		return err
	}
	_, err := c.link.Out().Write(frames)
	if err != nil {
		c.link.Abandon() // before another can write behind half a frame
	}
	return err
}
