// Command varve is a Kafka-compatible message broker whose only state is a bucket.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"

	"varve/cmd/varve/cli"
)

// defaultBucket is where serve writes and replay reads, unless they are told otherwise.
const defaultBucket = "./varve-data/bucket"

func main() {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// With the default handlers back, a second signal ends the process at once.
	context.AfterFunc(ctx, restoreSignals)
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		for line := range strings.SplitSeq(hideSecrets(err.Error(), os.Args[1:], os.Environ()), "\n") {
			fmt.Fprintln(os.Stderr, "varve:", cli.Printable(line))
		}
		if errors.Is(err, cli.ErrInterrupted) {
			os.Exit(128 + int(syscall.SIGINT))
		}
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "varve",
		Short:         "A Kafka-compatible message broker whose only state is a bucket",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(explainFlagError)
	addVersion(root)
	root.AddCommand(newServeCommand(), newHealthCommand())
	root.AddCommand(cli.Commands(cli.Config{
		DefaultBucket: defaultBucket,
		OpenReadOnly: func(ctx context.Context, bucket, journal string, logs io.Writer) (cli.Dialer, func() error, error) {
			return openReadOnly(ctx, bucket, journal, newLogger(logs, zapcore.WarnLevel))
		},
	})...)
	root.AddCommand(cli.StoreCommands(defaultBucket, openForCommand)...)
	return root
}
