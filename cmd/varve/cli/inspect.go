package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"varve/frontend/diagnose"
	"varve/storage/journal"
)

const inspectHelp = `Print any of Varve's stored objects, a line for each part.

OBJECT is a file, - for standard input, a key in the bucket or the journal's
store, or a folder there to list. A position needs no leading zeros.

Records and secrets are never printed, only their sizes.`

func newInspectCommand(stores *storeFlags) *cobra.Command {
	cmd := page{"inspect OBJECT...", inspectHelp, `varve inspect cluster
varve inspect checkpoints/
varve inspect journal/42 --format json
varve inspect ./downloads/0000000001-000000000007`}.command(cobra.MinimumNArgs(1))
	cmd.ValidArgsFunction = nil
	stores.declare(cmd)
	format := choice(cmd, "format", "", "output `format`", "text", "json")
	cmd.RunE = func(cmd *cobra.Command, objects []string) (failures error) {
		out := bufio.NewWriter(cmd.OutOrStdout())
		show := func(part string, fields any) error {
			_, err := out.Write(appendPart(out.AvailableBuffer(), part, fields, *format == "json"))
			return errors.Join(err, cmd.Context().Err())
		}
		for _, object := range objects {
			if err := inspect(cmd, stores, object, show); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", object, err))
			}
		}
		return orInterrupted(cmd.Context(), errors.Join(out.Flush(), failures))
	}
	return cmd
}

func inspect(cmd *cobra.Command, stores *storeFlags, object string, show journal.Show) error {
	if object == "-" {
		return diagnose.Inspect(cmd.InOrStdin(), show)
	}
	if info, err := os.Stat(object); err != nil || info.IsDir() {
		return stores.with(cmd, true, func(s diagnose.Stores) error { return diagnose.InspectKey(cmd.Context(), s, object, show) })
	}
	file, err := os.Open(object)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return diagnose.Inspect(file, show)
}
