package main

import (
	"cmp"
	"context"
	"io"

	"go.uber.org/zap/zapcore"

	"varve/frontend/diagnose"
	"varve/frontend/node"
	"varve/storage/objstore"
)

// openForCommand is the cli.StoreOpener.
func openForCommand(ctx context.Context, bucket, journal string, readOnly bool, logs io.Writer) (diagnose.Stores, func() error, error) {
	var cfg node.Config
	closeAll, err := openStores(ctx, &cfg, bucket, journal, objstore.Options{Log: newLogger(logs, zapcore.WarnLevel), ReadOnly: readOnly})
	return diagnose.Stores{Bucket: cfg.Bucket, Journal: cmp.Or(cfg.Journal, cfg.Bucket)}, closeAll, err
}
