package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"varve/frontend/diagnose"
)

// StoreOpener opens the stores at two URLs, of which the journal's may be empty.
type StoreOpener func(ctx context.Context, bucket, journal string, readOnly bool, logs io.Writer) (stores diagnose.Stores, closeAll func() error, err error)

// StoreCommands gives the top-level commands that work on a cluster's stores.
func StoreCommands(defaultBucket string, open StoreOpener) (commands []*cobra.Command) {
	for _, newCommand := range []func(*storeFlags) *cobra.Command{newDoctorCommand, newVerifyCommand, newInspectCommand, newBackupCommand, newRestoreCommand} {
		commands = append(commands, newCommand(&storeFlags{defaultBucket: defaultBucket, open: open}))
	}
	return commands
}

// storeFlags names the stores as `serve` does.
type storeFlags struct {
	bucket, journal string
	defaultBucket   string
	open            StoreOpener
}

func (s *storeFlags) declare(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.bucket, "bucket", "", "`URL` of the cluster's bucket (default: $VARVE_BUCKET, or "+s.defaultBucket+")")
	cmd.Flags().StringVar(&s.journal, "journal", "", "`URL` of the journal's store, if that is not the bucket (default: $VARVE_JOURNAL)")
}

// urls takes an empty --journal to set the variable aside.
func (s *storeFlags) urls(cmd *cobra.Command) (bucket, journal string) {
	if journal = s.journal; !cmd.Flags().Changed("journal") {
		journal = os.Getenv("VARVE_JOURNAL")
	}
	return cmp.Or(s.bucket, os.Getenv("VARVE_BUCKET"), s.defaultBucket), journal
}

// with runs use on the stores that the flags name.
func (s *storeFlags) with(cmd *cobra.Command, readOnly bool, use func(diagnose.Stores) error) error {
	bucket, journal := s.urls(cmd)
	return s.withURLs(cmd, bucket, journal, readOnly, use)
}

func (s *storeFlags) withURLs(cmd *cobra.Command, bucket, journal string, readOnly bool, use func(diagnose.Stores) error) error {
	stores, closeAll, err := s.open(cmd.Context(), bucket, journal, readOnly, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	return errors.Join(orInterrupted(cmd.Context(), use(stores)), closeAll())
}
