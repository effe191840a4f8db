package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"varve/protocol/buffer"
)

const (
	// HandshakeTimeout is a client's time to finish a TLS handshake.
	HandshakeTimeout  = 10 * time.Second
	maxHandshakeBytes = 64 << 10
	recordBytes       = 16 << 10 // the most that a TLS record holds
	corkBytes         = 256 << 10
)

var errLongHandshake = fmt.Errorf("the handshake is longer than %d KiB", maxHandshakeBytes>>10)

// WithTLS marks l so that a [Group] speaks TLS on its connections, after any PROXY
// header. A nil config leaves it plain.
func WithTLS(l net.Listener, config *tls.Config) net.Listener { return securedListener{l, config} }

type securedListener struct {
	net.Listener
	config *tls.Config
}

// startTLS reports whether there is a client to serve.
func (g *Group) startTLS(c *Conn, config *tls.Config) bool {
	c.ReadWithin(HandshakeTimeout)
	secured, err := Handshake(c.Reading, c.Raw, c.In, config)
	if err != nil {
		ReportHandshake(g.cfg.Logger, g.protocol, c.Client, err)
		return false
	}
	state := secured.ConnectionState()
	c.TLS, c.In, c.secured = &state, secured, &securedConn{secured, secured.NetConn().(*socket)}
	return true
}

// Handshake is a server's side of one, bounded in time and bytes. It reads from in,
// which stands for raw and may begin with bytes already taken from it.
func Handshake(ctx context.Context, raw net.Conn, in io.Reader, config *tls.Config) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	limited := &io.LimitedReader{R: in, N: maxHandshakeBytes}
	below := &socket{Conn: raw, in: limited}
	secured := tls.Server(below, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		if limited.N == 0 {
			return nil, errLongHandshake
		}
		return nil, err
	}
	below.in = in
	return secured, nil
}

// ReportHandshake logs why one failed, loudly unless the client just went away.
func ReportHandshake(log *zap.Logger, protocol string, client net.Addr, err error) {
	level, message := zap.WarnLevel, "refused a "+protocol+" connection whose TLS handshake failed"
	var (
		header tls.RecordHeaderError
		netErr *net.OpError
	)
	switch {
	case errors.As(err, &header) && (string(header.RecordHeader[:]) == "PROXY" || string(header.RecordHeader[:]) == "\r\n\r\n\x00"):
		message = "refused a " + protocol + " connection that starts with a PROXY header; set --proxy-protocol"
	case errors.As(err, &header):
		message = "refused a " + protocol + " client that does not speak TLS; turn TLS on in the client, or name this listener in --tls-except"
	case errors.As(err, &netErr) && netErr.Op == "remote error":
		message = "a " + protocol + " client broke off the TLS handshake; check that it trusts the certificate, and that this names the host that it dials"
	case wentAway(err), errors.Is(err, context.DeadlineExceeded):
		level = zap.DebugLevel
	}
	log.Log(level, message, zap.Stringer("client", client), zap.Error(err))
}

// securedConn makes up for the vectored write that TLS takes away: it fills its
// records, and sends many of them with each system call.
type securedConn struct {
	*tls.Conn
	below *socket
}

func (c *securedConn) Write(p []byte) (int, error) {
	if len(p) <= recordBytes {
		return c.Conn.Write(p)
	}
	if err := c.WriteVector([][]byte{p}); err != nil {
		return 0, err
	}
	return len(p), nil
}

// WriteVector writes the parts as if they were one.
func (c *securedConn) WriteVector(parts [][]byte) error {
	if len(parts) == 1 && len(parts[0]) <= recordBytes {
		_, err := c.Conn.Write(parts[0])
		return err
	}
	c.below.cork()
	err := c.writeRecords(parts)
	return errors.Join(err, c.below.uncork())
}

func (c *securedConn) writeRecords(parts [][]byte) error {
	record := buffer.Get(recordBytes)[:0]
	defer buffer.Put(record)
	for _, part := range parts {
		for len(part) > 0 {
			var full []byte
			if len(record) == 0 && len(part) >= recordBytes {
				full, part = part[:recordBytes], part[recordBytes:]
			} else {
				n := min(len(part), recordBytes-len(record))
				if record, part = append(record, part[:n]...), part[n:]; len(record) < recordBytes {
					break
				}
				full, record = record, record[:0]
			}
			if _, err := c.Conn.Write(full); err != nil {
				return err
			}
		}
	}
	_, err := c.Conn.Write(record)
	return err
}

// socket is what lies below TLS. While corked, it gathers what is written.
type socket struct {
	net.Conn
	in io.Reader

	mu     sync.Mutex // guards corked: reading TLS can write an alert or a new key
	corked []byte     // nil unless corked
}

func (s *socket) Read(p []byte) (int, error) { return s.in.Read(p) }

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.corked == nil {
		return s.Conn.Write(p)
	}
	if len(s.corked)+len(p) > corkBytes {
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	s.corked = append(s.corked, p...)
	return len(p), nil
}

func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = buffer.Get(corkBytes)[:0]
}

func (s *socket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.flush()
	buffer.Put(s.corked)
	s.corked = nil
	return err
}

func (s *socket) flush() (err error) {
	if len(s.corked) > 0 {
		_, err = s.Conn.Write(s.corked)
		s.corked = s.corked[:0]
	}
	return err
}
