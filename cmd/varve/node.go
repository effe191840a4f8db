package main

import (
	"context"
	"errors"
	"fmt"

	"varve/frontend/node"
	"varve/storage/objstore"
	"varve/storage/objstore/locate"
)

// runNode opens the stores and the node, serves until ctx ends, and closes them.
func (p *process) runNode(ctx context.Context) (err error) {
	cfg := p.node
	cfg.Log, cfg.Metrics, cfg.NoAutoCreate = p.log, p.registry, !p.autoCreate
	cfg.PeerListener, cfg.PeerAddress = p.sockets.peer, p.sockets.peerAddress
	p.warnOfUnusedFlags()
	closeStores, err := openStores(ctx, &cfg, p.bucket, p.journal, objstore.Options{Log: p.log, Metrics: objstore.NewMetrics(p.registry), ReadOnly: p.readOnly})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeStores()) }()

	n, err := node.Open(ctx, cfg)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil // told to stop while starting
	} else if err != nil {
		return err
	}
	err = p.serveClients(ctx, n, cfg.Bucket)
	closing, cancel := context.WithTimeout(context.Background(), p.shutdownTimeout)
	defer cancel()
	return errors.Join(err, n.Close(closing))
}

// openStores gives cfg the stores at two URLs, of which the journal's may be empty.
func openStores(ctx context.Context, cfg *node.Config, bucketURL, journalURL string, options objstore.Options) (closeAll func() error, err error) {
	same, err := locate.Same(journalURL, bucketURL)
	if err != nil {
		return nil, fmt.Errorf("--bucket and --journal: %w; leave out --journal, or give it a prefix of its own", err)
	}
	options.Name = "bucket"
	if cfg.Bucket, err = locate.Open(ctx, bucketURL, options); err != nil {
		return nil, err
	}
	opened := closers{cfg.Bucket.Close}
	if journalURL != "" && !same {
		options.Name = "journal"
		if cfg.Journal, err = locate.Open(ctx, journalURL, options); err != nil {
			return nil, errors.Join(err, opened.close())
		}
		opened.add(cfg.Journal.Close)
	}
	return opened.close, nil
}
