package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"varve/protocol/password"
)

const (
	newPasswordVariable = "VARVE_NEW_PASSWORD"
	scramIterations     = 4096
)

func newUserCommand() *cobra.Command {
	return page{"user", "Create, list, update and delete the users who log in with a password.", `varve user create alice --user admin
varve user list --user admin`}.parent(newUserCreate(), newUserList(), newUserUpdate(), newUserDelete())
}

// newPassword is the flags of a password that is being set.
type newPassword struct{ text, file, mechanism *string }

func newPasswordFlags(cmd *cobra.Command, name, letter string) newPassword {
	return newPassword{
		cmd.Flags().StringP(name, letter, "", "the new `password`, better given in $"+newPasswordVariable+" (default: ask at the terminal)"),
		cmd.Flags().String(name+"-file", "", "`file` with the new password, or - for standard input"),
		choice(cmd, "mechanism", "", "the `mechanism` that it works with, beside PLAIN", "both", "scram-sha-256", "scram-sha-512"),
	}
}

func (p newPassword) read(s *session, user string) (secret string, err error) {
	switch variable := os.Getenv(newPasswordVariable); {
	case *p.text != "" && *p.file != "":
		return "", errors.New("give the new password or its file, not both")
	case *p.text != "":
		return *p.text, nil
	case *p.file == "-":
		secret, err = password.Read(s.cmd.InOrStdin())
	case *p.file != "":
		secret, err = password.ReadFile(*p.file)
	case variable != "":
		secret, err = password.Read(strings.NewReader(variable))
	case IsTerminal(s.cmd.InOrStdin()):
		return askTwice(s, user)
	default:
		return "", fmt.Errorf("there is no terminal to ask for the new password at; set %s, or name a file", newPasswordVariable)
	}
	if err != nil {
		return "", fmt.Errorf("read the new password: %w", err)
	}
	return secret, nil
}

func askTwice(s *session, user string) (string, error) {
	first, err := askPassword(s.ctx, s.cmd, "New password of "+user)
	if err != nil {
		return "", err
	}
	second, err := askPassword(s.ctx, s.cmd, "Once more")
	if err == nil && first != second {
		err = errors.New("the two passwords differ; nothing was changed")
	}
	return first, err
}

// set leaves the user with this password only, and none for a mechanism that was not chosen.
func (p newPassword) set(s *session, user kadm.DescribedUserSCRAM) error {
	secret, err := p.read(s, user.User)
	if err != nil {
		return err
	}
	var upserts []kadm.UpsertSCRAM
	var deletes []kadm.DeleteSCRAM
	for _, m := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		if *p.mechanism == "both" || strings.EqualFold(*p.mechanism, m.String()) {
			upserts = append(upserts, kadm.UpsertSCRAM{User: user.User, Mechanism: m, Iterations: scramIterations, Password: secret})
		} else if slices.ContainsFunc(user.CredInfos, func(has kadm.CredInfo) bool { return has.Mechanism == m }) {
			deletes = append(deletes, kadm.DeleteSCRAM{User: user.User, Mechanism: m})
		}
	}
	return s.alterUsers(deletes, upserts)
}

func (s *session) alterUsers(deletes []kadm.DeleteSCRAM, upserts []kadm.UpsertSCRAM) error {
	altered, err := s.admin.AlterUserSCRAMs(s.ctx, deletes, upserts)
	if err != nil {
		return err
	}
	o := newOutcomes(false, "user")
	for _, u := range altered.Sorted() {
		o.add(explained(u.Err, u.ErrMessage), u.User)
	}
	return s.printOutcomes(o)
}

// findUser gives a user who does not exist with no credentials.
func (s *session) findUser(name string) (kadm.DescribedUserSCRAM, error) {
	users, err := s.admin.DescribeUserSCRAMs(s.ctx, name)
	if u := users[name]; err == nil && !errors.Is(u.Err, kerr.ResourceNotFound) {
		return u, explained(u.Err, u.ErrMessage)
	}
	return kadm.DescribedUserSCRAM{User: name}, err
}

func (s *session) existingUser(name string) (kadm.DescribedUserSCRAM, error) {
	u, err := s.findUser(name)
	if err == nil && len(u.CredInfos) == 0 {
		err = fmt.Errorf("there is no user %q", name)
	}
	return u, err
}

func newUserCreate() *cobra.Command {
	cmd := page{"create USER", "Create a user, who may do nothing until an ACL allows it.", `varve user create alice --user admin
varve user create billing --password-file billing.txt --user admin`}.command(cobra.ExactArgs(1))
	p := newPasswordFlags(cmd, "password", "p")
	runs(cmd, func(s *session, args []string) error {
		u, err := s.findUser(args[0])
		if err != nil {
			return err
		}
		if len(u.CredInfos) > 0 {
			return fmt.Errorf("user %q already exists; 'varve user update' changes a password", u.User)
		}
		return p.set(s, u)
	})
	return cmd
}

func newUserUpdate() *cobra.Command {
	cmd := page{"update USER", "Change a user's password.\nConnections that are open stay open.", `varve user update alice --user admin`}.command(cobra.ExactArgs(1))
	p := newPasswordFlags(cmd, "new-password", "")
	runs(cmd, func(s *session, args []string) error {
		u, err := s.existingUser(args[0])
		if err != nil {
			return err
		}
		return p.set(s, u)
	})
	return cmd
}

func newUserList() *cobra.Command {
	cmd := page{"list", "List the users.", `varve user list --user admin`}.command(cobra.NoArgs, "ls")
	runs(cmd, func(s *session, _ []string) error {
		users, err := s.admin.DescribeUserSCRAMs(s.ctx)
		if err != nil {
			return err
		}
		t := newTable("user", "mechanisms")
		for _, u := range users.Sorted() {
			var mechanisms []string
			for _, info := range u.CredInfos {
				mechanisms = append(mechanisms, info.Mechanism.String())
			}
			t.add(u.User, strings.Join(mechanisms, ","))
		}
		return s.printList(t)
	})
	return cmd
}

func newUserDelete() *cobra.Command {
	cmd := page{"delete USER...", "Delete users, and close their connections.\nTheir ACLs stay.", `varve user delete alice --user admin`}.command(cobra.MinimumNArgs(1), "rm")
	destroys(cmd)
	runs(cmd, func(s *session, args []string) error {
		names := distinct(args)
		var deletes []kadm.DeleteSCRAM
		for _, name := range names {
			u, err := s.existingUser(name)
			if err != nil {
				return err
			}
			for _, info := range u.CredInfos {
				deletes = append(deletes, kadm.DeleteSCRAM{User: name, Mechanism: info.Mechanism})
			}
		}
		if err := s.confirm("delete " + naming("user", names)); err != nil {
			return err
		}
		return s.alterUsers(deletes, nil)
	})
	return cmd
}
