//go:build e2e

package differential

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// patience bounds every wait. Only a broken broker uses it up.
const patience = 30 * time.Second

var errClosed = errors.New("the broker closed the connection")

// conn sends each request as it is. A client library would mend the bad ones.
type conn struct {
	net.Conn
	sent int32
}

func dial(addr string) (*conn, error) {
	c, err := net.DialTimeout("tcp", addr, patience)
	return &conn{Conn: c}, err
}

func (c *conn) send(req kmsg.Request) error {
	c.sent++
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("differential")).AppendRequest(nil, req, c.sent))
	return hungUp(err)
}

// receive reads the answer to the last request sent.
func (c *conn) receive(resp kmsg.Response) error {
	var head struct{ Size, Correlation int32 }
	if err := binary.Read(c, binary.BigEndian, &head); err != nil {
		return hungUp(err)
	}
	if head.Correlation != c.sent || head.Size < 5 || head.Size > 64<<20 {
		return fmt.Errorf("request %d got an answer of %d bytes to request %d", c.sent, head.Size, head.Correlation)
	}
	body := make([]byte, head.Size-4)
	if _, err := io.ReadFull(c, body); err != nil {
		return err
	}
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:] // the header's tags
	}
	return resp.ReadFrom(body)
}

func hungUp(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return errClosed
	}
	return err
}
