package sim

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"varve/test/memnet"
)

// condition is the state of the way from one host to another.
type condition int

const (
	open      condition = iota
	refusing            // connections are reset, and new ones made this way refused
	blackHole           // bytes sent this way are lost, and their connections with them
	delaying            // bytes sent this way wait until it opens
)

func (c condition) String() string {
	return [...]string{"open", "refusing", "a black hole", "delaying"}[c]
}

// way is a direction between two hosts.
type way struct{ from, to string }

// network joins frontends. An address is a host's name, with any suffix after a dot.
type network struct {
	wires   *memnet.Network
	latency time.Duration

	mu   sync.Mutex // guards ways
	ways map[way]condition
}

func newNetwork(latency time.Duration) *network {
	return &network{wires: memnet.New(), latency: latency, ways: map[way]condition{}}
}

func (n *network) set(state condition, ways ...way) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, w := range ways {
		if state == refusing || n.ways[w] == blackHole {
			n.wires.ResetBetween(w.from, w.to)
		}
		if n.ways[w] = state; state == blackHole || state == delaying {
			n.wires.Cut(w.from, w.to)
		} else {
			n.wires.Mend(w.from, w.to)
		}
	}
}

// waysBetween gives the ways from a frontend to some peers, and those back.
func waysBetween(f *frontend, peers ...*frontend) (out, back []way) {
	for _, peer := range peers {
		if peer != f {
			out, back = append(out, way{f.host, peer.host}), append(back, way{peer.host, f.host})
		}
	}
	return out, back
}

// setAround puts every way to and from a frontend in one condition.
func (f *frontend) setAround(state condition) {
	out, back := waysBetween(f, f.frontends...)
	f.network.set(state, append(out, back...)...)
}

func (n *network) dial(ctx context.Context, from, address string) (net.Conn, error) {
	to, _, _ := strings.Cut(address, ".")
	n.mu.Lock()
	state := n.ways[way{from, to}]
	n.mu.Unlock()
	if state == refusing {
		return nil, fmt.Errorf("dial %s: %w", address, syscall.ECONNREFUSED)
	}
	return n.slow(n.wires.Dialer(from)(ctx, to))
}

func (n *network) listen(host string) net.Listener { return slowListener{n.wires.Listen(host), n} }

func (n *network) slow(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return slowConn{conn, n.latency}, nil
}

type slowListener struct {
	net.Listener
	network *network
}

func (l slowListener) Accept() (net.Conn, error) { return l.network.slow(l.Listener.Accept()) }

type slowConn struct {
	net.Conn
	latency time.Duration
}

func (c slowConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 {
		time.Sleep(c.latency)
	}
	return n, err
}
