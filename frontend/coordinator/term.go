package coordinator

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"varve/frontend/group"
	"varve/index"
	"varve/storage/journal"
)

const tickInterval = 100 * time.Millisecond

// term is the groups while one frontend is the sequencer, in one session.
type term struct {
	Config
	ctx     context.Context
	end     context.CancelFunc
	office  *journal.Office
	session *journal.Session
	awake   chan struct{} // a group was loaded

	mu         sync.Mutex // guards the rest
	groups     map[string]*live
	waiting    map[group.Ticket]chan answer
	lastTicket group.Ticket
}

// live is a group in memory.
type live struct {
	*group.Group
	name   string
	exists bool
	saving *index.Pending[*index.Outcome] // its latest command, if any
}

// answer is a reply, and what must be in the journal before it is sent.
type answer struct {
	reply kmsg.Response
	after *index.Pending[*index.Outcome]
}

func newTerm(ctx context.Context, cfg Config, office *journal.Office, session *journal.Session) *term {
	t := &term{
		Config: cfg, office: office, session: session, awake: make(chan struct{}, 1),
		groups: map[string]*live{}, waiting: map[group.Ticket]chan answer{},
	}
	t.ctx, t.end = context.WithCancel(ctx)
	return t
}

// run keeps time for the groups until the term or the session ends.
func (t *term) run() {
	var expiring sync.WaitGroup
	defer expiring.Wait()
	defer t.end()
	// Members that died with the last sequencer must time out unasked.
	for _, name := range t.Index.GroupNames() {
		if err := t.with(name, func(*live) {}); err != nil {
			t.Log.Error("cannot load a group", zap.Error(err))
		}
	}
	expiring.Go(t.expireOffsets)
	for {
		var next <-chan time.Time
		wake := t.awake
		if t.tick() > 0 {
			next, wake = time.After(tickInterval), nil
		}
		select {
		case <-t.ctx.Done():
			return
		case <-t.session.Done():
			return
		case <-next:
		case <-wake:
		}
	}
}

// tick gives the number of groups that still need one.
func (t *term) tick() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	world := t.world()
	for name, g := range t.groups {
		if g.dormant() {
			delete(t.groups, name)
		} else {
			t.carryOut(g, g.Tick(world))
		}
	}
	return len(t.groups)
}

func (t *term) world() group.World {
	return group.World{Now: time.Now(), Catalog: t.Index.Catalog(), NewID: uuid.NewString}
}

// dormant reports whether the index says all there is to say about a group.
func (g *live) dormant() bool { return g.Idle() && (g.saving == nil || g.saving.Settled()) }

// with runs use on a group, which need not exist, under the lock.
func (t *term) with(name string, use func(*live)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.groups[name]
	if g == nil || g.dormant() {
		stored := t.Index.Group(name)
		loaded, err := group.Load(name, stored, time.Now())
		if err != nil {
			return err
		}
		g = &live{Group: loaded, name: name, exists: stored != nil}
	}
	if use(g); !g.dormant() {
		t.groups[name], g.exists = g, g.exists || !g.Idle()
		select {
		case t.awake <- struct{}{}:
		default:
		}
	}
	return nil
}

// carryOut saves and replies as a step asks. It needs the lock, which keeps a
// group's saves in order.
func (t *term) carryOut(g *live, out group.Output) {
	if out.Save != nil {
		for _, command := range out.Save.Commands(g.name) {
			t.submit(g, command)
		}
	}
	for _, r := range out.Replies {
		if waiter := t.waiting[r.Ticket]; waiter != nil {
			waiter <- answer{r.Body, g.saving}
			delete(t.waiting, r.Ticket)
		}
	}
}

func (t *term) submit(g *live, command index.Command[*index.Outcome]) {
	g.saving = new(index.SubmitIn(t.office, t.session, command))
}

// durable waits for a command, if any, and gives its refusal.
func (t *term) durable(ctx context.Context, command *index.Pending[*index.Outcome]) (index.Refusal, error) {
	if command == nil {
		return 0, nil
	}
	outcome, err := command.Wait(ctx)
	if err != nil {
		return 0, err
	}
	return outcome.Refusal, nil
}

func (t *term) answer(ctx context.Context, e errand, req kmsg.Request) (kmsg.Response, error) {
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		return t.step(ctx, req.Group, e, req)
	case *kmsg.SyncGroupRequest:
		return t.step(ctx, req.Group, e, req)
	case *kmsg.HeartbeatRequest:
		return t.step(ctx, req.Group, e, req)
	case *kmsg.LeaveGroupRequest:
		return t.step(ctx, req.Group, e, req)
	case *kmsg.ConsumerGroupHeartbeatRequest:
		return t.step(ctx, req.Group, e, req)
	case *kmsg.ListGroupsRequest:
		return t.list(req)
	case *kmsg.DescribeGroupsRequest:
		return t.describeClassic(req)
	case *kmsg.ConsumerGroupDescribeRequest:
		return t.describeConsumer(req)
	case *kmsg.DeleteGroupsRequest:
		return t.deleteGroups(ctx, req)
	case *kmsg.OffsetDeleteRequest:
		return t.deleteOffsets(ctx, req)
	}
	return nil, fmt.Errorf("%s is no group request", kmsg.NameForKey(req.Key()))
}

func validName(name string) bool { return name != "" && len(name) <= index.MaxNameSize }

// Refuse answers a member's request that no group sees.
func Refuse(req kmsg.Request, err *kerr.Error, why string) (reply kmsg.Response) {
	defer func() { reply.SetVersion(req.GetVersion()) }()
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		return &kmsg.JoinGroupResponse{ErrorCode: err.Code, Generation: -1, MemberID: req.MemberID}
	case *kmsg.SyncGroupRequest:
		return &kmsg.SyncGroupResponse{ErrorCode: err.Code}
	case *kmsg.HeartbeatRequest:
		return &kmsg.HeartbeatResponse{ErrorCode: err.Code}
	case *kmsg.LeaveGroupRequest:
		return &kmsg.LeaveGroupResponse{ErrorCode: err.Code}
	}
	if err == kerr.InvalidGroupID {
		err = kerr.InvalidRequest
	}
	return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: err.Code, ErrorMessage: &why}
}

// step gives a member's request to its group, and waits for the reply.
func (t *term) step(ctx context.Context, name string, e errand, req kmsg.Request) (kmsg.Response, error) {
	if !validName(name) {
		return Refuse(req, kerr.InvalidGroupID, "a group id has 1 to 1,024 bytes"), nil
	}
	tooMany := func() kmsg.Response { return Refuse(req, kerr.PolicyViolation, index.ErrTooManyGroups.Error()) }
	waiter := make(chan answer, 1)
	err := t.with(name, func(g *live) {
		// A group takes memory here from its first join, long before it is saved.
		if !g.exists && max(len(t.groups), t.Index.GroupCount()) >= index.MaxGroups {
			waiter <- answer{reply: tooMany()}
			return
		}
		t.lastTicket++
		t.waiting[t.lastTicket] = waiter
		t.carryOut(g, g.Step(t.world(), group.Request{Ticket: t.lastTicket, ClientID: e.ClientID, Host: e.Host, Subject: e.Subject, Repeated: e.Repeated, Body: req}))
	})
	if err != nil {
		return nil, err
	}
	select {
	case a := <-waiter:
		refusal, err := t.durable(ctx, a.after)
		if refusal == index.ErrTooManyGroups {
			t.forget(name)
			return tooMany(), nil
		}
		return a.reply, err
	case <-t.ctx.Done():
		return nil, journal.ErrDeposed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// forget drops a group that the index has no room for.
func (t *term) forget(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.groups, name)
}
