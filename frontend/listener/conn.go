package listener

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"time"

	"varve/frontend/budget"
)

// Conn is an accepted connection. It ends in two steps: draining, in which it
// reads nothing more but still answers, and then closing.
type Conn struct {
	// Raw is not embedded, because a wrapper would hide its vectored write.
	Raw net.Conn
	// In is what the client sends. Read it, not Raw.
	In io.Reader
	// Client is the client's own address, even behind a balancer that sends it.
	Client net.Addr
	// TLS is nil unless the connection speaks it.
	TLS *tls.ConnectionState
	// Account is charged for what the connection holds.
	Account *budget.Account
	// Context ends when answers are no longer wanted.
	Context context.Context
	// Reading ends when the connection starts to drain.
	Reading context.Context

	group               *Group
	secured             *securedConn // nil unless it speaks TLS
	pipeline            *pipeline    // made by the first request that uses it
	out                 Output
	cancel, stopReading context.CancelFunc
	mu                  sync.Mutex // orders changes to the read deadline with Reading's end
}

func newConn(g *Group, raw net.Conn) *Conn {
	c := &Conn{Raw: raw, In: raw, Client: raw.RemoteAddr(), group: g}
	c.out.conn = c
	c.Context, c.cancel = context.WithCancel(g.aborted)
	c.Reading, c.stopReading = context.WithCancel(c.Context)
	return c
}

// ReadWithin gives reads from now on d to finish, unless the connection is draining.
func (c *Conn) ReadWithin(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Reading.Err() == nil {
		_ = c.Raw.SetReadDeadline(time.Now().Add(d)) // If it is closed, the read says so.
	}
}

// Drain ends Reading, and fails the current read and all later ones.
func (c *Conn) Drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Reading.Err() == nil {
		c.stopReading()
		_ = c.Raw.SetReadDeadline(time.Now())
	}
}

// Abandon drains the connection and ends Context too.
func (c *Conn) Abandon() {
	c.Drain()
	c.cancel()
}

// evict resets the socket, which also frees what the kernel holds for it.
func (c *Conn) evict() {
	c.Abandon()
	if tcp, ok := c.Raw.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // It may be closed already.
	}
	_ = c.Raw.Close()
}

// close discards what the peer is still sending. Closing a socket that has
// unread bytes resets it, and the reset can destroy answers on their way out.
func (c *Conn) close() {
	c.Abandon()
	defer c.Raw.Close()
	if c.secured != nil && c.secured.CloseWrite() != nil {
		return
	}
	half, ok := c.Raw.(interface{ CloseWrite() error })
	if !ok || half.CloseWrite() != nil {
		return
	}
	discard := make([]byte, 16<<10)
	for end := time.Now().Add(lingerMax); time.Now().Before(end); {
		_ = c.Raw.SetReadDeadline(time.Now().Add(lingerQuiet))
		if _, err := c.Raw.Read(discard); err != nil {
			return
		}
	}
}
