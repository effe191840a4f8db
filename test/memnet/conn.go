package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"time"
)

// window is how much a stream buffers before its writer waits.
const window = 1 << 20

// stream is one direction of a connection.
type stream struct {
	path
	data      bytes.Buffer
	ended     bool // nothing more will be written
	abandoned bool // nothing more will be read
	changed   chan struct{}

	readDeadline, writeDeadline time.Time
}

func (n *Network) newStream(p path) *stream {
	s := &stream{path: p, changed: make(chan struct{})}
	n.streams[s] = struct{}{}
	return s
}

func (s *stream) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}

type conn struct {
	network *Network
	in, out *stream
}

// wait gives up the network's lock until a stream changes or a deadline passes.
func (c *conn) wait(s *stream, deadline time.Time) error {
	var expired <-chan time.Time
	if !deadline.IsZero() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		expired = timer.C
	}
	changed := s.changed
	c.network.mu.Unlock()
	defer c.network.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-expired:
		return os.ErrDeadlineExceeded
	}
}

func (c *conn) Read(b []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for {
		switch {
		case c.in.abandoned:
			return 0, net.ErrClosed
		case c.network.cuts[c.in.path]:
		case c.in.data.Len() > 0:
			c.in.wake()
			return c.in.data.Read(b)
		case c.in.ended:
			return 0, io.EOF
		}
		if err := c.wait(c.in, c.in.readDeadline); err != nil {
			return 0, err
		}
	}
}

func (c *conn) Write(b []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for {
		switch {
		case c.out.ended || c.out.abandoned && !c.network.cuts[c.in.path]:
			return 0, io.ErrClosedPipe
		case c.out.data.Len() < window:
			c.out.wake()
			return c.out.data.Write(b)
		}
		if err := c.wait(c.out, c.out.writeDeadline); err != nil {
			return 0, err
		}
	}
}

func (c *conn) change(f func()) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	f()
	c.in.wake()
	c.out.wake()
	return nil
}

func (c *conn) Close() error {
	return c.change(func() {
		c.in.abandoned, c.out.ended = true, true
		delete(c.network.streams, c.in)
	})
}

func (c *conn) SetDeadline(t time.Time) error {
	return c.change(func() { c.in.readDeadline, c.out.writeDeadline = t, t })
}

func (c *conn) SetReadDeadline(t time.Time) error {
	return c.change(func() { c.in.readDeadline = t })
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	return c.change(func() { c.out.writeDeadline = t })
}

func (c *conn) LocalAddr() net.Addr  { return address(c.in.to) }
func (c *conn) RemoteAddr() net.Addr { return address(c.in.from) }
