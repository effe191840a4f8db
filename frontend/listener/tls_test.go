package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"varve/test/certs"
	"varve/test/memnet"
)

// tlsFixture is a TLS listener that tells each client who it is.
type tlsFixture struct {
	*testing.T
	ca      *certs.Authority
	files   CertificateFiles
	logs    *observer.ObservedLogs
	network *memnet.Network
}

func withTLS(t *testing.T, cfg Config, clients string, test func(*tlsFixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &tlsFixture{T: t, ca: certs.New(t), network: memnet.New()}
		pair := f.ca.Server()
		if f.files = (CertificateFiles{Cert: pair.CertFile, Key: pair.KeyFile}); clients != "" {
			f.files.ClientCA, f.files.ClientOptional = f.ca.CertFile, clients == "optional"
		}
		core, logs := observer.New(zap.WarnLevel)
		cfg.Logger, f.logs = zap.New(core), logs
		certificates, err := LoadCertificates(f.files, cfg.Logger)
		f.must(err)
		g, l := NewGroup("test", cfg), WithTLS(f.network.Listen("server"), certificates.Config())
		go func() {
			_ = g.Serve(l, func(c *Conn) {
				name := "nobody"
				for _, chain := range c.TLS.VerifiedChains {
					name = chain[0].Subject.CommonName
				}
				_, _ = fmt.Fprintf(c.Out(), "%s at %s", name, c.Client)
			})
		}()
		defer func() { f.must(g.Shutdown(context.Background())) }()
		test(f)
	})
}

func (f *tlsFixture) must(err error) {
	if f.Helper(); err != nil {
		f.Fatal(err)
	}
}

// greeting sends the prefix, speaks TLS if given a config, and gives all that comes back.
func (f *tlsFixture) greeting(prefix string, config *tls.Config) string {
	conn, err := f.network.Dialer("client")(f.Context(), "server")
	f.must(err)
	defer synctest.Wait()
	defer conn.Close()
	_, _ = io.WriteString(conn, prefix)
	if config != nil {
		conn = tls.Client(conn, config)
	}
	got, _ := io.ReadAll(conn)
	return string(got)
}

func (f *tlsFixture) expectWarning(text string) {
	f.Helper()
	if got := f.logs.TakeAll(); len(got) != 1 || !strings.Contains(fmt.Sprint(got[0].Message, got[0].ContextMap()), text) {
		f.Errorf("logged %v, want one warning with %q", got, text)
	}
}

func TestClientCertificatesAreVerified(t *testing.T) {
	for clients, want := range map[string][3]string{"": {"nobody", "nobody", "nobody"}, "optional": {"nobody", "ann", ""}, "required": {"", "ann", ""}} {
		withTLS(t, Config{}, clients, func(f *tlsFixture) {
			for i, shown := range [][]certs.Pair{nil, {f.ca.Client("ann")}, {certs.New(f).Client("stranger")}} {
				if got, _, _ := strings.Cut(f.greeting("", f.ca.ClientConfig(shown...)), " "); got != want[i] {
					f.Errorf("with certificates %q, client %d was served as %q, want %q", clients, i, got, want[i])
				}
			}
		})
	}
}

func TestTLSFollowsTheProxyHeader(t *testing.T) {
	withTLS(t, Config{ProxyProtocol: true}, "", func(f *tlsFixture) {
		if got := f.greeting("PROXY TCP4 192.0.2.1 192.0.2.2 40000 9092\r\n", f.ca.ClientConfig()); got != "nobody at 192.0.2.1:40000" {
			f.Errorf("got %q", got)
		}
	})
}

func TestFailedHandshakesEndAndSayWhy(t *testing.T) {
	withTLS(t, Config{}, "", func(f *tlsFixture) {
		old := f.ca.ClientConfig()
		old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
		oneByteRecords := "\x16\x03\x01\x00\x04\x01\x00\xff\xff" + strings.Repeat("\x16\x03\x01\x00\x01x", 12_000)
		for _, c := range []struct {
			prefix string
			config *tls.Config
			want   string
		}{
			{"\x00\x00\x00\x0a\x00\x12\x00\x00", nil, "does not speak TLS"},
			{"PROXY UNKNOWN\r\n", nil, "set --proxy-protocol"},
			{"", certs.New(f).ClientConfig(), "check that it trusts"},
			{"", old, "unsupported versions"},
			{oneByteRecords, nil, "longer than 64 KiB"},
		} {
			if got := f.greeting(c.prefix, c.config); strings.Contains(got, "nobody") {
				f.Errorf("served %q", got)
			}
			f.expectWarning(c.want)
		}
		start := time.Now()
		if f.greeting("\x16\x03", nil); time.Since(start) != HandshakeTimeout || f.logs.Len() > 0 {
			f.Errorf("a silent client was kept for %v, and logged as %v", time.Since(start), f.logs.All())
		}
	})
}

func TestCertificatesAreReloadedOnlyWhenWhole(t *testing.T) {
	withTLS(t, Config{}, "", func(f *tlsFixture) {
		next := certs.New(f)
		pair := next.Server()
		read := func(path string) []byte {
			text, err := os.ReadFile(path)
			f.must(err)
			return text
		}
		replace := func(path string, text []byte, trusted *certs.Authority) {
			f.Helper()
			f.must(os.WriteFile(path, text, 0o600))
			for range 2 {
				time.Sleep(recheckAfter)
				if f.greeting("", trusted.ClientConfig()) == "" {
					f.Fatal("the wrong certificate is in use")
				}
			}
		}
		chain := append(read(pair.CertFile), read(next.CertFile)...)
		replace(f.files.Key, nil, f.ca)
		f.expectWarning("not a PEM file")
		replace(f.files.Key, read(pair.KeyFile), f.ca)
		f.expectWarning("does not match")
		replace(f.files.Cert, chain[:len(chain)-100], f.ca)
		f.expectWarning("cut short")
		replace(f.files.Cert, bytes.ReplaceAll(chain, []byte("\n"), []byte("\r\n")), next)
	})
}

type countedConn struct {
	net.Conn
	writes, bytes int
}

func (c *countedConn) Write(p []byte) (int, error) {
	c.writes, c.bytes = c.writes+1, c.bytes+len(p)
	return c.Conn.Write(p)
}

func TestManyPartsMakeFullRecordsAndFewWrites(t *testing.T) {
	withTLS(t, Config{}, "", func(f *tlsFixture) {
		random, sent := rand.New(rand.NewPCG(1, 2)), make([]byte, 4<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		var parts [][]byte
		for rest := sent; len(rest) > 0; {
			n := min(len(rest), random.IntN(1<<random.IntN(17)))
			parts, rest = append(parts, rest[:n]), rest[n:]
		}
		near, far := net.Pipe()
		received := make(chan []byte)
		go func() {
			all, _ := io.ReadAll(tls.Client(far, f.ca.ClientConfig()))
			received <- all
		}()
		certificates, err := LoadCertificates(f.files, zap.NewNop())
		f.must(err)
		counted := &countedConn{Conn: near}
		serveOne(t, NewGroup("test", Config{}), counted, certificates.Config(), func(c *Conn) {
			*counted = countedConn{Conn: near}
			f.must(c.secured.WriteVector(parts))
			const recordOverhead = 22
			if want := len(sent) + len(sent)/recordBytes*recordOverhead; counted.bytes != want || counted.writes > len(sent)/corkBytes+2 {
				f.Errorf("%d parts took %d writes of %d bytes in all, want %d bytes", len(parts), counted.writes, counted.bytes, want)
			}
		})
		if !bytes.Equal(<-received, sent) {
			f.Error("the bytes were changed")
		}
	})
}
