package listener

import (
	"io"
	"net"
	"time"

	"varve/frontend/budget"
)

// Hold is a request's share of its connection's window and of the budget.
type Hold struct {
	budget.Hold
	windowBytes int64
}

// Frames is a reader of In.
type Frames interface {
	Buffered() int
	Take(size int, reserve func(n int) error) ([]byte, error)
}

// ReadFrame takes a frame within the transfer timeout, and charges it to h as it arrives.
func (c *Conn) ReadFrame(in Frames, h *Hold, size int) (frame []byte, err error) {
	h.Hold = c.Account.Request(int64(size))
	arriving := in.Buffered() < size
	if arriving {
		c.ReadWithin(c.group.cfg.TransferTimeout)
		c.Account.Begin(budget.Receiving)
		defer c.Account.End(budget.Receiving)
	}
	frame, err = in.Take(size, func(n int) error {
		if h.Try(n, n) > 0 {
			return nil
		}
		defer c.ReadWithin(c.group.cfg.TransferTimeout) // The wait is not the client's fault.
		return h.Reserve(c.Reading, n)
	})
	if err == nil {
		c.Account.Recognize()
	}
	return frame, err
}

// input tells the budget how a peer is getting on with sending.
type input struct {
	from    io.Reader
	account *budget.Account
}

func (in input) Read(p []byte) (int, error) {
	n, err := in.from.Read(p)
	in.account.Received(n)
	return n, err
}

// Out is where to write one answer, or several at once, within the transfer
// timeout. It has one user at a time.
func (c *Conn) Out() *Output {
	_ = c.Raw.SetWriteDeadline(time.Now().Add(c.group.cfg.TransferTimeout)) // If it is closed, the write says so.
	return &c.out
}

// Output writes in strides, so that the budget can tell a slow reader from a long answer.
type Output struct {
	conn *Conn
	// Fields, so that a write allocates nothing.
	one    [1][]byte
	unsent net.Buffers
}

func (o *Output) Write(p []byte) (int, error) {
	o.one[0] = p
	err := o.WriteVector(o.one[:])
	if o.one[0] = nil; err != nil {
		return 0, err
	}
	return len(p), nil
}

// WriteVector writes the parts as if they were one. It changes the list, but not its bytes.
func (o *Output) WriteVector(parts [][]byte) error {
	defer o.conn.Account.End(budget.Sending)
	for {
		whole, room := 0, budget.StrideBytes
		for ; whole < len(parts) && len(parts[whole]) <= room; whole++ {
			room -= len(parts[whole])
		}
		if whole == len(parts) {
			return o.stride(parts)
		}
		rest := parts[whole][room:]
		parts[whole] = parts[whole][:room]
		if err := o.stride(parts[:whole+1]); err != nil {
			return err
		}
		parts = parts[whole:]
		parts[0] = rest
	}
}

func (o *Output) stride(parts [][]byte) error {
	o.conn.Account.Begin(budget.Sending)
	if o.conn.secured != nil {
		return o.conn.secured.WriteVector(parts)
	}
	o.unsent = parts
	_, err := o.unsent.WriteTo(o.conn.Raw)
	o.unsent = nil
	return err
}
