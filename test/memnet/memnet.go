// Package memnet is a network in memory, whose links can be cut. It starts no
// goroutine and waits only on channels, so it runs inside testing/synctest.
//
// A host is named by the address that it listens on.
package memnet

import (
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
)

const backlog = 128

// Network connects hosts. It is safe for concurrent use.
type Network struct {
	mu        sync.Mutex // guards the rest, and every stream
	listeners map[string]*listener
	cuts      map[path]bool
	streams   map[*stream]struct{}
}

// path is one direction between two hosts.
type path struct{ from, to string }

// New gives a network with no cuts.
func New() *Network {
	return &Network{listeners: map[string]*listener{}, cuts: map[path]bool{}, streams: map[*stream]struct{}{}}
}

// Listen takes over an address, even from a listener that is still open.
func (n *Network) Listen(address string) net.Listener {
	l := &listener{network: n, address: address, waiting: make(chan net.Conn, backlog), closed: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners[address] = l
	return l
}

// Dialer gives the dial function of a host. A dial across a cut hangs until its
// context ends; one to an address without a listener is refused.
func (n *Network) Dialer(from string) func(ctx context.Context, address string) (net.Conn, error) {
	return func(ctx context.Context, to string) (net.Conn, error) {
		n.mu.Lock()
		if n.cuts[path{from, to}] || n.cuts[path{to, from}] {
			n.mu.Unlock()
			<-ctx.Done()
			return nil, fmt.Errorf("dial %s: %w", to, ctx.Err())
		}
		defer n.mu.Unlock()
		l := n.listeners[to]
		if l == nil || len(l.waiting) == backlog {
			return nil, fmt.Errorf("dial %s: %w", to, syscall.ECONNREFUSED)
		}
		out, in := n.newStream(path{from, to}), n.newStream(path{to, from})
		l.waiting <- &conn{n, out, in}
		return &conn{n, in, out}, nil
	}
}

// DialClient dials from the host "client", in the form that client libraries take.
func (n *Network) DialClient(ctx context.Context, _, address string) (net.Conn, error) {
	return n.Dialer("client")(ctx, address)
}

// Cut silently holds back what one host sends to another, until Heal.
func (n *Network) Cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts[path{from, to}] = true
}

// Mend ends one cut, and delivers what it held back.
func (n *Network) Mend(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.cuts, path{from, to})
	n.wakeAll()
}

// Heal ends every cut, and delivers what was held back.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cuts)
	n.wakeAll()
}

func (n *Network) wakeAll() {
	for s := range n.streams {
		s.wake()
	}
}

// Reset breaks a host's connections and discards what is on its way.
func (n *Network) Reset(host string) {
	n.reset(func(p path) bool { return p.from == host || p.to == host })
}

// ResetBetween is Reset for the connections between two hosts.
func (n *Network) ResetBetween(a, b string) {
	n.reset(func(p path) bool { return p == path{a, b} || p == path{b, a} })
}

func (n *Network) reset(match func(path) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for s := range n.streams {
		if match(s.path) {
			s.data.Reset()
			s.ended = true
			s.wake()
		}
	}
}

type listener struct {
	network *Network
	address string
	waiting chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func (l *listener) Addr() net.Addr { return address(l.address) }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.waiting:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	if l.network.listeners[l.address] == l {
		delete(l.network.listeners, l.address)
	}
	l.network.mu.Unlock()
	l.once.Do(func() { close(l.closed) })
	for {
		select {
		case c := <-l.waiting:
			_ = c.Close() // never fails
		default:
			return nil
		}
	}
}

type address string

func (address) Network() string  { return "memnet" }
func (a address) String() string { return string(a) }
