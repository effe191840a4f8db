package web

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus"

	"varve/frontend/node"
	"varve/protocol/api/apiconnect"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/memnet"
)

// fixture is a server on a whole frontend with an in-memory bucket.
type fixture struct {
	*testing.T
	node      *node.Node
	closeNode func()
	server    *Server
	h1, h2    *http.Client
	calls     apiconnect.VarveClient
}

const base = "http://varve.example"

func simulate(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f, network := &fixture{T: t}, memnet.New()
		var err error
		f.node, err = node.Open(t.Context(), node.Config{
			Bucket: objstore.New(memory.New(), objstore.Options{}), DataDir: t.TempDir(),
			PeerListener: network.Listen("peer"), DialPeer: network.Dialer("peer"),
		})
		f.must(err)
		f.closeNode = sync.OnceFunc(func() { f.must(f.node.Close(context.Background())) })
		defer f.closeNode()
		f.server = NewServer(Config{Ready: f.node.Broker.Ready, Metrics: prometheus.NewRegistry(), Hosts: []string{"varve.example", "*.wild.example"}})
		f.server.Open(f.node.Broker)
		l := network.Listen("web")
		go func() { _ = f.server.Serve(l) }()
		defer time.Sleep(time.Second) // net/http lingers over a body that it left unread
		defer f.server.http.Close()
		dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return network.Dialer("client")(ctx, "web") }
		h2 := new(http.Protocols)
		h2.SetUnencryptedHTTP2(true)
		f.h1, f.h2 = &http.Client{Transport: &http.Transport{DialContext: dial}}, &http.Client{Transport: &http.Transport{DialContext: dial, Protocols: h2}}
		f.calls = apiconnect.NewVarveClient(f.h2, base, connect.WithGRPC())
		test(f)
	})
}

func (f *fixture) must(err error) {
	if f.Helper(); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) open(method, path, body string, headers ...string) (int, io.Reader) {
	r, err := http.NewRequestWithContext(f.Context(), method, base+path, strings.NewReader(body))
	f.must(err)
	for ; len(headers) > 0; headers = headers[2:] {
		if r.Header.Set(headers[0], headers[1]); headers[0] == "Host" {
			r.Host = headers[1]
		}
	}
	reply, err := f.h1.Do(r) //nolint:bodyclose // The test's end closes it.
	f.must(err)
	return reply.StatusCode, reply.Body
}

// expect makes a request such as "GET /path", and looks for text in the answer, spaces aside.
func (f *fixture) expect(status int, text, request, body string, headers ...string) {
	f.Helper()
	method, path, _ := strings.Cut(request, " ")
	code, reply := f.open(method, path, body, headers...)
	got, err := io.ReadAll(reply)
	if err != nil || code != status || !strings.Contains(strings.ReplaceAll(string(got), " ", ""), strings.ReplaceAll(text, " ", "")) {
		f.Errorf("%s gave %d %.400s, %v; want %d with %s", request, code, got, err, status, text)
	}
}

func (f *fixture) call(status int, text, name, body string) {
	f.Helper()
	f.expect(status, text, "POST /varve.v1.Varve/"+name, body, "Content-Type", "application/json")
}

// follow gives a function that reads the next event's fields. At the end there are none.
func (f *fixture) follow(path string, headers ...string) func() map[string]string {
	_, body := f.open(http.MethodGet, path, "", headers...)
	lines := bufio.NewScanner(body)
	return func() map[string]string {
		event := map[string]string{}
		for lines.Scan() && lines.Text() != "" {
			field, value, _ := strings.Cut(lines.Text(), ": ")
			event[field] = value
		}
		return event
	}
}
