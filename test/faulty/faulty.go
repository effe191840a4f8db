// Package faulty wraps a store driver in the faults of a real network: delays,
// failures, lost replies and writes that land after their caller gave up.
//
// One Driver stands for one process's link to the store. Wrap the same inner
// driver again for each frontend and each restart. Inside a testing/synctest
// bubble, create the Driver in the bubble and call Wait before leaving it.
package faulty

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"varve/storage/objstore"
)

var (
	// ErrInjected is the cause of every failure drawn from the seed or made by SetDown.
	ErrInjected = errors.New("injected store fault")

	// ErrCrashed answers every call that was running at, or made after, Crash.
	ErrCrashed = errors.New("the process has crashed")
)

// Faults says how bad the link is. The zero value is a perfect link. The three
// chances exclude each other, so their sum is at most 1.
type Faults struct {
	MaxDelay time.Duration // the longest that a request, and then its reply, travels

	Fail      float64 // chance that a call fails without reaching the store
	LoseReply float64 // chance that a call takes effect but fails, or a download breaks off
	LandLate  float64 // chance that a write fails at once and takes effect later

	MaxLate time.Duration // the longest that a write lands after its caller gave up
}

// Op names a method of objstore.Driver.
type Op string

// The calls that reach the store.
const (
	Put    Op = "put"
	Create Op = "create"
	Get    Op = "get"
	List   Op = "list"
	Delete Op = "delete"
	Now    Op = "now"
)

func (op Op) writes() bool { return op == Put || op == Create || op == Delete }

// Call describes a call to a hook.
type Call struct {
	N     int // 1 for the Driver's first call
	Op    Op
	Key   string // the folder for List, the first key for Delete
	After bool   // false before the request is sent, true before the call returns
	Err   error  // what the call is about to return, if After
}

// Driver is an objstore.Driver with faults. All its methods are safe for
// concurrent use, and all but Wait may be called from the hook.
type Driver struct {
	inner   objstore.Driver
	crashed chan struct{}
	late    sync.WaitGroup

	mu      sync.Mutex // guards all below
	rng     *rand.Rand
	faults  Faults
	down    bool
	resumed chan struct{} // non-nil while paused
	skew    time.Duration
	hook    func(Call)
	calls   int
	counts  map[Op]int
}

// Wrap returns inner behind a link whose faults are drawn from seed.
func Wrap(inner objstore.Driver, seed uint64, faults Faults) *Driver {
	return &Driver{
		inner:   inner,
		crashed: make(chan struct{}),
		rng:     rand.New(rand.NewPCG(seed, 0)),
		faults:  faults,
		counts:  make(map[Op]int),
	}
}

func (d *Driver) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

// SetFaults changes the faults for calls that have not started.
func (d *Driver) SetFaults(f Faults) { d.locked(func() { d.faults = f }) }

// SetDown starts or ends an outage, in which new calls fail without effect.
func (d *Driver) SetDown(down bool) { d.locked(func() { d.down = down }) }

// SetSkew shifts the time that Now reports.
func (d *Driver) SetSkew(skew time.Duration) { d.locked(func() { d.skew = skew }) }

// SetHook installs a function that runs on the caller's goroutine before and
// after each call, with no lock held. It may block. A Crash from the hook before
// a call keeps it from the store; one after it hides the reply.
func (d *Driver) SetHook(hook func(Call)) { d.locked(func() { d.hook = hook }) }

// Pause holds requests and replies until Resume. A caller whose context ends
// stops waiting, but its write may still land after Resume.
func (d *Driver) Pause() {
	d.locked(func() {
		if d.resumed == nil {
			d.resumed = make(chan struct{})
		}
	})
}

// Resume releases what Pause held.
func (d *Driver) Resume() {
	d.locked(func() {
		if d.resumed != nil {
			close(d.resumed)
			d.resumed = nil
		}
	})
}

// Heal ends the faults, the outage, the pause and the skew. It does not undo a
// crash or call back late writes.
func (d *Driver) Heal() {
	d.locked(func() { d.faults, d.down, d.skew = Faults{}, false, 0 })
	d.Resume()
}

// Crash cuts the process off for good. Writes already sent may still land.
func (d *Driver) Crash() {
	d.locked(func() {
		if !d.Crashed() {
			close(d.crashed)
		}
	})
}

// Crashed reports whether Crash was called.
func (d *Driver) Crashed() bool {
	select {
	case <-d.crashed:
		return true
	default:
		return false
	}
}

// Calls counts the calls of the given kinds, or all calls if none is given.
// Calls refused after a crash are left out.
func (d *Driver) Calls(ops ...Op) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(ops) == 0 {
		return d.calls
	}
	n := 0
	for _, op := range ops {
		n += d.counts[op]
	}
	return n
}

// Wait returns when every late write has landed. Stop the callers first, and
// end any pause with Resume or Crash.
func (d *Driver) Wait() { d.late.Wait() }
