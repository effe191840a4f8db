package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"varve/frontend/credential"
	"varve/index"
)

// Why a user cannot be changed.
var (
	ErrUnacceptableCredential = errors.New("unacceptable credential")
	ErrUnknownHash            = errors.New("the mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512")
	ErrRepeatedCredential     = errors.New("a credential cannot be altered twice in one request")
	ErrFirstUser              = errors.New("a first user would shut out every anonymous client, this one too; " +
		"start a frontend with VARVE_ADMIN_PASSWORD or --admin-password-file")
)

// CheckUserName refuses a name that no user may have.
func CheckUserName(name string) error {
	switch {
	case name == "" || len(name) > index.MaxUserNameBytes:
		return fmt.Errorf("%w: a user's name has 1 to %d bytes, not %d", ErrUnacceptableCredential, index.MaxUserNameBytes, len(name))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%w: a user's name is UTF-8 without control characters", ErrUnacceptableCredential)
	case name == Anonymous || name == "*":
		return fmt.Errorf("%w: the name %q is reserved", ErrUnacceptableCredential, name)
	}
	return nil
}

// CredentialChange sets or removes a user's password for one mechanism.
type CredentialChange struct {
	User   string
	Hash   index.Hash
	Remove bool

	Iterations           int32
	Salt, SaltedPassword []byte
}

func (change CredentialChange) verifier() (v index.Verifier, err error) {
	switch err := CheckUserName(change.User); {
	case err != nil:
		return v, err
	case change.Hash.Size() == 0:
		return v, ErrUnknownHash
	case change.Remove:
		return index.Verifier{Hash: change.Hash}, nil
	case change.Iterations < index.MinIterations || change.Iterations > index.MaxIterations:
		return v, fmt.Errorf("%w: %d iterations, want %d to %d", ErrUnacceptableCredential, change.Iterations, index.MinIterations, index.MaxIterations)
	case len(change.Salt) == 0 || len(change.Salt) > index.MaxSaltBytes:
		return v, fmt.Errorf("%w: a salt of %d bytes, want 1 to %d", ErrUnacceptableCredential, len(change.Salt), index.MaxSaltBytes)
	case len(change.SaltedPassword) != change.Hash.Size():
		return v, fmt.Errorf("%w: a salted password of %d bytes, want %d", ErrUnacceptableCredential, len(change.SaltedPassword), change.Hash.Size())
	}
	return credential.FromSalted(change.Hash, change.Iterations, change.Salt, change.SaltedPassword), nil
}

// UserResult is what came of changing or describing one user.
type UserResult struct {
	Name        string
	Credentials []CredentialInfo // only when described
	Err         error
}

// CredentialInfo is what may be told of a stored password.
type CredentialInfo struct {
	Hash       index.Hash
	Iterations int32
}

// AlterUsers makes each user's changes, all or none, and gives a result for each user.
func (c *Client) AlterUsers(ctx context.Context, changes []CredentialChange) ([]UserResult, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	results, commands := planUsers(changes, c.mayAlterUsers())
	var pending []index.Pending[*index.Outcome]
	if slices.ContainsFunc(results, func(r UserResult) bool { return r.Err == nil }) {
		session, err := c.journal.Session(ctx)
		if err != nil {
			return nil, err
		}
		pending = make([]index.Pending[*index.Outcome], len(results))
		for i := range results {
			if results[i].Err == nil {
				pending[i] = index.Submit(session, commands[i], nil)
			}
		}
	}
	for i := range results {
		if results[i].Err == nil {
			outcome, err := pending[i].Wait(ctx)
			if err != nil {
				return nil, err
			}
			results[i].Err = outcome.Refusal.Err()
		}
	}
	return results, nil
}

func (c *Client) mayAlterUsers() error {
	if err := c.Authorize(index.OpAlter, Cluster); err != nil {
		return err
	}
	if !c.Authenticates() && !c.session.loopback && !c.journal.ReadOnly() {
		return ErrFirstUser
	}
	return c.checkWritable()
}

// planUsers gathers changes by user. A refusal, if not nil, is every user's.
func planUsers(changes []CredentialChange, refusal error) (results []UserResult, commands []*index.AlterUser) {
	places := map[string]int{}
	for _, change := range changes {
		i, seen := places[change.User]
		if !seen {
			i, places[change.User] = len(results), len(results)
			results, commands = append(results, UserResult{Name: change.User, Err: refusal}), append(commands, alterUser(change.User))
		}
		if results[i].Err != nil {
			continue
		}
		v, err := change.verifier()
		if err == nil && slices.ContainsFunc(commands[i].Changes, func(other index.Verifier) bool { return other.Hash == v.Hash }) {
			err = ErrRepeatedCredential
		}
		results[i].Err, commands[i].Changes = err, append(commands[i].Changes, v)
	}
	return results, commands
}

func alterUser(name string) *index.AlterUser {
	command := &index.AlterUser{Name: index.Name(name)}
	_, _ = rand.Read(command.Secret[:]) // never fails
	return command
}

// DescribeUsers describes the named users or, given no names, all.
func (c *Client) DescribeUsers(ctx context.Context, names []string) (results []UserResult, refusal, err error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, nil, err
	}
	if refusal = c.Authorize(index.OpDescribe, Cluster); refusal != nil {
		for _, name := range names {
			results = append(results, UserResult{Name: name, Err: refusal})
		}
		return results, refusal, nil
	}
	users, _ := c.index.Users()
	if len(names) == 0 {
		for name := range users {
			names = append(names, string(name))
		}
		slices.Sort(names)
	}
	results = make([]UserResult, len(names))
	for i, name := range names {
		results[i].Name = name
		u := users[index.Name(name)]
		if u == nil {
			results[i].Err = index.ErrUnknownUser
			continue
		}
		for _, v := range u.Verifiers {
			results[i].Credentials = append(results[i].Credentials, CredentialInfo{v.Hash, v.Iterations})
		}
	}
	return results, nil, nil
}

// EnsureAdmin makes the first administrator, if Auth names one, the cluster has
// none and the frontend may write. It reports whether that name and password are
// other than the administrator's, as they are once the password has been changed.
func (b *Broker) EnsureAdmin(ctx context.Context) (outdated bool, err error) {
	name, password := b.cfg.Auth.AdminUser, b.cfg.Auth.AdminPassword
	if name == "" || b.journal.ReadOnly() {
		return false, nil
	}
	if u := b.index.User(name); u == nil || !u.Admin {
		command := alterUser(name)
		command.FirstAdmin = true
		if command.Changes, err = credential.FromPassword(password); err != nil {
			return false, err
		}
		outcome, err := index.Propose(ctx, b.journal, command)
		if err == nil {
			err = outcome.Refusal.Err()
		}
		if err != nil {
			return false, fmt.Errorf("make the first administrator: %w", err)
		}
	}
	u := b.index.User(name)
	return u == nil || !u.Admin || !credential.Matches(&u.Verifiers[0], password), nil
}
