package listener

import (
	"bytes"
	"io"
	"net"
	"testing"
)

func FuzzProxyHeader(f *testing.F) {
	f.Add([]byte("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\nrest"))
	f.Add([]byte("\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00rest"))
	g := NewGroup("test", Config{ProxyProtocol: true})
	f.Fuzz(func(t *testing.T, sent []byte) {
		near, far := net.Pipe()
		go func() {
			_, _ = far.Write(sent)
			_ = far.Close()
		}()
		serveOne(t, g, near, nil, func(c *Conn) {
			if rest, _ := io.ReadAll(c.In); c.Client == nil || len(rest) >= len(sent) || !bytes.HasSuffix(sent, rest) {
				t.Fatalf("%v is left with %q", c.Client, rest)
			}
		})
	})
}
