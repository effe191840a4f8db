package sim

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// condition is the state of the way from one host to another.
type condition int

const (
	open      condition = iota
	refusing            // connections made this way are reset, and new ones refused
	blackHole           // bytes sent this way are lost, and their stream with them
	delaying            // bytes sent this way wait until it opens
)

func (c condition) String() string {
	return [...]string{"open", "refusing", "a black hole", "delaying"}[c]
}

// way is a direction between two hosts, which are numbered as frontends are.
type way struct{ from, to int }

// network joins frontends by in-memory connections whose writes never block.
type network struct {
	latency time.Duration

	mu        sync.Mutex // guards the rest, and every pipe and conn
	ways      map[way]condition
	asleep    map[int]bool // hosts whose traffic is delayed, both ways
	listeners map[string]*listener
	conns     map[*conn]struct{}
}

func newNetwork(latency time.Duration) *network {
	return &network{
		latency: latency, ways: map[way]condition{}, asleep: map[int]bool{},
		listeners: map[string]*listener{}, conns: map[*conn]struct{}{},
	}
}

// change makes a change under the lock, and has every reader look again.
func (n *network) change(apply func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	apply()
	for c := range n.conns {
		if c.dialled && n.ways[c.out.way] == refusing {
			c.in.ended, c.out.ended = true, true
			c.out.rouse()
		}
		c.in.rouse()
	}
}

func (n *network) set(w way, c condition) { n.change(func() { n.ways[w] = c }) }

func (n *network) setAsleep(host int, asleep bool) { n.change(func() { n.asleep[host] = asleep }) }

// unplug loses all that a host sends on its present connections, their end included.
func (n *network) unplug(host int) {
	n.change(func() {
		for c := range n.conns {
			c.out.lost = c.out.lost || c.out.from == host
		}
	})
}

func (n *network) delays(w way) bool {
	return n.ways[w] == delaying || n.asleep[w.from] || n.asleep[w.to]
}

func (n *network) dial(ctx context.Context, from int, to string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[to]
	if l == nil || ctx.Err() != nil || n.ways[way{from, l.host}] == refusing {
		return nil, syscall.ECONNREFUSED
	}
	out := &pipe{way: way{from, l.host}, wake: make(chan struct{}, 1)}
	back := &pipe{way: way{l.host, from}, wake: make(chan struct{}, 1)}
	near, far := &conn{network: n, in: back, out: out, dialled: true}, &conn{network: n, in: out, out: back}
	select {
	case l.backlog <- far:
		n.conns[near], n.conns[far] = struct{}{}, struct{}{}
		return near, nil
	default:
		return nil, syscall.ECONNREFUSED
	}
}

type address string

func (address) Network() string  { return "sim" }
func (a address) String() string { return string(a) }

type listener struct {
	network *network
	host    int
	address string
	backlog chan *conn
}

func (n *network) listen(host int, at string) *listener {
	l := &listener{n, host, at, make(chan *conn, 128)}
	n.change(func() { n.listeners[at] = l })
	return l
}

func (l *listener) Addr() net.Addr { return address(l.address) }

func (l *listener) Accept() (net.Conn, error) {
	if c, live := <-l.backlog; live {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.network.change(func() {
		if l.network.listeners[l.address] == l {
			delete(l.network.listeners, l.address)
			close(l.backlog)
		}
	})
	for c := range l.backlog {
		_ = c.Close()
	}
	return nil
}

// pipe is one direction of a connection.
type pipe struct {
	way
	wake  chan struct{}
	bytes bytes.Buffer
	ended bool // by the writer or a reset
	lost  bool // nothing more arrives, not even the end
}

func (p *pipe) rouse() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

type conn struct {
	network  *network
	in, out  *pipe
	dialled  bool
	closed   bool
	deadline time.Time // for reads that start later
}

func (c *conn) Read(b []byte) (int, error) {
	var expired <-chan time.Time
	for {
		n, deadline, err := c.poll(b)
		if n > 0 || err != nil {
			return n, err
		}
		if expired == nil && !deadline.IsZero() {
			timer := time.NewTimer(time.Until(deadline))
			defer timer.Stop()
			expired = timer.C
		}
		select {
		case <-c.in.wake:
			time.Sleep(c.network.latency)
		case <-expired:
			return 0, os.ErrDeadlineExceeded
		}
	}
}

func (c *conn) poll(b []byte) (n int, deadline time.Time, err error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	switch {
	case c.closed:
		err = net.ErrClosed
	case c.network.delays(c.in.way):
	case c.in.bytes.Len() > 0:
		n, err = c.in.bytes.Read(b)
	case c.in.ended && !c.in.lost:
		err = io.EOF
	}
	return n, c.deadline, err
}

func (c *conn) Write(b []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.out.ended {
		return 0, syscall.EPIPE
	}
	if c.out.lost = c.out.lost || c.network.ways[c.out.way] == blackHole; !c.out.lost {
		c.out.bytes.Write(b)
		c.out.rouse()
	}
	return len(b), nil
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.closed, c.out.ended = true, true
	c.out.lost = c.out.lost || c.network.ways[c.out.way] == blackHole
	delete(c.network.conns, c)
	c.in.rouse()
	c.out.rouse()
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.deadline = t
	return nil
}

func (c *conn) SetDeadline(t time.Time) error  { return c.SetReadDeadline(t) }
func (*conn) SetWriteDeadline(time.Time) error { return nil }
func (*conn) LocalAddr() net.Addr              { return address("local") }
func (*conn) RemoteAddr() net.Addr             { return address("remote") }
