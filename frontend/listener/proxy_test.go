package listener

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"testing"
)

func TestProxyHeadersNameTheClientAndAreRequired(t *testing.T) {
	const v2 = "\r\n\r\n\x00\r\nQUIT\n"
	for sent, want := range map[string]string{
		"PROXY TCP4 192.0.2.1 192.0.2.2 40000 9092\r\nhello":                         "192.0.2.1:40000 hello",
		"PROXY TCP6 2001:db8::1 2001:db8::2 40000 9092\r\nhello":                     "[2001:db8::1]:40000 hello",
		"PROXY UNKNOWN\r\nhello":                                                     "pipe hello",
		v2 + "\x21\x11\x00\x0c\xc0\x00\x02\x01\xc0\x00\x02\x02\x9c\x40\x23\x84hello": "192.0.2.1:40000 hello",
		v2 + "\x20\x00\x00\x00hello":                                                 "pipe hello",
		v2 + "\x21\x11\x00\x0c\xc0":                                                  "",
		"PROXY TCP4 nonsense\r\nhello":                                               "",
		"hello":                                                                      "",
		"":                                                                           "",
	} {
		near, far := net.Pipe()
		go func() {
			_, _ = io.WriteString(far, sent)
			_ = far.Close()
		}()
		got := ""
		serveOne(t, NewGroup("test", Config{ProxyProtocol: true}), near, nil, func(c *Conn) {
			rest, _ := io.ReadAll(c.In)
			got = fmt.Sprintf("%s %s", c.Client, rest)
		})
		if got != want {
			t.Errorf("%q was served as %q, want %q", sent, got, want)
		}
	}
}

func serveOne(t *testing.T, g *Group, raw net.Conn, secure *tls.Config, handle func(*Conn)) {
	c, err := g.seat(raw, secure != nil)
	if err != nil {
		t.Fatal(err)
	}
	g.run(c, secure, handle)
}
