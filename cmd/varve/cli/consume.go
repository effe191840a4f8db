package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

const consumeHelp = `Print a topic's records.

It reads committed records from the start, and waits for more until Ctrl-C.
--offset applies to each partition, and a range stops at the present end:

` + spanHelp + `

By default each value is one line. -f json prints an object a line, with bytes
that are not UTF-8 in key_base64 and value_base64.

` + templateHelp + `

With --group it shares the partitions with the group's other members, resumes
from its commits, and commits what it has printed. --offset then says where to
begin in a partition that has no commit.`

// reading is the flags that consume and replay share, and what consume adds.
type reading struct {
	span       *span
	numbers    []int32
	limit      int64
	format     string
	style      jsonStyle
	fetchBytes *int32
	fetchWait  time.Duration

	committed, regex bool
	group            string
}

func readingFlags(cmd *cobra.Command) *reading {
	o := &reading{committed: true, fetchWait: 500 * time.Millisecond}
	f := cmd.Flags()
	o.span = parsedFlag(cmd, "offset", "o", "start", "where to begin, or a `range`", func(text string) (span, error) { return parseSpan(text, time.Now()) })
	f.Int32SliceVarP(&o.numbers, "partitions", "p", nil, "`numbers` of the partitions to read (default: all)")
	f.Int64VarP(&o.limit, "num", "n", 0, "stop after this `number` of records; 0 is no limit")
	f.StringVarP(&o.format, "format", "f", linesFormat, "output `format`: lines, json or a template")
	f.BoolVar(&o.style.pretty, "pretty-print", false, "indent JSON")
	f.BoolVar(&o.style.metaOnly, "meta-only", false, "print the value's size in JSON, rather than the value")
	o.fetchBytes = parsedFlag(cmd, "fetch-max-bytes", "", "4MiB", "most `bytes` to ask for at once", sizeWithin(1, 64<<20))
	suggest(cmd, "offset", "start", "end", ":end")
	suggest(cmd, "format", linesFormat, jsonFormat)
	return o
}

// printer also checks what no flag's parser can see by itself.
func (o *reading) printer(cmd *cobra.Command) (*printer, error) {
	if o.limit < 0 {
		return nil, fmt.Errorf("--num is %d; want 0 or more", o.limit)
	}
	return newPrinter(cmd.OutOrStdout(), o.format, o.style)
}

func newConsumeCommand() *cobra.Command {
	cmd := page{"consume TOPIC...", consumeHelp, `varve consume orders
varve consume orders -o -10:end -f json
varve consume orders -o @-1h:end -f '%p:%o %k %v\n'
varve consume orders -p 0 -o 5:20
varve consume orders -g billing -n 100`}.command(cobra.MinimumNArgs(1))
	o := readingFlags(cmd)
	wait := parsedFlag(cmd, "fetch-max-wait", "", o.fetchWait.String(), "longest `duration` for which one fetch waits for records", durationWithin(10*time.Millisecond, time.Minute))
	regex := regexFlag(cmd)
	cmd.Flags().BoolVar(&o.committed, "read-committed", true, "pass over aborted transactions, and wait for open ones")
	cmd.Flags().StringVarP(&o.group, "group", "g", "", "read as a member of this `group`")
	balancer := choice(cmd, "balancer", "b", "`name` of the group's assignor", "cooperative-sticky", "sticky", "range", "roundrobin")
	c := connectionFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("group", "partitions")
	cmd.ValidArgsFunction = c.topics()
	completeFlag(cmd, "group", c.groups())
	cmd.RunE = func(cmd *cobra.Command, topics []string) error {
		o.fetchWait, o.regex = *wait, *regex
		collectLess()
		return o.untilUnwanted(cmd.Context(), func() error {
			out, err := o.printer(cmd)
			if err != nil {
				return err
			}
			cl, err := c.open(cmd.Context())
			if err != nil {
				return err
			}
			defer cl.Close()
			r, cursors, err := o.newReader(cmd, cl, topics)
			switch {
			case err != nil:
				return err
			case o.group != "":
				return r.runInGroup(cmd.Context(), c, *balancer, out)
			}
			return r.print(cursors, out)
		})
	}
	return cmd
}

// collectLess trades memory for time, unless the environment has said how. So
// little stays alive that every fetch would start a collection.
func collectLess() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(160 << 20)
	}
}

// print shows progress only for a file: what goes down a pipe may well reach the terminal.
func (r *reader) print(cursors []*cursor, out *printer) error {
	if fileSize(out.out) >= 0 {
		r.showProgress("Reading", cursors)
	}
	r.add(cursors)
	return r.run(r.cmd.Context(), out)
}

// untilUnwanted runs a read. It is no failure if whatever reads the output has had
// enough, or if a signal ends a read that has no other end.
func (o *reading) untilUnwanted(ctx context.Context, read func() error) error {
	// Left to itself, SIGPIPE would end the process before it had tidied up.
	pipes := make(chan os.Signal, 1)
	signal.Notify(pipes, syscall.SIGPIPE)
	defer signal.Stop(pipes)
	err := orInterrupted(ctx, read())
	endless := o.span.to.anchor == unset && o.limit == 0
	if errors.Is(err, syscall.EPIPE) || endless && errors.Is(err, ErrInterrupted) {
		return nil
	}
	return err
}
