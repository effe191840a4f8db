package broker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ErrUnauthenticated means that credentials are missing, wrong or expired.
var ErrUnauthenticated = errors.New("not authenticated")

const (
	// Anonymous is the user of a client that is served without logging in.
	Anonymous = "ANONYMOUS"
	// MaxLoginBytes is the most that a connection may send before it has logged in.
	MaxLoginBytes = 64 << 10
	// LoginTimeout is how long it has for that.
	LoginTimeout = 15 * time.Second
)

// CheckLoginBytes refuses a connection that has sent too much without logging in.
func CheckLoginBytes(received int) error {
	if received > MaxLoginBytes {
		return fmt.Errorf("%w: more than %d KiB came before any log-in", ErrUnauthenticated, MaxLoginBytes>>10)
	}
	return nil
}

// Identity is who a client is.
type Identity struct {
	User  string     // empty for nobody, who may do nothing but log in
	Host  netip.Addr // the zero value if the connection is not over IP
	Admin bool       // a super user, whom no rule binds
}

// TokenVerifier gives the user of a bearer token, and when the token expires.
type TokenVerifier func(ctx context.Context, token string) (user string, expires time.Time, err error)

// Auth says how a frontend authenticates. With the zero value, clients on
// loopback are anonymous super users, and so are all others until the cluster has a user.
type Auth struct {
	// Required makes every client log in.
	Required bool
	// AdminUser, if not empty, is made by EnsureAdmin.
	AdminUser, AdminPassword string
	// SuperUsers are so however they log in.
	SuperUsers []string
	// Tokens is nil if bearer tokens are not accepted.
	Tokens TokenVerifier
	// Relayed says that a balancer on this machine brings clients from beyond it,
	// so no connection counts as loopback.
	Relayed bool
	// BehindTLS says that a balancer ends every client's TLS.
	BehindTLS bool
	// Private says that the only client is the process itself, which holds the
	// bucket's credentials and needs no other.
	Private bool
}

// Origin is what a listener knows of a connection.
type Origin struct {
	// Client is the client's own address, from the PROXY header if there was one.
	Client net.Addr
	// Loopback says that the listener is bound to loopback, and that nothing
	// suggests a relay. The client's address alone proves nothing.
	Loopback bool
	// TLS is nil in the clear.
	TLS *tls.ConnectionState
}

// grant is the outcome of a log-in. It never changes.
type grant struct {
	user    string
	admin   bool
	serial  uint64    // of the stored user, if a password was the proof
	expires time.Time // zero for never
	proved  bool      // by a password or a token, and not by the connection alone
}

// session is a client's standing.
type session struct {
	host              netip.Addr
	loopback, private bool // private: nobody can listen in

	grant   atomic.Pointer[grant] // nil before log-in
	revoked chan struct{}
	timer   *time.Timer // guarded by sessions.mu
	sasl    exchange
}

// sessions holds the clients that were introduced and are not yet closed.
type sessions struct {
	hasUsers atomic.Bool

	mu   sync.Mutex // guards open, and orders changes to each grant
	open map[*session]struct{}
}

// Authenticates reports whether any client must log in, and so whether rules apply.
func (b *Broker) Authenticates() bool {
	return !b.cfg.Auth.Private && (b.cfg.Auth.Required || b.sessions.hasUsers.Load())
}

func (b *Broker) admitsAnonymous(s *session) bool {
	return !b.Authenticates() || s.loopback && !b.cfg.Auth.Required
}

// Identity says who the client is now. It is cheap, and any goroutine may ask.
func (c *Client) Identity() Identity {
	s := &c.session
	switch g := s.grant.Load(); {
	case g != nil:
		return Identity{User: g.user, Host: s.host, Admin: g.admin}
	case c.admitsAnonymous(s):
		return Identity{User: Anonymous, Host: s.host, Admin: true}
	default:
		return Identity{Host: s.host}
	}
}

// LoggedIn reports whether the client may do more than log in.
func (c *Client) LoggedIn() bool { return c.Identity().User != "" }

// Revoked is closed when the client's user is deleted, its token or certificate
// expires, or it has not logged in in time. The connection must then close.
func (c *Client) Revoked() <-chan struct{} { return c.session.revoked }

// Introduce tells the broker of a client's connection, once and before all else.
// A verified certificate logs the client in.
func (c *Client) Introduce(o Origin) {
	s := &c.session
	if tcp, ok := o.Client.(*net.TCPAddr); ok {
		s.host = tcp.AddrPort().Addr().Unmap().WithZone("")
	}
	s.loopback = o.Loopback && !c.cfg.Auth.Relayed
	s.private = s.loopback || o.TLS != nil || c.cfg.Auth.BehindTLS
	s.revoked = make(chan struct{})

	c.sessions.mu.Lock()
	defer c.sessions.mu.Unlock()
	c.sessions.open[s] = struct{}{}
	if o.TLS != nil && len(o.TLS.VerifiedChains) > 0 {
		leaf := o.TLS.VerifiedChains[0][0]
		// An HTTP connection, whose every request comes here, can outlive its certificate.
		if name := certificateName(leaf); CheckUserName(name) == nil && time.Now().Before(leaf.NotAfter) {
			s.grant.Store(&grant{user: name, admin: c.isSuperUser(name), expires: leaf.NotAfter})
			c.revokeAt(s, leaf.NotAfter)
		}
	}
	if !c.LoggedIn() {
		c.revokeAt(s, time.Now().Add(LoginTimeout))
	}
}

// Onlooker gives a client that is good only for logging in, even while the
// frontend is unready. It must be closed.
func (b *Broker) Onlooker() *Client { return &Client{Broker: b} }

// certificateName is the common name or, for want of one, the first URI or DNS name.
func certificateName(leaf *x509.Certificate) string {
	switch {
	case leaf.Subject.CommonName != "":
		return leaf.Subject.CommonName
	case len(leaf.URIs) > 0:
		return leaf.URIs[0].String()
	case len(leaf.DNSNames) > 0:
		return leaf.DNSNames[0]
	}
	return ""
}

func (b *Broker) isSuperUser(name string) bool { return slices.Contains(b.cfg.Auth.SuperUsers, name) }

// revokeAt replaces a session's end. The zero time is never. The caller holds sessions.mu.
func (b *Broker) revokeAt(s *session, end time.Time) {
	if s.timer != nil {
		s.timer.Stop()
	}
	if end.IsZero() {
		return
	}
	ending := s.grant.Load()
	s.timer = time.AfterFunc(time.Until(end), func() {
		b.sessions.mu.Lock()
		defer b.sessions.mu.Unlock()
		// The grant stays: to a client, a request refused in this last moment would
		// be fatal, whereas it gets over a hang-up.
		if s.grant.Load() == ending {
			b.revoke(s)
		}
	})
}

// revoke ends a session for good. The caller holds sessions.mu.
func (b *Broker) revoke(s *session) {
	if _, open := b.sessions.open[s]; open {
		delete(b.sessions.open, s)
		close(s.revoked)
	}
}

func (c *Client) endSession() {
	c.sessions.mu.Lock()
	defer c.sessions.mu.Unlock()
	c.revokeAt(&c.session, time.Time{})
	delete(c.sessions.open, &c.session)
}

// stands reports whether the stored user behind a grant, if any, is still there.
func (b *Broker) stands(g *grant) bool {
	if g.serial == 0 {
		return true
	}
	u := b.index.User(g.user)
	return u != nil && u.Serial == g.serial
}

// reviewSessions follows every change of users.
func (b *Broker) reviewSessions() {
	b.sessions.mu.Lock()
	defer b.sessions.mu.Unlock()
	wasOpen := !b.Authenticates()
	b.sessions.hasUsers.Store(b.index.HasUsers())
	b.passwords.forget()
	for s := range b.sessions.open {
		if g := s.grant.Load(); g != nil && !b.stands(g) || g == nil && wasOpen && !b.admitsAnonymous(s) {
			s.grant.Store(new(grant))
			b.revoke(s)
		}
	}
}
