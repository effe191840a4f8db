package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"varve/frontend/broker"
	"varve/frontend/listener"
	"varve/protocol/buffer"
	"varve/protocol/kafkawire"
)

// conn is one client's connection.
//
// One goroutine reads requests. It hands each produce or commit to the pipeline and
// reads on. It answers any other request itself, once the pipeline is empty, which
// keeps answers in order, lets the request see those produces, and wakes no
// other goroutine. So out has one user at a time.
type conn struct {
	*Server
	link      *listener.Conn
	advertise []Address
	in        *kafkawire.Reader
	out       kafkawire.Writer
	pipeline  *pipeline // made by the first request that uses it
	client    *broker.Client
	fetches   fetchSession
}

// call is one request on its way to an answer.
type call struct {
	*conn
	header   kafkawire.Header
	request  kmsg.Request
	received time.Time
	counts   *apiMetrics

	// What the call holds until release.
	frame       []byte
	charge      charge
	windowBytes int64
}

func newConn(s *Server, link *listener.Conn, advertise []Address) *conn {
	return &conn{Server: s, link: link, advertise: advertise, in: kafkawire.NewReader(link.In)}
}

func (c *conn) serve() {
	var err error
	if c.client, err = c.broker.Connect(c.link.Reading); err != nil {
		c.report(err)
		return
	}
	defer c.client.Close()
	var watcher sync.WaitGroup
	watcher.Go(c.leaveWhenTold)
	defer watcher.Wait()
	defer c.link.Abandon()

	c.report(guarded(func() error {
		for c.link.Reading.Err() == nil {
			if err := c.serveRequest(); err != nil {
				return err
			}
		}
		return nil
	}))
	if c.pipeline != nil {
		c.pipeline.close()
	}
}

// leaveWhenTold ends the connection so that the balancer can take the client
// elsewhere. An overloaded frontend first answers what it has read; an unready
// one hangs up, whatever the connection is waiting for.
func (c *conn) leaveWhenTold() {
	for shed := c.client.Shed(); ; shed = nil {
		select {
		case <-shed:
			c.stats.shed.Inc()
			c.link.Drain()
		case <-c.client.Done():
			c.link.Abandon()
			_ = c.link.Raw.Close()
			return
		case <-c.link.Context.Done():
			return
		}
	}
}

func (c *conn) serveRequest() error {
	c.link.ReadWithin(c.cfg.IdleTimeout)
	queued := c.in.Buffered() > 0 // it came with an earlier request, and has waited behind that
	h, err := c.in.Header()
	if err != nil {
		return err
	}
	if !queued {
		c.client.NoteArrival()
	}
	if err := h.CheckSize(); err != nil {
		return err
	}
	api := c.apis.find(kmsg.Key(h.Key))
	if api == nil {
		return fmt.Errorf("API %d (%s) is not served", h.Key, kmsg.NameForKey(h.Key))
	}
	known := api.min <= h.Version && h.Version <= api.max
	if !known && api.key != kmsg.ApiVersions {
		return fmt.Errorf("%s v%d is not served, only v%d to v%d", api.key.Name(), h.Version, api.min, api.max)
	}

	call := &call{conn: c, header: h, counts: c.stats.byAPI[api.key]}
	defer call.release()
	if err := call.read(); err != nil {
		return err
	}
	if !pipelined(api.key) && c.pipeline != nil {
		c.pipeline.unanswered.Wait()
		if err := c.link.Context.Err(); err != nil {
			return err // An answer was lost, so none may follow it.
		}
	}
	if !known {
		return call.respond(call.unknownAPIVersionsVersion())
	}
	if call.request, err = kafkawire.Decode(h, call.frame); err != nil {
		return err
	}
	return api.handle(call)
}

func (c *call) read() (err error) {
	var reserve func(int) error
	if pipelined(kmsg.Key(c.header.Key)) {
		if err := c.admit(); err != nil {
			return err
		}
		reserve = c.reserve
	}
	c.awaitFrame()
	if c.frame, err = c.in.Frame(c.header, reserve); err != nil {
		return err
	}
	c.received = time.Now()
	c.counts.requests.Inc()
	return nil
}

// awaitFrame starts the time allowed for the frame's remaining bytes, if any.
func (c *call) awaitFrame() {
	if c.in.Buffered() < c.header.Size {
		c.link.ReadWithin(c.cfg.TransferTimeout)
	}
}

// reserve charges n bytes to the server's budget. The wait is not the client's
// fault, so its time starts again.
func (c *call) reserve(n int) error {
	defer c.awaitFrame()
	return c.budget.grow(c.link.Reading, &c.charge, int64(n))
}

// detach returns a call that takes over what c holds.
func (c *call) detach() call {
	moved := *c
	c.frame, c.charge, c.windowBytes = nil, charge{}, 0
	return moved
}

func (c *call) release() {
	buffer.Put(c.frame)
	c.budget.release(c.charge)
	if c.windowBytes > 0 {
		c.pipeline.window.Release(c.windowBytes)
	}
	c.detach()
}

func (c *call) respond(resp kmsg.Response) error {
	c.counts.answered(c.received)
	if err := c.out.Append(c.header.CorrelationID, resp); err != nil {
		return err
	}
	return c.flush()
}

func (c *conn) flush() error {
	if c.out.Len() == 0 {
		return nil
	}
	_ = c.link.Raw.SetWriteDeadline(time.Now().Add(c.cfg.TransferTimeout)) // If it is closed, the write says so.
	return c.out.Flush(c.link.Raw)
}

var errPanic = errors.New("panic")

// guarded confines a panic to the connection that caused it.
func guarded(run func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v\n%s", errPanic, r, debug.Stack())
		}
	}()
	return run()
}

// report logs why a connection ends, loudly unless the client just went away.
func (c *conn) report(err error) {
	if err == nil {
		return
	}
	level := zap.WarnLevel
	var netErr *net.OpError
	switch {
	case errors.Is(err, errPanic):
		level = zap.ErrorLevel
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.ErrClosedPipe),
		errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.Canceled), errors.As(err, &netErr):
		level = zap.DebugLevel
	}
	if level > zap.DebugLevel {
		c.stats.dropped.Inc()
	}
	c.cfg.Logger.Log(level, "closing a Kafka connection", zap.Stringer("client", c.link.Client), zap.Error(err))
}
