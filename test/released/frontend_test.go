package released

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"varve/frontend/kafka"
	"varve/frontend/listener"
	"varve/frontend/node"
	"varve/storage/objstore"
	"varve/storage/objstore/dir"
	"varve/test/accounts"
	"varve/test/memnet"
)

// frontend serves a directory bucket from an empty data directory.
type frontend struct {
	*testing.T
	network *memnet.Network
	clients []*kgo.Client
}

func serve(t *testing.T, bucket string, cfg node.Config, use func(*frontend)) {
	f := &frontend{T: t, network: memnet.New()}
	driver, err := dir.Open(bucket)
	f.must(err)
	cfg.Bucket, cfg.DataDir, cfg.Auth = objstore.New(driver, objstore.Options{}), t.TempDir(), accounts.Auth()
	cfg.PeerListener, cfg.DialPeer = f.network.Listen("varve:6092"), f.network.Dialer("varve")
	cfg.OffsetsRetention = 200 * 365 * 24 * time.Hour // the groups only get older
	n, err := node.Open(t.Context(), cfg)
	f.must(err)
	server, socket, served := kafka.NewServer(n.Broker, listener.Config{}), f.network.Listen("varve:9092"), make(chan error)
	go func() { served <- server.Serve(socket, []kafka.Address{{Host: "varve", Port: 9092}}) }()
	defer func() {
		for _, c := range f.clients {
			c.Close()
		}
		f.must(errors.Join(server.Shutdown(t.Context()), <-served, n.Close(t.Context())))
	}()
	use(f)
}

func (f *frontend) must(err error) {
	if f.Helper(); err != nil {
		f.Fatal(err)
	}
}

func (f *frontend) options(user string, opts ...kgo.Opt) []kgo.Opt {
	login := scram.Auth{User: user, Pass: accounts.Password(user)}.AsSha256Mechanism()
	return append(opts, kgo.SeedBrokers("varve:9092"), kgo.Dialer(f.network.DialClient), kgo.SASL(login))
}

func (f *frontend) client(user string, opts ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(f.options(user, opts...)...)
	f.must(err)
	f.clients = append(f.clients, c)
	return c
}
