package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"varve/frontend/broker"
	"varve/frontend/listener"
	"varve/frontend/service"
	"varve/protocol/api"
)

const (
	maxRequests = 4096 // in flight, streams included
	// maxBodyBytes leaves room for gRPC's prefix.
	maxBodyBytes = api.MaxCallBytes + 1<<10
)

var (
	errStarting = errors.New("starting")
	errBusy     = fmt.Errorf("%d HTTP requests are in flight", maxRequests)
	errRevoked  = errors.New("the user was deleted, or the token has expired")
	errUnready  = errors.New("the frontend stopped being ready")
)

// request is an HTTP request that reaches the broker.
type request struct {
	*Server
	client *broker.Client
	// wait ends when the caller leaves or the server drains.
	wait    context.Context
	release func() // recycles the answer, once it is written
}

type requestKey struct{}

// connectFunc is Broker.Visit or Broker.Connect.
type connectFunc func(*broker.Broker, context.Context) (*broker.Client, error)

// admit is the one place where a request gets its broker.Client.
func (s *Server) admit(r *http.Request, connect connectFunc) (*broker.Client, error) {
	b := s.broker.Load()
	if b == nil {
		return nil, service.Unavailable(errStarting)
	}
	client, err := connect(b, r.Context())
	return client, service.Unavailable(err)
}

// data makes a route of something that reads or writes the cluster's data.
func (s *Server) data(connect connectFunc, serve func(*request, http.ResponseWriter, *http.Request)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.cfg.ProbesOnly {
			s.fail(w, r, fmt.Errorf("%w: this frontend runs with --http-probes-only", service.ErrForbidden))
			return
		}
		if s.cfg.Ready() != nil {
			w.Header().Set("Connection", "close") // so that the balancer can choose again
		}
		if !s.requests.TryAcquire(1) {
			s.fail(w, r, service.Unavailable(cmp.Or(context.Cause(s.draining), errBusy)))
			return
		}
		defer s.requests.Release(1)
		client, err := s.admit(r, connect)
		if err != nil {
			s.fail(w, r, err)
			return
		}
		defer client.Close()
		if err := logIn(w, r, client); err != nil {
			s.fail(w, r, err)
			return
		}

		wait, stop := context.WithCancel(r.Context())
		defer stop()
		defer context.AfterFunc(s.draining, stop)()
		q := &request{Server: s, client: client, wait: wait, release: func() {}}
		defer func() { q.release() }()
		body := &meteredBody{ReadCloser: http.MaxBytesReader(w, r.Body, maxBodyBytes), ctx: r.Context(), budget: s.cfg.Budget, inflates: isCompressed(r)}
		defer s.cfg.Budget.Release(&body.hold)
		r = r.WithContext(context.WithValue(r.Context(), requestKey{}, q))
		r.Body = body
		w.Header().Set("Cache-Control", "no-store")
		serve(q, w, r)
	})
}

// answer runs a call. A frontend that turns unready answers at once, although a
// write cannot be called back: that runs on until the journal answers or stops.
func (q *request) answer(ctx context.Context, call *api.Call) *api.Answer {
	type outcome struct {
		answer  *api.Answer
		release func()
	}
	done := make(chan outcome, 1)
	go func() {
		defer func() {
			if fault := recover(); fault != nil { // net/http confines only its own goroutines' panics
				done <- outcome{service.Failure(fmt.Errorf("panic: %v", fault)), func() {}}
			}
		}()
		answer, release := service.Begin(ctx, q.wait, q.client, call)()
		done <- outcome{answer, release}
	}()
	var o outcome
	select {
	case o = <-done:
		q.release = o.release
	case <-q.client.Done():
		o.answer = service.Failure(service.Interrupted(call, errUnready))
	case <-q.client.Revoked():
		o.answer = service.Failure(service.Interrupted(call, errRevoked))
	}
	q.count(o.answer)
	return o.answer
}

func isCompressed(r *http.Request) bool {
	encoding := cmp.Or(r.Header.Get("Content-Encoding"), r.Header.Get("Grpc-Encoding"))
	return encoding != "" && encoding != "identity"
}

// meteredBody charges the budget as bytes come, so that a stated size alone
// costs nothing. A compressed body counts as the most that it may become.
type meteredBody struct {
	io.ReadCloser
	ctx      context.Context
	budget   *listener.Budget
	hold     listener.Hold
	inflates bool
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n == 0 {
		return n, err
	}
	charge := n
	if b.inflates {
		charge, b.inflates = api.MaxCallBytes, false
	}
	return n, cmp.Or(b.budget.Reserve(b.ctx, &b.hold, charge), err)
}
