package listener

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"

	"go.uber.org/zap"
)

// Seat tells a connection when to go. A broker.Client is one.
type Seat interface {
	// Shed is closed when the frontend has more than its share of connections.
	Shed() <-chan struct{}
	// Done is closed when the frontend stops being ready.
	Done() <-chan struct{}
	// Revoked is closed when the client may no longer be served.
	Revoked() <-chan struct{}
}

// Attend calls serveRequest until it fails or the connection drains, and returns
// once every deferred request has been answered or let go.
func (c *Conn) Attend(seat Seat, serveRequest func() error) {
	var watcher sync.WaitGroup
	watcher.Go(func() { c.leaveWhenTold(seat) })
	defer watcher.Wait()
	defer c.Abandon()

	c.Report(guarded(func() error {
		for c.Reading.Err() == nil {
			if err := serveRequest(); err != nil {
				return err
			}
		}
		return nil
	}))
	c.Drain()
	if c.pipeline != nil {
		c.pipeline.close()
	}
}

// leaveWhenTold ends the connection so that the balancer can take the client
// elsewhere. An overloaded frontend first answers what it has read; an unready
// one hangs up, whatever the connection is waiting for.
func (c *Conn) leaveWhenTold(seat Seat) {
	for shed := seat.Shed(); ; shed = nil {
		select {
		case <-shed:
			c.group.shed.Inc()
			c.Drain()
			continue
		case <-seat.Done():
		case <-seat.Revoked():
		case <-c.Context.Done():
			return
		}
		c.Abandon()
		_ = c.Raw.Close()
		return
	}
}

var errPanic = errors.New("panic")

// guarded confines a panic to the connection that caused it.
func guarded(run func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v\n%s", errPanic, r, debug.Stack())
		}
	}()
	return run()
}

func wentAway(err error) bool {
	var netErr *net.OpError
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe) ||
		errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.Canceled) || errors.As(err, &netErr)
}

// Report logs why a connection ends, loudly unless the client just went away.
func (c *Conn) Report(err error) {
	if err == nil {
		return
	}
	level := zap.WarnLevel
	switch {
	case errors.Is(err, errPanic):
		level = zap.ErrorLevel
	case wentAway(err):
		level = zap.DebugLevel
	}
	if level > zap.DebugLevel {
		c.group.dropped.Inc()
	}
	c.group.cfg.Logger.Log(level, "closing a "+c.group.protocol+" connection", zap.Stringer("client", c.Client), zap.Error(err))
}
