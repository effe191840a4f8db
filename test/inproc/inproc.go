// Package inproc runs a whole frontend in the test's own process, with all its
// listeners on a network in memory. It works inside testing/synctest.
package inproc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"varve/frontend/broker"
	"varve/frontend/kafka"
	"varve/frontend/listener"
	"varve/frontend/native"
	"varve/frontend/node"
	"varve/frontend/web"
	"varve/test/memnet"
)

const (
	peerPort   = 6092
	nativePort = 7092
	httpPort   = 8092
	kafkaPort  = 9092
)

// Config describes a frontend, which listens at Host on Varve's default ports.
type Config struct {
	Host     string
	Node     node.Config // without a data directory or the fields for peers
	Listener listener.Config
	// Hosts are the names that HTTP answers to: only Host by default.
	Hosts []string
	// BoundTo, if set, is the address that the clients' listeners claim to have.
	BoundTo net.IP
}

// Start runs a frontend, on an empty data directory, until the test ends.
func Start(t *testing.T, network *memnet.Network, cfg Config) *broker.Broker {
	t.Helper()
	listen := func(port int) net.Listener {
		l := network.Listen(fmt.Sprint(cfg.Host, ":", port))
		if cfg.BoundTo != nil && port != peerPort {
			return boundListener{l, cfg.BoundTo}
		}
		return l
	}
	cfg.Node.DataDir = t.TempDir()
	if !cfg.Node.Bucket.ReadOnly() {
		cfg.Node.PeerListener, cfg.Node.DialPeer = listen(peerPort), network.Dialer(cfg.Host)
	}
	if cfg.Hosts == nil {
		cfg.Hosts = []string{cfg.Host}
	}
	n, err := node.Open(t.Context(), cfg.Node)
	if err != nil {
		t.Fatal(err)
	}

	kafkaServer, nativeServer := kafka.NewServer(n.Broker, cfg.Listener), native.NewServer(n.Broker, cfg.Listener)
	webServer := web.NewServer(web.Config{Ready: n.Broker.Ready, Metrics: prometheus.NewRegistry(), Hosts: cfg.Hosts, Pprof: true})
	webServer.Open(n.Broker)
	kafkaSocket, nativeSocket, webSocket := listen(kafkaPort), listen(nativePort), listen(httpPort)
	var serving errgroup.Group
	serving.Go(func() error {
		return kafkaServer.Serve(kafkaSocket, []kafka.Address{{Host: cfg.Host, Port: kafkaPort}})
	})
	serving.Go(func() error { return nativeServer.Serve(nativeSocket) })
	serving.Go(func() error { return webServer.Serve(webSocket) })

	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		err := errors.Join(kafkaServer.Shutdown(ctx), nativeServer.Shutdown(ctx), webServer.Drain(ctx))
		webServer.Shutdown(ctx)
		if err := errors.Join(err, serving.Wait(), n.Close(ctx)); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Second) // net/http lingers over a body that it left unread
	})
	return n.Broker
}

type boundListener struct {
	net.Listener
	ip net.IP
}

func (l boundListener) Addr() net.Addr { return &net.TCPAddr{IP: l.ip} }
