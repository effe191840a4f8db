// Package cli is the commands that use a cluster rather than run one. They speak
// the Kafka protocol, and take the words and flags of Redpanda's rpk.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
)

// Dialer makes a connection to a Kafka listener.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// Config is what the commands need of the program around them.
type Config struct {
	DefaultBucket string
	// OpenReadOnly starts a frontend in this process that only reads the stores.
	OpenReadOnly func(ctx context.Context, bucket, journal string, logs io.Writer) (dial Dialer, stop func() error, err error)
}

// Commands gives the top-level commands.
func Commands(cfg Config) []*cobra.Command {
	return []*cobra.Command{
		newTopicCommand(), newProduceCommand(), newConsumeCommand(), newGroupCommand(), newACLCommand(), newQuotaCommand(), newClusterCommand(), newUserCommand(), newReplayCommand(cfg), newBenchCommand(),
	}
}

// ErrInterrupted means that a signal ended work that had an end of its own.
var ErrInterrupted = errors.New("interrupted")

// IsTerminal reports whether a standard stream is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// page is a command's help. Its first line is the summary.
type page struct{ use, text, examples string }

func (p page) command(args cobra.PositionalArgs, aliases ...string) *cobra.Command {
	summary, _, _ := strings.Cut(p.text, "\n")
	cmd := &cobra.Command{
		Use: p.use, Aliases: aliases, Short: strings.TrimSuffix(summary, "."), Long: p.text,
		Example:           "  " + strings.ReplaceAll(p.examples, "\n", "\n  "),
		ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(cmd *cobra.Command, given []string) error {
			if err := args(cmd, given); err != nil {
				return fmt.Errorf("%w; usage: %s", err, cmd.UseLine())
			}
			return nil
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().SetNormalizeFunc(normalizeFlag)
	return cmd
}

// parent makes a command that only holds others, and refuses a word that is none of them.
func (p page) parent(children ...*cobra.Command) *cobra.Command {
	cmd := p.command(cobra.NoArgs)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(children...)
	return cmd
}

var flagAliases = map[string]string{"dry": "dry-run", "yes": "no-confirm", "bootstrap-server": "brokers"}

func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if usual, ok := flagAliases[name]; ok {
		name = usual
	}
	return pflag.NormalizedName(name)
}

// warn tells the user something on standard error.
func warn(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), Printable(fmt.Sprintf(format, args...)))
}

// plural writes a count with its noun.
func plural[T int | int32 | int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
