package sim

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"varve/protocol/sleep"
	"varve/test/faulty"
)

// fault does its harm to a frontend, whose turn the caller holds, and returns
// when it has undone it.
type fault func(dice, *frontend)

var faults = []fault{
	restart, crash, crash, crashMidCall, cutPeers, cutPeers, loseStore, loseStoreEverywhere,
	stallStore, degradeStore, skewClock, oversleep, oversleep, oversleepClaim, oversleepClaim, spoilDisk,
}

func (d dice) aWhile() time.Duration {
	return d.between(0, pick(d, time.Second, time.Second, 4*time.Second, 4*time.Second, 15*time.Second, 45*time.Second))
}

func restart(d dice, f *frontend) {
	f.note("stop", f.host)
	f.stop()
	comeBack(d, f)
}

func crash(d dice, f *frontend) {
	f.note("crash", f.host)
	if d.oneIn(2) {
		f.setAround(blackHole) // the machine dies, so nobody hears its connections close
		defer f.setAround(open)
	}
	f.crash()
	comeBack(d, f)
}

// crashMidCall crashes just before or after a write other than a journal entry,
// which a crash at a random time seldom hits.
func crashMidCall(d dice, f *frontend) {
	victim, after := f.process(), d.oneIn(2)
	folder := pick(d, "segments/", "archives/", "checkpoints/", "floor/")
	defer f.addTrap(func(p *process, call faulty.Call) {
		if p == victim && call.After == after && call.Op != faulty.Get && call.Op != faulty.List && strings.HasPrefix(call.Key, folder) {
			f.note("crash in a write", f.host, call.Op, call.Key, after)
			p.kill()
		}
	})()
	sleep.For(victim.alive, 3*time.Second)
	f.crash()
	comeBack(d, f)
}

func comeBack(d dice, f *frontend) {
	if d.oneIn(2) {
		f.note("wipe", f.host)
		f.wipe()
	}
	if d.oneIn(2) {
		time.Sleep(d.aWhile())
	}
	f.start()
}

// spoilDisk flips bits in the cached segments of a running frontend, and then in
// the index that it leaves.
func spoilDisk(d dice, f *frontend) {
	f.note("spoil the disk", f.host)
	f.spoiled.Store(true)
	for range 10 {
		time.Sleep(300 * time.Millisecond)
		flipBits(d, filepath.Join(f.dataDir, "*", "scratch-*", "segments-*"))
		flipBits(d, filepath.Join(f.dataDir, "*", "scratch-*", "archives-*"))
	}
	f.stop()
	flipBits(d, filepath.Join(f.dataDir, "*", pick(d, "index.db", "index.seal")))
	f.start()
}

// flipBits flips one in each file that matches, unless it has just been evicted.
func flipBits(d dice, pattern string) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			continue
		}
		if data, _ := io.ReadAll(file); len(data) > 0 {
			at := d.IntN(len(data))
			_, _ = file.WriteAt([]byte{data[at] ^ 1<<d.IntN(8)}, int64(at))
		}
		_ = file.Close()
	}
}

// cutPeers cuts a frontend from one peer or from all, one way or both.
func cutPeers(d dice, f *frontend) {
	state, peers := pick(d, refusing, blackHole, delaying), f.frontends
	if d.oneIn(3) {
		peers = []*frontend{pick(d, peers...)}
	}
	out, back := waysBetween(f, peers...)
	ways := pick(d, out, back, slices.Concat(out, back))
	f.note("peers are "+state.String(), ways)
	f.network.set(state, ways...)
	defer f.network.set(open, ways...)
	time.Sleep(d.aWhile())
	f.note("peers are back", ways)
}

func loseStore(d dice, f *frontend) {
	link := pick(d, f.process().stores...)
	f.note("lose a store", f.host)
	link.SetDown(true)
	time.Sleep(d.aWhile())
	link.SetDown(false)
	f.note("a store is back", f.host)
}

func loseStoreEverywhere(d dice, f *frontend) {
	f.note("lose the stores everywhere")
	for _, each := range f.frontends {
		p := each.process()
		p.setStoresDown(true)
		defer p.setStoresDown(false)
	}
	time.Sleep(d.aWhile())
	f.note("the stores are back")
}

func stallStore(d dice, f *frontend) {
	link := pick(d, f.process().stores...)
	f.note("stall a store", f.host)
	link.Pause()
	time.Sleep(d.aWhile())
	link.Resume()
	f.note("a store is back", f.host)
}

// degradeStore makes calls slow and unsure, with writes that land long after.
func degradeStore(d dice, f *frontend) {
	f.note("degrade the stores", f.host)
	for _, link := range f.process().stores {
		link.SetFaults(faulty.Faults{MaxDelay: d.between(time.Millisecond, 400*time.Millisecond), Fail: 0.1, LoseReply: 0.2, LandLate: 0.2, MaxLate: 20 * time.Second})
		defer link.SetFaults(f.Link)
	}
	time.Sleep(d.aWhile())
}

// skewClock restarts a frontend with a wrong clock, and sets it right later.
func skewClock(d dice, f *frontend) {
	f.skew = pick(d, -time.Hour, -50*time.Second, 50*time.Second, time.Hour)
	f.note("skew the clock", f.host, f.skew)
	f.crash()
	f.start()
	time.Sleep(d.aWhile())
	if f.skew.Abs() > time.Minute && f.process().leads() {
		f.t.Errorf("%s claimed the journal with its clock %v out", f.host, f.skew)
	}
	f.skew = 0
	for _, link := range f.process().stores {
		link.SetSkew(0)
	}
}

func oversleep(d dice, f *frontend) {
	role := "follower"
	if f.process().leads() {
		role = "sequencer"
	}
	sleepThroughCollection(d, f.process(), role)
}

// oversleepClaim cuts a follower off, and stops it just before or after it sends
// its claim. The sequencer lives on and may fill that slot with an ordinary entry,
// which collection then frees for the claim to win.
func oversleepClaim(d dice, f *frontend) {
	victim := f.process()
	if victim.leads() {
		return
	}
	f.note("provoke a claim", f.host)
	f.setAround(refusing)
	defer f.setAround(open)
	var sprung atomic.Bool
	caught, after := make(chan struct{}), d.oneIn(4)
	defer f.addTrap(func(p *process, call faulty.Call) {
		if p == victim && call.Op == faulty.Create && call.After == after && strings.HasPrefix(call.Key, "journal/") && !sprung.Swap(true) {
			p.setAsleep(true)
			close(caught)
		}
	})()
	within(3*time.Second, sprung.Load)
	if sprung.Swap(true) {
		<-caught
		sleepThroughCollection(d, victim, "claimant")
	}
}

// sleepThroughCollection wakes a process once the entry after its last is below
// the floor, or when it is plain that nobody is there to collect it.
func sleepThroughCollection(d dice, p *process, role string) {
	p.note("fall asleep", p.host, role)
	p.setAsleep(true)
	defer p.setAsleep(false)
	limit, next := 20*time.Second, p.metric("varve_journal_position")+2
	if len(p.frontends) == 1 {
		limit = 2 * time.Second
	}
	if within(limit, func() bool { return p.floor() > next }) {
		// Deletion follows the floor, and retirement takes half a minute.
		time.Sleep(pick(d, 0, 200*time.Millisecond, 3*time.Second, 30*time.Second))
		p.note("a "+role+" slept through a collection", p.host)
	}
}
