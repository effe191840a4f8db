// Package accounts gives in-process tests a frontend with authentication on, and
// users to log in as. Set node.Config's Auth to Auth(), then call Add.
package accounts

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"net"
	"testing"

	"varve/frontend/broker"
	"varve/index"
)

// Admin is the first administrator.
const Admin = "admin"

// Password is a user's password.
func Password(user string) string { return "secret of " + user }

// Auth makes every client log in, and allows PLAIN over the pipes that tests use.
func Auth() broker.Auth {
	return broker.Auth{Required: true, AdminUser: Admin, AdminPassword: Password(Admin), BehindTLS: true}
}

// Plain is the message with which a user logs in by SASL's PLAIN.
func Plain(user string) []byte { return []byte("\x00" + user + "\x00" + Password(user)) }

// Client gives a client at 192.0.2.1 that is logged in as user or, for "", not at
// all. It is closed when the test ends.
func Client(t testing.TB, b *broker.Broker, user string) *broker.Client {
	t.Helper()
	c, err := b.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	c.Introduce(broker.Origin{Client: &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}})
	if user != "" {
		if err := c.LogIn(t.Context(), user, Password(user)); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

// Change gives a user a password for SCRAM-SHA-256, and so for PLAIN too.
func Change(user, password string) broker.CredentialChange {
	salt := sha256.Sum224([]byte(user))
	salted, _ := pbkdf2.Key(sha256.New, password, salt[:], index.MinIterations, sha256.Size) // fails only for other sizes
	return broker.CredentialChange{User: user, Hash: index.SHA256, Iterations: index.MinIterations, Salt: salt[:], SaltedPassword: salted}
}

// Add makes users, who have no rights.
func Add(t testing.TB, b *broker.Broker, users ...string) {
	t.Helper()
	for _, user := range users {
		Alter(t, b, Change(user, Password(user)))
	}
}

// Delete removes a user that Add made.
func Delete(t testing.TB, b *broker.Broker, user string) {
	t.Helper()
	Alter(t, b, broker.CredentialChange{User: user, Hash: index.SHA256, Remove: true})
}

// Alter makes one change as the administrator.
func Alter(t testing.TB, b *broker.Broker, change broker.CredentialChange) {
	t.Helper()
	results, err := Client(t, b, Admin).AlterUsers(t.Context(), []broker.CredentialChange{change})
	if err != nil || results[0].Err != nil {
		t.Fatalf("altering user %q: %v, %v", change.User, results, err)
	}
}
