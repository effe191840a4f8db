package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"varve/frontend/kafka"
	"varve/frontend/node"
	"varve/storage/objstore"
)

// privateGrace is how long the close of a private frontend waits for its requests.
const privateGrace = time.Second

// openReadOnly runs a read-only frontend for this process alone. dial gives a
// Kafka connection to it, whatever the address. The context bounds only the start.
func openReadOnly(ctx context.Context, bucket, journal string, log *zap.Logger) (
	dial func(ctx context.Context, network, address string) (net.Conn, error), closeAll func() error, err error,
) {
	var undo closers
	defer func() {
		if err != nil {
			err = errors.Join(err, undo.close())
		}
	}()
	cfg := node.Config{OneClient: true, Log: log}
	closeStores, err := openStores(ctx, &cfg, bucket, journal, objstore.Options{Log: log, ReadOnly: true})
	if err != nil {
		return nil, nil, err
	}
	undo.add(closeStores)
	if cfg.DataDir, err = os.MkdirTemp("", "varve-replay-"); err != nil {
		return nil, nil, fmt.Errorf("make a directory for the index (TMPDIR says where): %w", err)
	}
	undo.add(func() error { return os.RemoveAll(cfg.DataDir) })
	n, err := node.Open(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	undo.add(graceful(n.Close))

	pipes, served := newPipeListener(), make(chan error, 1)
	server := kafka.NewServer(n.Broker, kafka.Config{Logger: log})
	go func() { served <- server.Serve(pipes, []kafka.Address{{Host: "bucket.invalid", Port: 9092}}) }()
	undo.add(graceful(func(ctx context.Context) error {
		_ = server.Shutdown(ctx) // only reads can be cut short
		return <-served
	}))
	closeAll = sync.OnceValue(undo.close)
	return func(ctx context.Context, _, _ string) (net.Conn, error) {
		select {
		case <-n.Done():
			return nil, cmp.Or(closeAll(), net.ErrClosed) // which says why it stopped
		default:
			return pipes.dial(ctx)
		}
	}, closeAll, nil
}

func graceful(stop func(context.Context) error) func() error {
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), privateGrace)
		defer cancel()
		return stop(ctx)
	}
}

// closers takes apart what was put together, last first.
type closers []func() error

func (c *closers) add(closer func() error) { *c = append(*c, closer) }

func (c *closers) close() (err error) {
	for i := len(*c) - 1; i >= 0; i-- {
		err = errors.Join(err, (*c)[i]())
	}
	return err
}

// pipeListener has no socket, so no other process can reach it. A pipe copies
// straight from the writer's buffer to the reader's.
type pipeListener struct {
	dialled chan net.Conn
	open    context.Context
	shut    context.CancelFunc
}

func newPipeListener() *pipeListener {
	l := &pipeListener{dialled: make(chan net.Conn)}
	l.open, l.shut = context.WithCancel(context.Background())
	return l
}

func (l *pipeListener) dial(ctx context.Context) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.dialled <- server:
		return client, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.dialled:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.shut()
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "pipe"} }

// warnOfUnusedFlags does not refuse them, since a read-only frontend is often
// given the cluster's own environment.
func (p *process) warnOfUnusedFlags() {
	for _, name := range []string{"peer-listen", "peer-advertise", "auto-create-topics", "default-partitions", "merge-interval", "delete-grace"} {
		if p.readOnly && p.flags.Changed(name) {
			p.log.Warn("this flag has no effect on a read-only frontend", zap.String("flag", "--"+name))
		}
	}
}

const readOnlyBanner = `
  Varve is ready, and read-only.

    Kafka    %s
    Bucket   %s

  See what is there:

    kcat -b %s -L

`
