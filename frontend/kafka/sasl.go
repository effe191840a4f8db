package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/protocol/buffer"
	"varve/protocol/kafkawire"
)

var errSASLState = errors.New("SaslAuthenticate must follow a SaslHandshake")

// login is a connection's way through SASL.
type login struct {
	mechanism string // of the exchange that a handshake has opened, if any
	bytes     int    // received from a client that was not logged in
}

// checkLogin closes the connection of a client that asks for more than it may
// before it has logged in, as Kafka does. It looks before the frame is read.
func (c *conn) checkLogin(h kafkawire.Header) error {
	if c.client.LoggedIn() {
		return nil
	}
	switch key := kmsg.Key(h.Key); key {
	case kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate:
		c.login.bytes += h.Size
		return broker.CheckLoginBytes(c.login.bytes)
	default:
		return fmt.Errorf("%w: %s came before any log-in; give the client SASL credentials", broker.ErrUnauthenticated, key.Name())
	}
}

// saslHandshake opens an exchange, to log in or to log in again (KIP-368).
//
//	v0 the exchange follows in bare frames · v1 it follows in SaslAuthenticate
func (c *call) saslHandshake() error {
	req := c.request.(*kmsg.SASLHandshakeRequest)
	resp := &kmsg.SASLHandshakeResponse{Version: req.Version, SupportedMechanisms: c.client.Mechanisms()}
	if !slices.Contains(resp.SupportedMechanisms, req.Mechanism) {
		err := fmt.Errorf("%w: got %.40q, want one of %s; PLAIN needs TLS or loopback, and OAUTHBEARER --oidc-issuer too",
			broker.ErrMechanism, req.Mechanism, strings.Join(resp.SupportedMechanisms, ", "))
		resp.ErrorCode = c.code(err)
		return errors.Join(err, c.respond(resp))
	}
	c.client.ForgetSASL()
	if err := c.respond(resp); err != nil {
		return err
	}
	if req.Version == 0 {
		return c.exchangeBare(req.Mechanism)
	}
	c.login.mechanism = req.Mechanism
	return nil
}

// exchangeBare has no way to explain a failure but to hang up.
func (c *conn) exchangeBare(mechanism string) error {
	for done := false; !done; {
		c.link.ReadWithin(broker.LoginTimeout)
		message, err := c.in.Bare(broker.MaxLoginBytes - c.login.bytes)
		if err != nil {
			return err
		}
		c.login.bytes += len(message)
		var reply []byte
		reply, done, err = c.client.StepSASL(c.link.Reading, mechanism, message)
		if buffer.Put(message); err != nil {
			return err
		}
		if _, err := c.link.Out().Write(kafkawire.AppendBare(nil, reply)); err != nil {
			return err
		}
	}
	return nil
}

// saslAuthenticate is one step of an exchange. A failure ends the connection.
//
//	v1 says how long the session lasts · v2 flexible
func (c *call) saslAuthenticate() error {
	req := c.request.(*kmsg.SASLAuthenticateRequest)
	resp := &kmsg.SASLAuthenticateResponse{Version: req.Version}
	done, err := false, errSASLState
	if c.login.mechanism != "" {
		resp.SASLAuthBytes, done, err = c.client.StepSASL(c.link.Reading, c.login.mechanism, req.SASLAuthBytes)
		if err != nil && !errors.Is(err, broker.ErrUnauthenticated) {
			return err // Clients try again after a hang-up, and give up after a refusal.
		}
	}
	if done {
		c.login.mechanism = ""
		if end := c.client.SessionEnd(); !end.IsZero() {
			resp.SessionLifetimeMillis = max(1, time.Until(end).Milliseconds())
		}
	}
	resp.ErrorCode, resp.ErrorMessage = c.explain(err)
	return errors.Join(err, c.respond(resp))
}
