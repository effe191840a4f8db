package rig

import (
	"context"
	"net"
	"sync"
	"time"
)

// verdict is what a relay does with bytes that it has read.
type verdict int

const (
	pass  verdict = iota
	hold          // keep them and ask again, as TCP does while packets are lost
	sever         // close the connection
)

// A gate judges the bytes of one connection, which run to the server or from it.
type gate func(toServer bool) verdict

// relay forwards connections to upstream until the rig closes, each through a
// gate of its own. It gives the address that it listens on.
func (r *Rig) relay(upstream string, newGate func(client net.Conn) gate) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { join(ctx, client, upstream, newGate(client)) })
		}
	})
	r.onClose(func() {
		stop()
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String(), nil
}

func join(ctx context.Context, client net.Conn, upstream string, g gate) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", upstream)
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var pumps sync.WaitGroup
	pump := func(to, from net.Conn) {
		defer hangUp()
		chunk := make([]byte, 32<<10)
		for {
			n, err := from.Read(chunk)
			// The end of a stream waits at the gate too: it is a packet like any other.
			if !g.admits(ctx, to == server) {
				return
			}
			if _, sendErr := to.Write(chunk[:n]); err != nil || sendErr != nil {
				return
			}
		}
	}
	pumps.Go(func() { pump(server, client) })
	pumps.Go(func() { pump(client, server) })
	<-ctx.Done()
	_, _ = client.Close(), server.Close()
	pumps.Wait()
}

func (g gate) admits(ctx context.Context, toServer bool) bool {
	for ctx.Err() == nil {
		if v := g(toServer); v != hold {
			return v == pass
		}
		time.Sleep(50 * time.Millisecond)
	}
	return false
}
