package broker

import (
	"context"
	"time"

	"varve/frontend/budget"
	"varve/protocol/batch"
	"varve/storage/journal"
	"varve/tiering"
)

// connectPatience is how long a new connection waits for the frontend to be ready.
const connectPatience = 5 * time.Second

// Client is one connection. NoteArrival, Fetch and the methods that write records,
// offsets or transactions are called one at a time, in the order of the requests.
// Consume, administration and every Wait may be used beside them.
type Client struct {
	*Broker
	serving  <-chan struct{}
	seat     *seat
	standing standing
	account  *budget.Account
	answer   budget.Hold // of the last Fetch
	sender   batch.Sender
	session  session
	// writer is that of the client's first produce. Once it has given up one
	// batch it refuses all, so a later batch cannot overtake a lost one.
	writer   *tiering.Writer
	fetching *fetchSet        // nil before the first fetch
	arrived  journal.Position // zero unless the listener calls NoteArrival
	cursors  cursors          // of Consume
	verdicts verdicts
}

// Connect admits a connection, or says why the frontend is not ready. The
// client must be closed.
func (b *Broker) Connect(ctx context.Context) (*Client, error) {
	serving, err := b.awaitServing(ctx)
	if err != nil {
		return nil, err
	}
	return b.newClient(serving, b.roster.join()), nil
}

// Visit is Connect for one short request. It takes no seat, since there is no
// connection to shed, so Shed, Pin and Fetch are not for it. Visitors share their
// cursors: one that goes on where another stopped finds its read-ahead.
// The client must be closed.
func (b *Broker) Visit(ctx context.Context) (*Client, error) {
	serving, err := b.awaitServing(ctx)
	if err != nil {
		return nil, err
	}
	return b.newClient(serving, nil), nil
}

func (b *Broker) awaitServing(ctx context.Context) (<-chan struct{}, error) {
	ctx, cancel := context.WithTimeout(ctx, connectPatience)
	defer cancel()
	return b.journal.Serving(ctx)
}

func (b *Broker) newClient(serving <-chan struct{}, seat *seat) *Client {
	c := &Client{Broker: b, serving: serving, seat: seat}
	c.Charge(b.unmetered)
	return c
}

func (c *Client) visiting() bool { return c.seat == nil }

// Done is closed when the frontend stops being ready. The connection must then
// close, so that the balancer can take the client elsewhere.
func (c *Client) Done() <-chan struct{} { return c.serving }

// Close releases the client. Produces still in flight go on.
func (c *Client) Close() {
	c.endSession()
	c.cancelBooking()
	if c.visiting() {
		return
	}
	c.roster.leave(c.seat)
	c.cursors.close()
	if c.fetching != nil {
		c.answer.Release()
		c.endFetching()
	}
}
