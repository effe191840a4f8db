package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"varve/frontend/diagnose"
	"varve/storage/journal"
)

const backupHelp = `Copy a cluster to another bucket or a directory, while it runs.

Each run adds a restore point with all that was acknowledged before it began:
records, topics, groups' offsets, users and ACLs. It copies only the objects that
the backup lacks, checks their checksums, and never writes to the cluster.
Run one backup to a URL at a time.`

const restoreHelp = `Make a cluster's bucket from a backup.

--bucket, and --journal if the cluster is to have one, name the new stores, which
must be empty. Start the frontends on them afterwards, with empty data directories.
A restore that was cut off goes on when it is run again.`

const defaultRestorePoints = "7"

func newBackupCommand(stores *storeFlags) *cobra.Command {
	cmd := page{"backup URL", backupHelp, `varve backup --bucket s3://my-bucket/varve s3://my-backups/varve
varve backup /mnt/backups/varve --keep 30`}.command(cobra.ExactArgs(1))
	stores.declare(cmd)
	keep := parsedFlag(cmd, "keep", "", defaultRestorePoints, "`number` of restore points to keep", func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > diagnose.MaxRestorePoints {
			return 0, fmt.Errorf("want a number from 1 to %d", diagnose.MaxRestorePoints)
		}
		return n, nil
	})
	run := reporting(cmd, "Backed up")
	cmd.RunE = func(cmd *cobra.Command, url []string) error {
		return stores.with(cmd, true, func(from diagnose.Stores) error {
			return stores.withURLs(cmd, url[0], "", false, func(to diagnose.Stores) error {
				return run(func(progress diagnose.Progress) (*diagnose.Report, error) {
					return diagnose.Backup(cmd.Context(), from, to.Bucket, *keep, progress)
				})
			})
		})
	}
	return cmd
}

func newRestoreCommand(stores *storeFlags) *cobra.Command {
	cmd := page{"restore URL", restoreHelp, `varve restore s3://my-backups/varve --bucket s3://my-bucket/varve-2
varve restore /mnt/backups/varve --point 81920 --bucket ./restored`}.command(cobra.ExactArgs(1))
	stores.declare(cmd)
	point := parsedFlag(cmd, "point", "", "", "`number` of the restore point (default: the newest)", func(text string) (journal.Position, error) {
		n, err := strconv.ParseUint(text, 10, 64)
		if err != nil || n == 0 {
			return 0, errors.New("want one of the numbers that `varve inspect checkpoints --bucket URL` lists")
		}
		return journal.Position(n), nil
	})
	run := reporting(cmd, "Restored")
	cmd.RunE = func(cmd *cobra.Command, url []string) error {
		return stores.withURLs(cmd, url[0], "", true, func(from diagnose.Stores) error {
			return stores.with(cmd, false, func(to diagnose.Stores) error {
				return run(func(progress diagnose.Progress) (*diagnose.Report, error) {
					return diagnose.Restore(cmd.Context(), from.Bucket, *point, to, progress)
				})
			})
		})
	}
	return cmd
}
