package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/term"

	"varve/protocol/password"
)

// saslOptions is how a connection logs in.
type saslOptions struct {
	user, password, passwordFile string
	token, tokenFile             string
	mechanism                    string

	found bool // the password
	flags *pflag.FlagSet
	cmd   *cobra.Command // whose terminal is asked for a password
}

func (o *saslOptions) declare(f *pflag.FlagSet) {
	o.flags = f
	f.StringVar(&o.user, "user", "", "`name` to log in as")
	f.StringVar(&o.password, "pass", "", "its `password`, better given in $VARVE_PASS (default: ask at the terminal)")
	f.StringVar(&o.passwordFile, "pass-file", "", "`file` with that password")
	f.StringVar(&o.mechanism, "sasl-mechanism", "", "SCRAM-SHA-256 (the default), SCRAM-SHA-512 or PLAIN: the `mechanism` for that password")
	f.StringVar(&o.token, "token", "", "OIDC `token` to log in with, better given in $VARVE_TOKEN")
	f.StringVar(&o.tokenFile, "token-file", "", "`file` with such a token, read again for each log-in")
}

// isTyped reports whether the command line gave a flag, which then wins over a variable.
func (o *saslOptions) isTyped(flag string) bool { return o.flags.Changed(flag) }

// clientOptions gives none if there is nobody to log in as.
func (o *saslOptions) clientOptions(ctx context.Context) ([]kgo.Opt, error) {
	mechanism := strings.ToUpper(o.mechanism)
	switch hasToken := o.token != "" || o.tokenFile != ""; {
	case hasToken && (o.user != "" || mechanism != "" && mechanism != "OAUTHBEARER"):
		return nil, errors.New("log in with --user or with a token, not both")
	case hasToken:
		_, err := o.readToken(ctx)
		return []kgo.Opt{kgo.SASL(oauth.Oauth(o.readToken))}, err
	case o.user == "" && o.password+o.passwordFile+mechanism != "":
		return nil, errors.New("--pass, --pass-file and --sasl-mechanism need --user")
	case o.user == "":
		return nil, nil
	}
	if err := o.readPassword(ctx); err != nil {
		return nil, err
	}
	switch cmp.Or(mechanism, "SCRAM-SHA-256") {
	case "SCRAM-SHA-256":
		return []kgo.Opt{kgo.SASL(scram.Auth{User: o.user, Pass: o.password}.AsSha256Mechanism())}, nil
	case "SCRAM-SHA-512":
		return []kgo.Opt{kgo.SASL(scram.Auth{User: o.user, Pass: o.password}.AsSha512Mechanism())}, nil
	case "PLAIN":
		return []kgo.Opt{kgo.SASL(plain.Auth{User: o.user, Pass: o.password}.AsMechanism())}, nil
	}
	return nil, fmt.Errorf("--sasl-mechanism %q: want SCRAM-SHA-256, SCRAM-SHA-512 or PLAIN", o.mechanism)
}

func (o *saslOptions) readToken(context.Context) (auth oauth.Auth, err error) {
	if o.tokenFile == "" || o.isTyped("token") {
		return oauth.Auth{Token: strings.TrimSpace(o.token)}, nil
	}
	if auth.Token, err = password.ReadFile(o.tokenFile); err != nil {
		return auth, fmt.Errorf("--token-file: %w", err)
	}
	return auth, nil
}

// readPassword keeps what it finds, since a command may open several clients, and
// the file may be a pipe.
func (o *saslOptions) readPassword(ctx context.Context) (err error) {
	defer func() { o.found = err == nil }()
	switch {
	case o.found:
	case o.passwordFile != "" && !o.isTyped("pass"):
		if o.password, err = password.ReadFile(o.passwordFile); err != nil {
			return fmt.Errorf("--pass-file: %w", err)
		}
	case o.password != "":
		o.password = strings.TrimRight(o.password, "\r\n")
	case o.cmd == nil || !IsTerminal(o.cmd.InOrStdin()):
		return errors.New("--user needs a password: set VARVE_PASS or --pass-file")
	default:
		o.password, err = askPassword(ctx, o.cmd, "Password of "+o.user)
	}
	return err
}

// askPassword reads a line from the terminal without showing it.
func askPassword(ctx context.Context, cmd *cobra.Command, prompt string) (string, error) {
	fd := int(cmd.InOrStdin().(*os.File).Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "%s: ", Printable(prompt))
	defer warn(cmd, "")
	typed := make(chan []byte, 1)
	go func() { // a read of the terminal cannot be cancelled, and ends with the process
		line, _ := term.ReadPassword(fd)
		typed <- line
	}()
	select {
	case <-ctx.Done():
		return "", errors.Join(ErrInterrupted, term.Restore(fd, before))
	case line := <-typed:
		if len(line) == 0 {
			return "", errors.New("no password was typed")
		}
		return string(line), nil
	}
}

// loginRefusal gives nil unless a broker has answered, and refused the log-in.
func loginRefusal(err error) error {
	if errors.Is(err, kerr.UnsupportedSaslMechanism) {
		return errors.New("the cluster does not offer that SASL mechanism here; PLAIN and tokens need --tls, and tokens a frontend with --oidc-issuer")
	}
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		return errors.New(strings.TrimPrefix(err.Error(), kerr.SaslAuthenticationFailed.Error()+": "))
	}
	return nil
}
