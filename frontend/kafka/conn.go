package kafka

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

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
	client    *broker.Client
	fetches   fetchSession
	login     login
}

// call is one request on its way to an answer.
type call struct {
	*conn
	header   kafkawire.Header
	request  kmsg.Request
	received time.Time
	counts   *apiMetrics

	// What the call holds until Release.
	frame []byte
	hold  listener.Hold
}

func newConn(s *Server, link *listener.Conn, advertise []Address) *conn {
	return &conn{Server: s, link: link, advertise: advertise, in: kafkawire.NewReader(link.In)}
}

func (c *conn) serve(loopback bool) {
	var err error
	if c.client, err = c.broker.Connect(c.link.Reading); err != nil {
		c.link.Report(err)
		return
	}
	defer c.client.Close()
	c.client.Introduce(broker.Origin{Client: c.link.Client, Loopback: loopback, TLS: c.link.TLS})
	c.link.Attend(c.client, c.serveRequest)
}

func pipelined(key kmsg.Key) bool { return key == kmsg.Produce || key == kmsg.OffsetCommit }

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
	if err := c.checkLogin(h); err != nil {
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
	defer call.Release()
	if err := call.read(); err != nil {
		return err
	}
	if !pipelined(api.key) {
		if err := c.link.Settle(); err != nil {
			return err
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
		if err := c.link.Admit(&c.hold, c.header.Size); err != nil {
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
	return c.link.Reserve(&c.hold, n)
}

// detach returns a call that takes over what c holds.
func (c *call) detach() call {
	moved := *c
	c.frame, c.hold = nil, listener.Hold{}
	return moved
}

// Release gives up the call's memory.
func (c *call) Release() {
	buffer.Put(c.frame)
	c.link.Release(&c.hold)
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
	return c.out.Flush(c.link.Out())
}
