package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"varve/frontend/demo"
	"varve/frontend/node"
)

// planDemo gives --demo a bucket of its own, so that no sample record can reach a real one.
func (o *serveOptions) planDemo() (remove func(), err error) {
	if !o.demo {
		return func() {}, nil
	}
	for _, name := range []string{"bucket", "journal", "data-dir", "read-only"} {
		if o.flags.Changed(name) {
			return nil, fmt.Errorf("--demo writes sample records, so it keeps to a temporary bucket of its own; leave out --%s, and its VARVE_ variable", name)
		}
	}
	dir, err := os.MkdirTemp("", "varve-demo-")
	if err != nil {
		return nil, fmt.Errorf("--demo: %w", err)
	}
	o.bucket, o.node.DataDir = filepath.Join(dir, "bucket"), filepath.Join(dir, "local")
	if !o.flags.Changed("cache-size") {
		o.node.CacheSize = demo.CacheSize
	}
	if !o.flags.Changed("merge-interval") {
		o.node.MergeInterval = demo.MergeInterval
	}
	if !o.flags.Changed("delete-grace") {
		o.node.DeleteGrace = demo.DeleteGrace
	}
	return func() { _ = os.RemoveAll(dir) }, nil // what is left lies among temporary files
}

// startDemo starts the sample traffic, if it was asked for.
func (p *process) startDemo(ctx context.Context, n *node.Node) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	if p.demo {
		p.log.Warn("this is a demo: its bucket, with all that clients write to it, is deleted on exit")
		running.Go(func() { demo.Run(ctx, n.Broker, p.log) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}
