package web

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"varve/frontend/listener"
	"varve/test/certs"
	"varve/test/memnet"
)

func TestATLSPortAnswersOnlyProbesInPlain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, ca, network := &fixture{T: t}, certs.New(t), memnet.New()
		pair := ca.Server()
		certificates, err := listener.LoadCertificates(listener.CertificateFiles{Cert: pair.CertFile, Key: pair.KeyFile, ClientCA: ca.CertFile}, zap.NewNop())
		f.must(err)
		server := NewServer(Config{
			Ready: func() error { return nil }, Metrics: prometheus.NewRegistry(), PublicMetrics: true,
			ProxyProtocol: true, TLS: certificates.Config("h2", "http/1.1"),
		})
		l := network.Listen("web")
		go func() { _ = server.Serve(l) }()
		defer server.Shutdown(context.Background())
		silent, err := network.Dialer("client")(t.Context(), "web") // which must hold up neither others nor the shutdown
		f.must(err)
		t.Cleanup(func() { _ = silent.Close() })

		for _, header := range []string{"", "PROXY TCP4 192.0.2.1 192.0.2.2 40000 8092\r\n"} {
			get := func(url string, shown ...certs.Pair) string {
				transport := &http.Transport{TLSClientConfig: ca.ClientConfig(shown...), ForceAttemptHTTP2: true, DisableKeepAlives: true}
				transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
					conn, err := network.Dialer("client")(ctx, "web")
					if err == nil {
						_, err = io.WriteString(conn, header)
					}
					return conn, err
				}
				reply, err := (&http.Client{Transport: transport}).Get(url)
				if err != nil {
					return "no answer"
				}
				defer reply.Body.Close()
				return reply.Proto + " " + reply.Status
			}
			for _, c := range [][2]string{
				{get("http://localhost/readyz"), "HTTP/1.1 200 OK"},
				{get("http://localhost/metrics"), "HTTP/1.1 403 Forbidden"},
				{get("https://localhost/metrics", ca.Client("ann")), "HTTP/2.0 200 OK"},
				{get("https://localhost/metrics"), "no answer"},
			} {
				if c[0] != c[1] {
					t.Errorf("after %q, got %s, want %s", header, c[0], c[1])
				}
			}
		}
	})
}
