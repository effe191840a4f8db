package main

import (
	"context"
	"errors"

	"varve/frontend/node"
	"varve/storage/objstore"
	"varve/storage/objstore/locate"
)

// runNode opens the stores and the node, serves until ctx ends, and closes them.
func (p *process) runNode(ctx context.Context) (err error) {
	cfg := p.node
	cfg.Log, cfg.Metrics, cfg.NoAutoCreate = p.log, p.registry, !p.autoCreate
	cfg.PeerListener, cfg.PeerAddress = p.sockets.peer, p.sockets.peerAddress
	options := objstore.Options{Name: "bucket", Log: p.log, Metrics: objstore.NewMetrics(p.registry)}
	if cfg.Bucket, err = locate.Open(ctx, p.bucket, options); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cfg.Bucket.Close()) }()
	if p.journal != "" && !locate.Same(p.journal, p.bucket) {
		options.Name = "journal"
		if cfg.Journal, err = locate.Open(ctx, p.journal, options); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, cfg.Journal.Close()) }()
	}

	n, err := node.Open(ctx, cfg)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil // told to stop while starting
	} else if err != nil {
		return err
	}
	err = p.serveKafka(ctx, n, cfg.Bucket)
	closing, cancel := context.WithTimeout(context.Background(), p.shutdownTimeout)
	defer cancel()
	return errors.Join(err, n.Close(closing))
}
