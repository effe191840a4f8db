package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"

	"github.com/prometheus/procfs"

	"varve/test/slowstore"
)

// cut is one direction between two members.
type cut struct {
	from, to *Member
	// calls cuts the connections that from opens to to. Otherwise it is the bytes
	// that from sends to to, whoever opened the connection.
	calls bool
}

// Block silences the connections that one member opens to another, as a firewall
// does. Those opened the other way still work. It needs Linux.
func (c *Cluster) Block(from, to *Member) (heal func()) { return c.cut(cut{from, to, true}) }

// Mute holds up the bytes that one member sends to another, while those going
// the other way still arrive. It needs Linux.
func (c *Cluster) Mute(from, to *Member) (heal func()) { return c.cut(cut{from, to, false}) }

func (c *Cluster) cut(link cut) (heal func()) {
	change := func(by int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.cuts[link] += by; c.cuts[link] == 0 {
			delete(c.cuts, link)
		}
	}
	change(1)
	return func() { change(-1) }
}

// peerGate applies the cuts to a connection to a member's peer listener.
func (c *Cluster) peerGate(callee *Member, conn net.Conn) gate {
	caller := sync.OnceValue(func() *Member { return c.caller(conn) })
	return func(toCallee bool) verdict {
		c.mu.Lock()
		intact := len(c.cuts) == 0
		c.mu.Unlock()
		if intact {
			return pass
		}
		from, to := caller(), callee
		calls := cut{from, to, true}
		if !toCallee {
			from, to = to, from
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.cuts[calls] > 0 || c.cuts[cut{from, to, false}] > 0 {
			return hold
		}
		return pass
	}
}

// caller finds the member that opened a connection, or nil if it has hung up.
// All members call from one IP address, so only the kernel can tell them apart.
func (c *Cluster) caller(conn net.Conn) *Member {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	from, to := conn.RemoteAddr().(*net.TCPAddr).Port, conn.LocalAddr().(*net.TCPAddr).Port
	// The table is not read atomically, so one reading can miss a socket.
	for range 3 {
		sockets, _ := proc.NetTCP() //nolint:staticcheck // Netlink is faster, but this runs once for each connection under a cut.
		for _, s := range sockets {
			if int(s.LocalPort) == from && int(s.RemPort) == to {
				return c.holder(proc, fmt.Sprintf("socket:[%d]", s.Inode))
			}
		}
	}
	return nil
}

func (c *Cluster) holder(proc procfs.FS, file string) *Member {
	for _, m := range c.Members {
		if process, err := proc.Proc(int(m.pid.Load())); err == nil {
			if files, _ := process.FileDescriptorTargets(); slices.Contains(files, file) {
				return m
			}
		}
	}
	return nil
}

// etcdGate breaks the member's way to etcd along with its way to the bucket.
func (m *Member) etcdGate(net.Conn) gate {
	return func(bool) verdict {
		switch faults := m.Store.Faults(); {
		case faults.Down:
			return sever
		case faults.BlackHole:
			return hold
		}
		return pass
	}
}

// interpose puts a proxy or a relay on each of a member's ways out and in, and
// gives the addresses to use in place of the real ones.
func (c *Cluster) interpose(m *Member, direct routes) (via routes, err error) {
	if m.Store, err = slowstore.Start(direct.bucket, slowstore.Profile{}, rand.Uint64()); err != nil {
		return via, err
	}
	c.rig.onClose(m.Store.Close)
	via.bucket = m.Store.Addr()
	if direct.etcd != "" {
		if via.etcd, err = c.rig.relay(direct.etcd, m.etcdGate); err != nil {
			return via, err
		}
	}
	via.peer, err = c.rig.relay(direct.peer, func(conn net.Conn) gate { return c.peerGate(m, conn) })
	return via, err
}
