//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"time"

	"varve/test/rig"
	"varve/test/slowstore"
)

// Each fault strikes one member and gives what heals it. Healing does not wait
// for the member, so that faults can overlap.

func (c *busyCluster) kill(m *rig.Member) (heal func()) {
	m.Kill()
	return func() { c.must(m.Launch()) }
}

func (c *busyCluster) wipe(m *rig.Member) (heal func()) {
	c.must(m.Wipe())
	return func() { c.must(m.Launch()) }
}

func (c *busyCluster) terminate(m *rig.Member) (heal func()) {
	c.must(m.Stop())
	return func() { c.must(m.Launch()) }
}

func (c *busyCluster) freeze(m *rig.Member) (heal func()) {
	c.must(m.Freeze())
	return func() { c.must(m.Thaw()) }
}

// isolate cuts a member from its peers both ways.
func (c *busyCluster) isolate(m *rig.Member) (heal func()) {
	return c.withEachPeer(m, func(peer *rig.Member) func() { return healAll(c.Block(m, peer), c.Block(peer, m)) })
}

// firewall lets a member call its peers, but not be called.
func (c *busyCluster) firewall(m *rig.Member) (heal func()) {
	return c.withEachPeer(m, func(peer *rig.Member) func() { return c.Block(peer, m) })
}

// mute lets a member hear its peers, but not be heard.
func (c *busyCluster) mute(m *rig.Member) (heal func()) {
	return c.withEachPeer(m, func(peer *rig.Member) func() { return c.Mute(m, peer) })
}

func (c *busyCluster) withEachPeer(m *rig.Member, cut func(peer *rig.Member) func()) (heal func()) {
	peers := c.Others(m)
	return healAll(cut(peers[0]), cut(peers[1]))
}

// cutFromStore leaves a member's requests to the stores unanswered.
func (c *busyCluster) cutFromStore(m *rig.Member) (heal func()) {
	return breakStore(m, func(f *slowstore.Faults) { f.BlackHole = true })
}

// takeStoreDown strikes every member alike.
func (c *busyCluster) takeStoreDown(*rig.Member) (heal func()) {
	var heals []func()
	for _, m := range c.Members {
		heals = append(heals, breakStore(m, func(f *slowstore.Faults) { f.Down = true }))
	}
	return healAll(heals...)
}

// skewClock restarts a member ahead of the store, whose clock it reads as it
// starts. Past 15 minutes the store itself would refuse its signatures.
func (c *busyCluster) skewClock(m *rig.Member) (heal func()) {
	restart := c.kill(m)
	heal = breakStore(m, func(f *slowstore.Faults) { f.Skew = -10 * time.Minute })
	restart()
	c.awaitLog(m, "serving")
	return heal
}

// misdirect has a member try to start with a journal that is not its cluster's.
func (c *busyCluster) misdirect(m *rig.Member) (heal func()) {
	heal = c.kill(m)
	right := m.Flags
	defer func() { m.Flags = right }()
	elsewhere := c.Bucket
	elsewhere.Prefix = "elsewhere"
	wrong := elsewhere.URL("s3")
	if c.Etcd != nil {
		wrong = rig.JournalURL(c.Etcd.Addr) + "-elsewhere"
	}
	m.Flags = slices.Concat(right, []string{"--journal", wrong})
	c.expectRefusal(m.Frontend, "--journal")
	return heal
}

// corruptIndex damages the index that a clean shutdown has left.
func (c *busyCluster) corruptIndex(m *rig.Member) (heal func()) {
	heal = c.terminate(m)
	c.scribbleOnIndex(m)
	return heal
}

// scribbleOnIndex overwrites all but bbolt's meta pages, the only ones that it checks itself.
func (c *busyCluster) scribbleOnIndex(m *rig.Member) {
	found, err := filepath.Glob(filepath.Join(m.DataDir, "*", "index.db"))
	if err != nil || len(found) != 1 {
		c.Fatalf("want one index in %s, got %v (%v)", m.DataDir, found, err)
	}
	file, err := os.OpenFile(found[0], os.O_WRONLY, 0)
	c.must(err)
	defer file.Close()
	info, err := file.Stat()
	c.must(err)
	meta := 2 * os.Getpagesize()
	_, err = file.WriteAt(bytes.Repeat([]byte{0xa5}, int(info.Size())-meta), int64(meta))
	c.must(err)
}

func breakStore(m *rig.Member, set func(*slowstore.Faults)) (heal func()) {
	before := m.Store.Faults()
	faults := before
	set(&faults)
	m.Store.SetFaults(faults)
	return func() { m.Store.SetFaults(before) }
}

// healAll heals the latest fault first.
func healAll(heals ...func()) func() {
	return func() {
		for _, heal := range slices.Backward(heals) {
			heal()
		}
	}
}
