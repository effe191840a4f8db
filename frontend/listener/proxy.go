package listener

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"time"

	"github.com/pires/go-proxyproto"
	"go.uber.org/zap"
)

const proxyHeaderTimeout = 10 * time.Second

// readProxyHeader takes the client's address from a PROXY header, version 1 or
// 2. It reports whether there is a client to serve.
func (g *Group) readProxyHeader(c *Conn) bool {
	c.ReadWithin(proxyHeaderTimeout)
	in := bufio.NewReader(c.Raw)
	if _, err := in.Peek(1); err != nil {
		return false // a balancer's TCP check
	}
	header, err := proxyproto.Read(in)
	if err != nil {
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			g.cfg.Logger.Warn("refused a connection without a valid PROXY header; connect through the balancer and have it send one, "+
				"or drop --proxy-protocol", zap.Stringer("client", c.Client), zap.Error(err))
		}
		return false
	}
	if header.Command.IsProxy() && header.SourceAddr != nil {
		c.Client = header.SourceAddr
	}
	early, _ := in.Peek(in.Buffered())
	c.In = io.MultiReader(bytes.NewReader(early), c.Raw)
	return true
}
