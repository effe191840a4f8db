// Package client is a small Go client of Varve's native protocol. It carries any
// number of concurrent calls over one connection, which it opens when needed.
//
//	c := client.New("127.0.0.1:7092", client.Options{})
//	defer c.Close()
//	_, err := c.Publish(ctx, &api.PublishRequest{Topic: "orders", Records: []*api.NewRecord{{Value: []byte("hello")}}})
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"varve/protocol/api"
)

var (
	// ErrConnectionLost means that a call was sent and not answered, so a write may
	// or may not have been done. The next call connects again.
	ErrConnectionLost = errors.New("the connection to Varve was lost")
	// ErrClosed means that the Client was closed.
	ErrClosed = errors.New("the client is closed")
)

// Error is a call's refusal.
type Error struct {
	Status  api.Status
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s", e.Status, e.Message) }

// Options are all optional.
type Options struct {
	// Dial opens a connection.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// TLS, if not nil, is spoken over that connection. Its ServerName defaults to the
	// address's host.
	TLS *tls.Config
	// Credentials, a password or a token, are presented on each connection. Without
	// TLS a password is proved by SCRAM, and never sent.
	Credentials *api.AuthenticateRequest
	// Mechanism chooses SCRAM-SHA-256, which is the default without TLS, or SCRAM-SHA-512.
	Mechanism string
	// Token, in place of Credentials, gives a fresh token for each connection. A
	// frontend ends a connection when its token expires.
	Token func(context.Context) (string, error)
}

// Client is safe for concurrent use.
type Client struct {
	address string
	options Options
	closed  context.Context
	close   context.CancelFunc

	turn chan struct{} // held while connecting or sending; guards conn
	conn *conn
}

// New gives a client of the native listener, or balancer, at a host:port.
func New(address string, options Options) *Client {
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	if options.TLS != nil && options.TLS.ServerName == "" {
		options.TLS = options.TLS.Clone()
		options.TLS.ServerName, _, _ = net.SplitHostPort(address) // If it is malformed, Dial says so.
	}
	c := &Client{address: address, options: options, turn: make(chan struct{}, 1)}
	c.closed, c.close = context.WithCancel(context.Background())
	return c
}

// Close fails the calls in flight and all later ones.
func (c *Client) Close() {
	c.close()
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if c.conn != nil {
		<-c.conn.ended
	}
}

// Send starts a call without waiting for its answer. Publishes and commits take
// effect in the order sent, as long as none meets ErrConnectionLost. The call's
// memory is free once Send returns.
func (c *Client) Send(ctx context.Context, call *api.Call) (*Pending, error) {
	frame, err := encode(call)
	if err != nil {
		return nil, err
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case c.closed.Err() != nil:
		return nil, ErrClosed
	case c.conn == nil || c.conn.hasEnded():
		if c.conn, err = c.connect(ctx); err != nil {
			return nil, fmt.Errorf("connect to Varve at %s: %w", c.address, err)
		}
	}
	return c.conn.send(ctx, frame), nil
}

func (c *Client) connect(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.closed, cancel)()
	socket, err := c.options.Dial(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	if c.options.TLS != nil {
		secured := tls.Client(socket, c.options.TLS)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
		socket = secured
	}
	opened := newConn(c.closed, socket)
	if err := opened.logIn(ctx, c.options); err != nil {
		_ = socket.Close()
		<-opened.ended
		return nil, err
	}
	return opened, nil
}

// Call sends a call and waits for its answer.
func (c *Client) Call(ctx context.Context, call *api.Call) (*api.Answer, error) {
	pending, err := c.Send(ctx, call)
	if err != nil {
		return nil, err
	}
	return pending.Wait(ctx)
}

// repeatable is Call for one that does no harm twice. It outlives a connection
// that a frontend closes to spread its load or to stop.
func (c *Client) repeatable(ctx context.Context, call *api.Call) (*api.Answer, error) {
	answer, err := c.Call(ctx, call)
	if errors.Is(err, ErrConnectionLost) {
		return c.Call(ctx, call)
	}
	return answer, err
}
