package journal

import (
	"context"
	"errors"
	"sync"
	"time"

	"varve/protocol/sleep"
	"varve/storage/objstore"
)

// lingerDivisor sets the pause after an entry, as a fraction of a create's
// time. It lets the clients just answered join the next entry rather than wait
// out a whole one.
const lingerDivisor = 33

var errCutOff = errors.New("resigned: the store is not answering, and other frontends may reach it")

// Office is this frontend's time as the sequencer, for one term.
type Office struct {
	j      *Journal
	term   Term
	ctx    context.Context // ends with the term
	resign context.CancelCauseFunc
	tasks  sync.WaitGroup
	wake   signal

	mu        sync.Mutex // guards the rest, and the fields of every asker
	queue     []*parcel
	own       asker
	followers map[*follower]struct{}
	position  Position // of the last entry won
	probing   bool
	// The oldest request to the store that is unanswered, if any.
	writingSince, probingSince time.Time
}

// asker is a frontend that wants barriers proved.
type asker struct {
	barriers
	tell        func(proof)
	connections int
}

// awaitedProof is a barrier that a request about to be sent can prove.
type awaitedProof struct {
	asker *asker
	id    uint64
}

func newOffice(ctx context.Context, j *Journal) *Office {
	o := &Office{j: j, term: j.head.Term, position: j.head.Position, wake: newSignal(), followers: map[*follower]struct{}{}}
	o.ctx, o.resign = context.WithCancelCause(ctx)
	o.own.tell = func(p proof) { j.prove(p.Barrier) }
	return o
}

// WhileLeading registers a duty, which runs during each term that this frontend
// is the sequencer, and must return when its context ends. Call it before Start.
func (j *Journal) WhileLeading(duty func(context.Context, *Office)) {
	j.duties = append(j.duties, duty)
}

// Submit is Session.Submit for a command that takes effect in this term or not
// at all.
func (o *Office) Submit(s *Session, payload []byte) *Proposal { return s.submit(o.term, payload, nil) }

// Session is Journal.Session.
func (o *Office) Session(ctx context.Context) (*Session, error) { return o.j.Session(ctx) }

// lead writes the journal until the term ends, and says why it did.
func (o *Office) lead() error {
	j := o.j
	j.attach(o)
	o.tasks.Go(o.tendMembers)
	o.tasks.Go(o.tendHistory)
	for _, duty := range j.duties {
		o.tasks.Go(func() { duty(o.ctx, o) })
	}

	cause := o.sequence()
	j.attach(nil)
	o.mu.Lock() // admitFollower starts no task once it sees the term ended
	o.resign(cause)
	o.mu.Unlock()
	o.tasks.Wait()

	j.mu.Lock()
	defer j.mu.Unlock()
	j.office = nil
	j.changed.fire()
	if needsReload(cause) {
		return cause
	}
	return context.Cause(o.ctx)
}

// sequence keeps one entry in flight, holding all that is waiting.
func (o *Office) sequence() error {
	for {
		select {
		case <-o.j.stopping:
			o.handOver()
			return ErrClosed
		case <-o.ctx.Done():
			return context.Cause(o.ctx)
		case <-o.wake:
		}
		parcels, awaited := o.take()
		if len(parcels) == 0 {
			continue
		}
		if err := o.write(parcels, awaited); err != nil {
			return err
		}
		if linger := o.j.cfg.Store.CreateTime() / lingerDivisor; linger >= 500*time.Microsecond {
			sleep.For(o.ctx, linger)
		}
	}
}

// take gives the commands for the next entry and the barriers that winning it
// will prove. With no commands waiting, it proves barriers by a probe instead.
func (o *Office) take() ([]*parcel, []awaitedProof) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var awaited []awaitedProof
	o.eachAsker(func(a *asker) {
		if a.asked > a.proved {
			awaited = append(awaited, awaitedProof{a, a.asked})
		}
	})
	if len(o.queue) == 0 {
		if len(awaited) > 0 && !o.probing {
			o.probing, o.probingSince = true, time.Now()
			at := o.position
			o.tasks.Go(func() { o.probe(at, awaited) })
		}
		return nil, nil
	}

	n, room := 0, int(min(maxEntrySize, o.j.cfg.Store.MaxObjectSize()))-entryOverhead
	for ; n < len(o.queue) && (n == 0 || o.queue[n].size() <= room); n++ {
		room -= o.queue[n].size()
	}
	parcels := o.queue[:n]
	if o.queue = o.queue[n:]; len(o.queue) > 0 {
		o.wake.raise()
	} else {
		o.queue = nil
	}
	o.writingSince = time.Now()
	return parcels, awaited
}

func (o *Office) write(parcels []*parcel, awaited []awaitedProof) error {
	j, start := o.j, time.Now()
	next, inline := j.nextEntry(), 0
	next.Commands = make([]command, len(parcels))
	for i, p := range parcels {
		next.Commands[i] = p.command
		inline += len(p.Inline)
	}
	next.Inline = make([]byte, 0, inline)
	for _, p := range parcels {
		next.Inline = append(next.Inline, p.Inline...)
	}
	e := next.seal()
	if err := j.create(o.ctx, e); err != nil {
		return err
	}
	j.metrics.commitSeconds.Observe(time.Since(start).Seconds())

	o.mu.Lock()
	o.position, o.writingSince = e.Position, time.Time{}
	if o.probing {
		o.probingSince = time.Now() // one slow read is no reason to resign while writes succeed
	}
	for f := range o.followers {
		f.link.Send(entryMessage, e.object)
	}
	o.mu.Unlock()
	if err := j.apply(e); err != nil {
		return err
	}
	o.prove(awaited, e.Position)
	return nil
}

// probe proves barriers by finding the slot after our last entry empty. That
// needs no floor: the slot can only be taken by our own next entry, which is
// sent after these barriers arrived, or by a claim, which is never deleted.
func (o *Office) probe(at Position, awaited []awaitedProof) {
	err := o.j.cfg.Store.ReadAt(o.ctx, EntryKey(at+1), make([]byte, 1), 0)
	if errors.Is(err, objstore.ErrNotFound) {
		o.prove(awaited, at)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !errors.Is(err, objstore.ErrNotFound) && o.position == at && o.writingSince.IsZero() {
		o.resign(errLostSlot)
	}
	o.probing, o.probingSince = false, time.Time{}
	o.wake.raise()
}

func (o *Office) prove(awaited []awaitedProof, at Position) {
	for _, c := range awaited {
		o.mu.Lock()
		c.asker.proved = max(c.asker.proved, c.id)
		o.mu.Unlock()
		c.asker.tell(proof{c.id, at})
	}
}

func (o *Office) eachAsker(visit func(*asker)) {
	visit(&o.own)
	for f := range o.followers {
		visit(&f.asker)
	}
}

func (o *Office) propose(p *parcel) {
	o.mu.Lock()
	o.queue = append(o.queue, p)
	o.mu.Unlock()
	o.wake.raise()
}

func (o *Office) askBarrier(id uint64) { o.ask(&o.own, id) }

func (o *Office) ask(a *asker, id uint64) {
	o.mu.Lock()
	a.asked = max(a.asked, id)
	o.mu.Unlock()
	o.wake.raise()
}

func (o *Office) reportLoad(connections int) { o.j.setMeanLoad(o.weigh(&o.own, connections)) }

// weigh notes one frontend's connections and gives the mean.
func (o *Office) weigh(a *asker, connections int) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	a.connections = connections
	total, frontends := 0, 0
	o.eachAsker(func(a *asker) {
		if a.connections >= 0 {
			total, frontends = total+a.connections, frontends+1
		}
	})
	return (total + frontends - 1) / max(frontends, 1)
}

func (o *Office) call(ctx context.Context, service Service, request []byte) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.ctx, cancel)()
	reply, err := o.j.serve(ctx, service, request)
	if err != nil && o.ctx.Err() != nil {
		return nil, ErrDeposed
	}
	return reply, err
}
