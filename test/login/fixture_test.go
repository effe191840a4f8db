package login

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"varve/frontend/broker"
	"varve/frontend/credential"
	"varve/frontend/listener"
	"varve/frontend/node"
	"varve/protocol/api"
	"varve/protocol/client"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/accounts"
	"varve/test/inproc"
	"varve/test/issuer"
	"varve/test/memnet"
)

// world is a bucket, a network and an OIDC provider.
type world struct {
	*testing.T
	bucket    objstore.Driver
	network   *memnet.Network
	issuer    *issuer.Issuer
	frontends int
}

func simulate(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		test(&world{T: t, bucket: memory.New(), network: memnet.New(), issuer: issuer.New("https://login.example")})
	})
}

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	if w.Helper(); got != want {
		w.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) refused(err error, words string) {
	if w.Helper(); err == nil || !strings.Contains(err.Error(), words) {
		w.Errorf("got %v, want an error with %q", err, words)
	}
}

// secure has every mechanism. Its super user alice spares the tests ACLs.
func (w *world) secure() broker.Auth {
	tokens, err := credential.NewIssuer(credential.IssuerConfig{URL: w.issuer.URL, Audience: issuer.Audience, UserClaim: "sub", Transport: w.issuer})
	w.must(err)
	auth := accounts.Auth()
	auth.Tokens, auth.SuperUsers = tokens.Verify, []string{"alice"}
	return auth
}

// frontend has all three listeners.
type frontend struct {
	*world
	name   string
	broker *broker.Broker
	http   *http.Client
}

type setup struct {
	auth               broker.Auth
	readOnly, loopback bool
	proxyProtocol      bool
}

func (w *world) start(s setup) *frontend {
	w.frontends++
	f := &frontend{world: w, name: fmt.Sprint("varve", w.frontends)}
	cfg := inproc.Config{
		Host: f.name, Hosts: []string{"*"}, BoundTo: net.IPv4zero, Listener: listener.Config{ProxyProtocol: s.proxyProtocol},
		Node: node.Config{Bucket: objstore.New(w.bucket, objstore.Options{ReadOnly: s.readOnly}), Auth: s.auth},
	}
	if s.loopback {
		cfg.BoundTo = net.IPv4(127, 0, 0, 1)
	}
	f.broker = inproc.Start(w.T, w.network, cfg)
	f.http = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return w.network.DialClient(ctx, "", f.name+":8092")
	}}}
	return f
}

func (f *frontend) kafka(mechanisms ...sasl.Mechanism) *kgo.Client {
	c, err := kgo.NewClient(kgo.SeedBrokers(f.name+":9092"), kgo.Dialer(f.network.DialClient), kgo.SASL(mechanisms...), kgo.RequestRetries(0))
	f.must(err)
	f.Cleanup(c.Close)
	return c
}

// native connects and asks for something that needs a log-in.
func (f *frontend) native(o client.Options) error {
	o.Dial = f.network.DialClient
	c := client.New(f.name+":7092", o)
	defer c.Close()
	_, err := c.Metadata(f.Context(), new(api.MetadataRequest))
	return err
}

func password(user, secret string) *api.AuthenticateRequest {
	return &api.AuthenticateRequest{Credentials: &api.AuthenticateRequest_Password{Password: &api.Password{User: user, Password: secret}}}
}

// request makes one such as "GET /path", with headers as names and values.
func (f *frontend) request(line string, headers ...string) (int, http.Header, io.Reader) {
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(f.Context(), method, "http://localhost"+path, nil)
	f.must(err)
	for ; len(headers) > 0; headers = headers[2:] {
		if r.Header.Set(headers[0], headers[1]); headers[0] == "Host" {
			r.Host = headers[1]
		}
	}
	reply, err := f.http.Do(r) //nolint:bodyclose // The test's end closes it.
	f.must(err)
	return reply.StatusCode, reply.Header, reply.Body
}

func (f *frontend) status(line string, headers ...string) int {
	status, _, _ := f.request(line, headers...)
	return status
}

const post = "POST /v1/topics/t/records"

// socket is a connection that sends exactly what it is told to.
type socket struct {
	*world
	conn net.Conn
}

func (f *frontend) connect(port string) socket {
	conn, err := f.network.DialClient(f.Context(), "", f.name+port)
	f.must(err)
	f.Cleanup(func() { _ = conn.Close() })
	return socket{f.world, conn}
}

func (s socket) write(b []byte) {
	s.Helper()
	_, err := s.conn.Write(b)
	s.must(err)
}

func (s socket) readSized() []byte {
	s.Helper()
	var size uint32
	s.must(binary.Read(s.conn, binary.BigEndian, &size))
	body := make([]byte, size)
	_, err := io.ReadFull(s.conn, body)
	s.must(err)
	return body
}

func frame(req kmsg.Request) []byte { return new(kmsg.RequestFormatter).AppendRequest(nil, req, 1) }

// do takes only versions that are not flexible.
func (s socket) do(req kmsg.Request) kmsg.Response {
	s.Helper()
	s.write(frame(req))
	resp := req.ResponseKind()
	s.must(resp.ReadFrom(s.readSized()[4:]))
	return resp
}

func (s socket) step(mechanism, message string) *kmsg.SASLAuthenticateResponse {
	s.Helper()
	s.equal("handshake", s.do(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism}).(*kmsg.SASLHandshakeResponse).ErrorCode, int16(0))
	return s.do(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte(message)}).(*kmsg.SASLAuthenticateResponse)
}

func (s socket) isServed() {
	s.Helper()
	s.equal("brokers", len(s.do(&kmsg.MetadataRequest{Version: 1}).(*kmsg.MetadataResponse).Brokers), 1)
}

// endsWithin waits, in simulated time, for a stream's end. It gives what came first.
func (w *world) endsWithin(limit time.Duration, r io.Reader) []byte {
	w.Helper()
	rest := make(chan []byte, 1)
	go func() {
		all, _ := io.ReadAll(r)
		rest <- all
	}()
	select {
	case all := <-rest:
		return all
	case <-time.After(limit):
		w.Fatalf("still open after %v", limit)
		return nil
	}
}
