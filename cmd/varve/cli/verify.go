package cli

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"varve/frontend/diagnose"
)

const verifyHelp = `Check that a bucket, or a backup, holds all that it should.

It follows the journal's chain, compares the checkpoints with it, and makes sure
that offsets are continuous and that the objects which hold them exist. It names
the topics and offsets that each fault affects, and then exits with status 1.

It writes nothing, and may run while the cluster does.`

func newVerifyCommand(stores *storeFlags) *cobra.Command {
	cmd := page{"verify", verifyHelp, `varve verify
varve verify --bucket 's3://my-bucket/varve?region=eu-west-1' --deep`}.command(cobra.NoArgs)
	stores.declare(cmd)
	deep := cmd.Flags().Bool("deep", false, "also read every segment, and check the checksum of every batch")
	run := reporting(cmd, "Verified")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return stores.with(cmd, true, func(s diagnose.Stores) error {
			return run(func(progress diagnose.Progress) (*diagnose.Report, error) {
				return diagnose.Verify(cmd.Context(), s, *deep, progress)
			})
		})
	}
	return cmd
}

// reporting declares --format. What it gives does work under a progress bar, prints
// the report, and fails if that has findings.
func reporting(cmd *cobra.Command, verb string) func(work func(diagnose.Progress) (*diagnose.Report, error)) error {
	format := choice(cmd, "format", "", "output `format`", "text", "json")
	return func(work func(diagnose.Progress) (*diagnose.Report, error)) error {
		bars := stageBars{w: cmd.ErrOrStderr()}
		report, err := work(bars.show)
		if bars.bar.Close(); err != nil {
			return err
		}
		err = (&session{cmd: cmd, asJSON: *format == "json"}).print(
			func(dst []byte) []byte { return appendFields(dst, report, true) },
			func(out *bytes.Buffer) { writeReport(out, verb, report) })
		if n := len(report.Findings); err == nil && n > 0 {
			return fmt.Errorf("found %s", plural(n, "fault"))
		}
		return err
	}
}

// stageBars shows a bar for each stage in turn.
type stageBars struct {
	w           io.Writer
	bar         *Progress
	stage       diagnose.Stage
	done, total int64
}

func (b *stageBars) show(stage diagnose.Stage, done, total int64) {
	if stage != b.stage || total != b.total || done < b.done {
		unit := Bytes
		if stage == diagnose.Replaying {
			unit = "entries"
		}
		b.bar.Close()
		*b = stageBars{b.w, NewProgress(b.w, string(stage), total, unit), stage, 0, total}
	}
	b.bar.Add(done - b.done)
	b.done = done
}

func writeReport(out *bytes.Buffer, verb string, r *diagnose.Report) {
	line := func(format string, args ...any) { out.WriteString(Printable(fmt.Sprintf(format, args...)) + "\n") }
	for _, f := range r.Findings {
		line("FAULT %s: %s", f.Object, f.Problem)
		line("  %s", f.Effect)
		for _, s := range f.Spans {
			if s.Next < 0 {
				line("    topic %s, partition %d: offsets from %d on", s.Topic, s.Partition, s.From)
			} else {
				line("    topic %s, partition %d: offsets %d to %d", s.Topic, s.Partition, s.From, s.Next-1)
			}
		}
		if f.MoreSpans > 0 {
			line("    and %s more", plural(f.MoreSpans, "range"))
		}
		line("  Fix: %s", f.Fix)
		line("")
	}
	line("%s cluster %s up to journal entry %d: %s, %s, %s in %s.", verb, r.Cluster, r.Position,
		plural(r.Topics, "topic"), plural(r.Partitions, "partition"), plural(r.Offsets, "offset"), plural(r.Objects, "object"))
	line("Read %s, %s of the journal, and %s of records in %s.",
		plural(r.Checkpoints, "checkpoint"), strings.Replace(plural(r.Entries, "entry"), "entrys", "entries", 1), byteCount(r.BytesRead), plural(r.ObjectsRead, "object"))
	if len(r.Points) > 0 {
		line("Restore points: %s.", strings.Trim(fmt.Sprint(r.Points), "[]"))
	}
	if r.ObjectsPruned > 0 {
		line("Deleted %s that no restore point needs.", plural(r.ObjectsPruned, "object"))
	}
	if r.Unsettled {
		line("The newest objects were merged away before they could be checked.")
	}
	if len(r.Findings) == 0 {
		line("No faults.")
	}
}
