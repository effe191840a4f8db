package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"varve/frontend/broker"
	"varve/frontend/listener"
	"varve/frontend/service"
)

var (
	errNoCredentials = fmt.Errorf("%w: send a user and password (Basic), or a token (Bearer), in the Authorization header", broker.ErrUnauthenticated)
	errSuperUsers    = fmt.Errorf("%w: profiles are for super users", service.ErrForbidden)
)

// loopbackKey holds listener.OnLoopback in each request's context.
type loopbackKey struct{}

func (s *Server) baseContext(l net.Listener) context.Context {
	return context.WithValue(context.Background(), loopbackKey{}, listener.OnLoopback(l, s.cfg.ProxyProtocol))
}

func originOf(r *http.Request) broker.Origin {
	o := broker.Origin{TLS: r.TLS}
	if address, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		o.Client = net.TCPAddrFromAddrPort(address)
	}
	if onLoopback, _ := r.Context().Value(loopbackKey{}).(bool); onLoopback {
		o.Loopback = !isRelayed(r)
	}
	return o
}

// isRelayed looks for the marks of a reverse proxy. They can only take trust away.
func isRelayed(r *http.Request) bool {
	host := hostOf(r.Host)
	ip, _ := netip.ParseAddr(host)
	return host != "localhost" && !ip.IsLoopback() ||
		slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-Ip", "Via"}, func(name string) bool { return r.Header[name] != nil })
}

// logIn finds out who sent a request, before any of its body is read.
func logIn(w http.ResponseWriter, r *http.Request, client *broker.Client) error {
	client.Introduce(originOf(r))
	err := offer(r, client)
	switch {
	case errors.Is(err, broker.ErrAuthOff), err == nil && client.LoggedIn():
		return nil
	case err == nil:
		err = errNoCredentials
	case !errors.Is(err, broker.ErrUnauthenticated):
		return service.Unavailable(err)
	}
	for _, mechanism := range client.Mechanisms() {
		switch mechanism {
		case broker.Plain:
			w.Header().Add(challengeHeader(r), `Basic realm="Varve", charset="UTF-8"`)
		case broker.OAuthBearer:
			w.Header().Add(challengeHeader(r), `Bearer realm="Varve"`)
		}
	}
	w.Header().Set("Connection", "close") // so that a stranger keeps no connection, and no body is read
	return err
}

func offer(r *http.Request, client *broker.Client) error {
	if user, password, ok := r.BasicAuth(); ok {
		return client.LogIn(r.Context(), user, password)
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return client.LogInWithToken(r.Context(), strings.TrimSpace(token))
	}
	return nil
}

// forUsers guards a route that tells of the frontend and not of its data, and so
// must work while the frontend is unready.
func (s *Server) forUsers(superUsersOnly bool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.admitOnlooker(w, r, superUsersOnly); err != nil {
			s.fail(w, r, err)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func (s *Server) admitOnlooker(w http.ResponseWriter, r *http.Request, superUsersOnly bool) error {
	b := s.broker.Load()
	if b == nil { // so nobody knows yet whether the cluster has users
		return service.Unavailable(errStarting)
	}
	client := b.Onlooker()
	defer client.Close()
	if err := logIn(w, r, client); err != nil {
		return err
	}
	if superUsersOnly && !client.Identity().Admin {
		return errSuperUsers
	}
	return nil
}
