// Package coordinator runs the consumer groups, on the sequencer, and carries
// requests to them from any frontend.
//
// Heartbeats are soft state. What members have been told is in the journal before
// they hear it, so the next sequencer carries on with no rebalance; and what a
// coordinator proposes takes effect in its own term or never.
package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"varve/index"
	"varve/protocol/sleep"
	"varve/storage/codec"
	"varve/storage/journal"
)

const (
	service = journal.Service("groups")
	// retryPause is the wait before a request goes to the next sequencer.
	retryPause = 20 * time.Millisecond
)

// Config is what a Coordinator is made of.
type Config struct {
	// Where the groups are: the cluster's own, or a read-only frontend's private pair.
	Journal *journal.Journal
	Index   *index.Index
	// OffsetsRetention is how long offsets outlast the members that use them.
	OffsetsRetention time.Duration
	Log              *zap.Logger
}

// Coordinator is one frontend's way to the groups.
type Coordinator struct {
	cfg Config

	mu   sync.Mutex // guards term
	term *term      // while this frontend is the sequencer
}

// New makes a coordinator. Call it before the journal is started.
func New(cfg Config) *Coordinator {
	c := &Coordinator{cfg: cfg}
	cfg.Journal.Handle(service, c.serve)
	cfg.Journal.WhileLeading(c.lead)
	return c
}

// Journal takes the commits of the groups' offsets.
func (c *Coordinator) Journal() *journal.Journal { return c.cfg.Journal }

// Index holds the groups and their offsets.
func (c *Coordinator) Index() *index.Index { return c.cfg.Index }

// Caller is the client that a request came from.
type Caller struct {
	ClientID, Host string
	Subject        index.Subject // zero if no ACL restricts it
}

// errand is a request on its way to the sequencer.
type errand struct {
	Caller
	Repeated     bool
	Key, Version int16
	Body         []byte
}

func (e *errand) Code(c *codec.Codec) {
	codec.String(c, &e.ClientID)
	codec.String(c, &e.Host)
	e.Subject.Code(c)
	codec.Bool(c, &e.Repeated)
	codec.Int(c, &e.Key)
	codec.Int(c, &e.Version)
	codec.Bytes(c, &e.Body)
}

// Ask has the sequencer answer a group request, and asks the next one if it
// changes meanwhile. The members' requests and ListGroups, DescribeGroups,
// ConsumerGroupDescribe, DeleteGroups and OffsetDelete are served.
func (c *Coordinator) Ask(ctx context.Context, from Caller, req kmsg.Request) (kmsg.Response, error) {
	e := errand{Caller: from, Key: req.Key(), Version: req.GetVersion(), Body: req.AppendTo(nil)}
	for ; ; e.Repeated = true {
		body, err := c.cfg.Journal.CallSequencer(ctx, service, codec.Append(nil, &e))
		if err != nil && !errors.Is(err, journal.ErrDeposed) {
			return nil, err
		}
		if len(body) > 0 {
			reply := req.ResponseKind()
			return reply, reply.ReadFrom(body)
		}
		if !sleep.For(ctx, retryPause) {
			return nil, ctx.Err()
		}
	}
}

// serve answers on the sequencer. An empty reply asks the caller to try again.
func (c *Coordinator) serve(ctx context.Context, request []byte) ([]byte, error) {
	var e errand
	if err := codec.Decode(request, &e); err != nil {
		return nil, err
	}
	req := kmsg.RequestForKey(e.Key)
	if req == nil {
		return nil, fmt.Errorf("unknown request %d", e.Key)
	}
	req.SetVersion(e.Version)
	if err := req.ReadFrom(e.Body); err != nil {
		return nil, err
	}
	c.mu.Lock()
	t := c.term
	c.mu.Unlock()
	if t == nil {
		return nil, nil
	}
	reply, err := t.answer(ctx, e, req)
	if errors.Is(err, journal.ErrDeposed) || errors.Is(err, journal.ErrUnknown) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	reply.SetVersion(e.Version)
	return reply.AppendTo(nil), nil
}

func (c *Coordinator) lead(ctx context.Context, office *journal.Office) {
	for ctx.Err() == nil {
		session, err := c.cfg.Journal.Session(ctx)
		if err != nil {
			return
		}
		t := newTerm(ctx, c.cfg, office, session)
		c.setTerm(t)
		t.run()
		c.setTerm(nil)
	}
}

func (c *Coordinator) setTerm(t *term) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.term = t
}
