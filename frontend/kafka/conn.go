package kafka

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/frontend/budget"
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
	frame  []byte
	hold   listener.Hold
	answer budget.Hold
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
	c.client.Charge(c.link.Account)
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

	if err := c.awaitQuota(api.key, h.Size); err != nil {
		return err
	}
	call := &call{conn: c, header: h, counts: c.stats.byAPI[api.key], answer: c.link.Account.Answer()}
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
	if call.request, err = kafkawire.Decode(h, call.frame, call.reserveDecoded); err != nil {
		return err
	}
	if lists(api.key) {
		if err := call.answer.Foresee(c.link.Context, api.key.Name()); err != nil {
			return err
		}
	}
	return api.handle(call)
}

func (c *call) read() (err error) {
	if pipelined(kmsg.Key(c.header.Key)) {
		if err := c.link.Admit(&c.hold, c.header.Size); err != nil {
			return err
		}
	}
	if c.frame, err = c.link.ReadFrame(c.in, &c.hold, c.header.Size); err != nil {
		return err
	}
	c.received = time.Now()
	c.counts.requests.Inc()
	return nil
}

// reserveDecoded charges what the request becomes. Beside a frame of batches that
// is too little to be worth a second wait.
func (c *call) reserveDecoded(n int) error {
	if n < c.header.Size/8 {
		return nil
	}
	return c.hold.Reserve(c.link.Reading, n)
}

// lists reports whether an API's answer can be far larger than its request. Fetch
// and Metadata know their sizes, and reserve for themselves.
func lists(key kmsg.Key) bool {
	switch key {
	case kmsg.OffsetFetch, kmsg.ListGroups, kmsg.DescribeGroups, kmsg.ConsumerGroupDescribe, kmsg.DescribeLogDirs,
		kmsg.DescribeProducers, kmsg.DescribeTransactions, kmsg.ListTransactions, kmsg.ListConfigResources,
		kmsg.DescribeTopicPartitions, kmsg.DescribeConfigs, kmsg.DescribeACLs, kmsg.DeleteACLs,
		kmsg.DescribeUserSCRAMCredentials, kmsg.DescribeClientQuotas:
		return true
	default:
		return false
	}
}

// detach returns a call that takes over what c holds.
func (c *call) detach() call {
	moved := *c
	c.frame, c.hold, c.answer = nil, listener.Hold{}, budget.Hold{}
	return moved
}

// Release gives up the call's memory.
func (c *call) Release() {
	buffer.Put(c.frame)
	c.link.Release(&c.hold)
	c.answer.Release()
	c.detach()
}

func (c *call) respond(resp kmsg.Response) error {
	c.counts.answered(c.received)
	if err := c.out.Append(c.header.CorrelationID, resp); err != nil {
		return err
	}
	key := kmsg.Key(c.header.Key)
	if lists(key) {
		c.answer.Learn(key.Name(), c.out.Len())
	}
	if !pipelined(key) { // whose request has paid for its answer
		c.answer.Resize(c.out.Len())
	}
	return c.flush()
}

func (c *conn) flush() error {
	if c.out.Len() == 0 {
		return nil
	}
	return c.out.Flush(c.link.Out())
}
