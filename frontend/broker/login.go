package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"varve/frontend/credential"
	"varve/index"
)

// The SASL mechanisms.
const (
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	Plain       = "PLAIN"
	OAuthBearer = "OAUTHBEARER"
)

// Why a log-in fails. An error that does not wrap ErrUnauthenticated says nothing
// of the credentials: the frontend could not check them.
var (
	ErrMechanism = fmt.Errorf("%w: the SASL mechanism is not offered", ErrUnauthenticated)
	// ErrAuthOff means that there is nothing to log in to.
	ErrAuthOff = fmt.Errorf("%w: this cluster has no users and needs no log-in; connect without credentials", ErrUnauthenticated)

	errWrongPassword = fmt.Errorf("%w: wrong user name or password", ErrUnauthenticated)
	errCleartext     = fmt.Errorf("%w: a password or token must come over TLS or loopback; use TLS, or SCRAM", ErrUnauthenticated)
	errNoTokens      = fmt.Errorf("%w: this frontend accepts no tokens, as it has no --oidc-issuer", ErrUnauthenticated)
	errOtherUser     = fmt.Errorf("%w: a connection cannot change its user", ErrUnauthenticated)
	errSessionOver   = fmt.Errorf("%w: the session has ended", ErrUnauthenticated)
)

// exchange is a SCRAM exchange that awaits the client's proof.
type exchange struct {
	scram     *credential.Scram // nil if there is none
	mechanism string
	user      *index.User // nil for a decoy
}

// Mechanisms lists those that the client may use.
func (c *Client) Mechanisms() []string {
	offered := []string{ScramSHA256, ScramSHA512}
	if c.session.private {
		if offered = append(offered, Plain); c.cfg.Auth.Tokens != nil {
			offered = append(offered, OAuthBearer)
		}
	}
	return offered
}

// SessionEnd is when the client must have logged in again, or zero for never.
func (c *Client) SessionEnd() time.Time {
	if g := c.session.grant.Load(); g != nil && g.proved {
		return g.expires
	}
	return time.Time{}
}

// ForgetSASL gives up an exchange that has begun.
func (c *Client) ForgetSASL() { c.session.sasl = exchange{} }

// StepSASL takes the client's next message and gives the server's. After done, or
// an error, the next message starts a new exchange. Log-ins go one at a time.
func (c *Client) StepSASL(ctx context.Context, mechanism string, message []byte) (reply []byte, done bool, err error) {
	begun := c.session.sasl
	c.ForgetSASL()
	if begun.scram != nil && begun.mechanism == mechanism {
		reply, err = c.finishScram(ctx, begun, message)
		return reply, err == nil, err
	}
	// A user just made or changed through another frontend must count.
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, false, err
	}
	switch {
	case !c.Authenticates():
		err = ErrAuthOff
	case mechanism == ScramSHA256, mechanism == ScramSHA512:
		reply, err = c.startScram(mechanism, message)
	case mechanism == Plain:
		done, err = true, c.stepPlain(ctx, message)
	case mechanism == OAuthBearer:
		done, err = true, c.stepBearer(ctx, message)
	default:
		err = fmt.Errorf("%w: got %.40q, want one of %s", ErrMechanism, mechanism, strings.Join(c.Mechanisms(), ", "))
	}
	if errors.Is(err, credential.ErrMalformed) {
		err = fmt.Errorf("%w: %w", ErrUnauthenticated, err)
	}
	return reply, done && err == nil, err
}

func (c *Client) startScram(mechanism string, message []byte) ([]byte, error) {
	scram, err := credential.StartScram(message)
	if err != nil {
		return nil, err
	}
	hash, user := index.SHA256, c.index.User(scram.User)
	if mechanism == ScramSHA512 {
		hash = index.SHA512
	}
	c.session.sasl = exchange{scram, mechanism, user}
	return scram.Challenge(c.decoys().VerifierOf(scram.User, user, hash)), nil
}

func (c *Client) finishScram(ctx context.Context, begun exchange, message []byte) (reply []byte, err error) {
	err = c.attempt(ctx, begun.scram.User, func() (*grant, error) {
		var proved bool
		if reply, proved = begun.scram.Verify(message); !proved {
			return nil, errWrongPassword
		}
		return c.grantTo(begun.scram.User, begun.user), nil
	})
	return reply, err
}

func (c *Client) stepPlain(ctx context.Context, message []byte) error {
	user, password, err := credential.ParsePlain(message)
	if err != nil {
		return err
	}
	return c.LogIn(ctx, user, password)
}

func (c *Client) stepBearer(ctx context.Context, message []byte) error {
	actAs, token, err := credential.ParseBearer(message)
	if err != nil {
		return err
	}
	return c.logInWithToken(ctx, actAs, token)
}

// LogIn checks a password. One that was right before costs microseconds and no
// barrier, so a change made through another frontend may lag for a moment.
func (c *Client) LogIn(ctx context.Context, name, password string) error {
	if !c.Authenticates() && !c.cfg.Auth.Private {
		if err := c.journal.Barrier(ctx); err != nil {
			return err
		}
	}
	switch {
	case !c.Authenticates():
		return ErrAuthOff
	case !c.session.private:
		return errCleartext
	}
	return c.attempt(ctx, name, func() (*grant, error) {
		user, err := c.checkPassword(ctx, name, password)
		if err != nil {
			return nil, err
		}
		return c.grantTo(name, user), nil
	})
}

// LogInWithToken checks a bearer token. The session ends when the token expires.
func (c *Client) LogInWithToken(ctx context.Context, token string) error {
	return c.logInWithToken(ctx, "", token)
}

func (c *Client) logInWithToken(ctx context.Context, actAs, token string) error {
	switch {
	case !c.Authenticates():
		return ErrAuthOff
	case c.cfg.Auth.Tokens == nil:
		return errNoTokens
	case !c.session.private:
		return errCleartext
	}
	user, expires, err := c.cfg.Auth.Tokens(ctx, token)
	if err == nil {
		err = CheckUserName(user)
	}
	switch {
	case err == nil && (actAs == "" || actAs == user):
		return c.admit(&grant{user: user, admin: c.isSuperUser(user), expires: expires, proved: true})
	case err == nil:
		err = errors.New("the authorisation id is not the token's user")
	case errors.Is(err, credential.ErrNoKeys), ctx.Err() != nil:
		return err
	}
	c.logFailedLogin("", err)
	time.Sleep(failureDelay) // A signature cannot be guessed, so this only calms a client that retries.
	return fmt.Errorf("%w: %w", ErrUnauthenticated, err)
}

func (b *Broker) grantTo(name string, u *index.User) *grant {
	return &grant{user: name, admin: u.Admin || b.isSuperUser(name), serial: u.Serial, proved: true}
}

// admit makes a grant the client's own.
func (c *Client) admit(g *grant) error {
	s := &c.session
	c.sessions.mu.Lock()
	defer c.sessions.mu.Unlock()
	_, open := c.sessions.open[s]
	switch old := s.grant.Load(); {
	case !open:
		return errSessionOver
	case !c.stands(g):
		return errWrongPassword
	case old != nil && old.proved && old.user != g.user:
		return errOtherUser
	}
	s.grant.Store(g)
	c.revokeAt(s, g.expires)
	return nil
}
