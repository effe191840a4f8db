package journal

import (
	"context"
	"errors"
	"time"

	"varve/protocol/sleep"
	"varve/storage/journal/peer"
)

const (
	// barrierInterval is how often a frontend makes sure that it is current.
	barrierInterval = 3 * time.Second
	// staleAfter is how long it serves without managing to.
	staleAfter = 10 * time.Second
)

var (
	errStarting   = errors.New("starting: looking for the sequencer")
	errRebuilding = errors.New("loading the index from a checkpoint")
	errStale      = errors.New("could not confirm the end of the journal for 10 s: the store is not answering")
)

// barriers numbers the barriers that this frontend asks for. One proof serves
// every barrier asked before it was sought.
type barriers struct {
	asked, proved uint64
}

// readiness is whether this frontend should have clients.
type readiness struct {
	trouble error // why the election says no
	stale   bool  // a barrier has waited for too long
	// damaged is set while the machine is being rebuilt, which may take it back
	// to a state older than clients have seen.
	damaged bool
	// serving is closed when the frontend stops being ready. It is nil while
	// the frontend is not.
	serving chan struct{}
}

// Barrier waits until every entry committed before the call has been applied.
func (j *Journal) Barrier(ctx context.Context) error {
	if j.cfg.OneClient {
		return ctx.Err()
	}
	return j.Refresh(ctx)
}

// Refresh is a barrier for the frontend's own sake, which Config.OneClient does not waive.
func (j *Journal) Refresh(ctx context.Context) error {
	j.mu.Lock()
	j.asked++
	id := j.asked
	if j.route != nil {
		j.route.askBarrier(id)
	} else {
		j.demand.raise()
	}
	j.mu.Unlock()
	return j.await(ctx, func() bool { return j.proved >= id })
}

// prove releases the barriers up to id.
func (j *Journal) prove(id uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if id > j.proved {
		j.proved = id
		j.changed.fire()
	}
}

// Ready says why the frontend should have no clients, or nil if it should.
func (j *Journal) Ready() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.whyNotReady()
}

// Serving waits until the frontend is ready, and gives a channel that is closed
// when it no longer is. It does not wait while the sequencer is out of reach:
// holding clients back from that one would make the journal stand still, and so
// have this frontend depose it.
func (j *Journal) Serving(ctx context.Context) (<-chan struct{}, error) {
	var serving <-chan struct{}
	var why error
	err := j.await(ctx, func() bool {
		serving, why = j.serving, j.whyNotReady()
		return serving != nil || errors.Is(why, errOutOfReach)
	})
	if serving == nil {
		return nil, errors.Join(why, err)
	}
	return serving, nil
}

func (r *readiness) whyNotReady() error {
	if r.stale && !errors.Is(r.trouble, ErrClosed) {
		return errStale
	}
	if r.damaged && r.trouble == nil {
		return errRebuilding
	}
	return r.trouble
}

func (j *Journal) setTrouble(trouble error) {
	j.trouble = trouble
	j.updateServing()
}

func (j *Journal) setStale(stale bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stale = stale
	j.updateServing()
}

func (j *Journal) updateServing() {
	switch ready := j.whyNotReady() == nil; {
	case ready && j.serving == nil:
		j.serving = make(chan struct{})
		j.changed.fire()
	case !ready && j.serving != nil:
		close(j.serving)
		j.serving = nil
	}
}

// stayCurrent takes a barrier every few seconds, which is how an idle frontend
// learns that it has been deposed or cut off.
func (j *Journal) stayCurrent(ctx context.Context) {
	for sleep.For(ctx, barrierInterval) {
		j.shareLoad()
		j.provokeRebuild()
		patient, cancel := context.WithTimeout(ctx, staleAfter-barrierInterval)
		err := j.confirm(patient)
		cancel()
		if err == nil || ctx.Err() != nil {
			continue
		}
		j.log.Error("not ready; closing client connections until the store answers")
		j.setStale(true)
		if j.confirm(ctx) == nil {
			j.log.Info("caught up with the journal again")
			j.setStale(false)
		}
	}
}

// confirm takes a barrier. That need not touch this frontend's own way to the
// bucket, so one whose requests are failing must also get an answer from there:
// otherwise it would keep clients whose uploads and cold reads wait for ever.
func (j *Journal) confirm(ctx context.Context) error {
	if j.cfg.Bucket.Failing() {
		// Not its clock, which a refusal tells too. A read is retried until it is answered.
		if _, err := j.cfg.Bucket.Read(ctx, peer.Folder+j.endpoint.ID.String()); err != nil && ctx.Err() != nil {
			return err
		}
	}
	return j.Refresh(ctx)
}

// lostBucket reports whether the frontend is unready for want of the bucket,
// although a separate journal store would let it go on as the sequencer.
func (j *Journal) lostBucket() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.stale && j.cfg.Bucket != j.cfg.Store && j.cfg.Bucket.Failing()
}

// provokeRebuild makes an idle journal move if a reader has found the machine
// damaged, since it is a failed apply that starts a rebuild.
func (j *Journal) provokeRebuild() {
	if j.cfg.Machine.Damage() == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.route != nil {
		j.route.propose(&parcel{command: command{Kind: idleCommand}})
	}
}
