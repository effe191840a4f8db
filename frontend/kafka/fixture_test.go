package kafka

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"varve/frontend/node"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
)

// stallable is a store whose creates can be held up.
type stallable struct {
	objstore.Driver
	gate atomic.Pointer[chan struct{}]
}

func (s *stallable) Create(ctx context.Context, key string, body objstore.Body) error {
	if gate := s.gate.Load(); gate != nil {
		select {
		case <-*gate:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return s.Driver.Create(ctx, key, body)
}

// fixture is a server on a whole frontend with an in-memory bucket.
type fixture struct {
	t       *testing.T
	store   *stallable
	server  *Server
	pipes   *pipes
	serving sync.WaitGroup
}

func start(t *testing.T, cfg Config) *fixture {
	f := &fixture{t: t, store: &stallable{Driver: memory.New()}}
	peers := newPipes()
	n, err := node.Open(t.Context(), node.Config{
		Bucket: objstore.New(f.store, objstore.Options{}), DataDir: t.TempDir(), PeerListener: peers,
		DialPeer: func(ctx context.Context, address string) (net.Conn, error) { return peers.dial(ctx, "", address) },
	})
	must(t, err)
	f.server = NewServer(n.Broker, cfg)
	f.listen(Address{"varve", 9092})
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		must(t, f.server.Shutdown(ctx))
		f.serving.Wait()
		must(t, n.Close(ctx))
	})
	return f
}

func simulate(t *testing.T, cfg Config, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, start(t, cfg)) })
}

func (f *fixture) serve(l net.Listener, advertise []Address) {
	f.serving.Go(func() {
		if err := f.server.Serve(l, advertise); err != nil {
			f.t.Error(err)
		}
	})
}

// listen opens the listener that connect uses from now on.
func (f *fixture) listen(advertise ...Address) {
	f.pipes = newPipes()
	f.serve(f.pipes, advertise)
}

func (f *fixture) listenTCP() string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(f.t, err)
	advertise, err := ParseAddresses(l.Addr().String())
	must(f.t, err)
	f.serve(l, advertise)
	return l.Addr().String()
}

func (f *fixture) connect() *client {
	conn, err := f.pipes.dial(f.t.Context(), "", "")
	must(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return &client{Conn: conn, t: f.t}
}

func (f *fixture) stallWrites() (resume func()) {
	gate := make(chan struct{})
	f.store.gate.Store(&gate)
	return func() { close(gate) }
}
