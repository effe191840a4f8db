package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"varve/frontend/broker"
	"varve/frontend/budget"
	"varve/frontend/service"
	"varve/protocol/api"
)

const (
	maxRequests = 4096 // in flight, streams included
	// maxBodyBytes leaves room for gRPC's prefix.
	maxBodyBytes = api.MaxCallBytes + 1<<10
)

var (
	errStarting   = errors.New("starting")
	errBusy       = fmt.Errorf("%d HTTP requests are in flight", maxRequests)
	errRevoked    = errors.New("the user was deleted, or the token has expired")
	errProbesOnly = fmt.Errorf("%w: this frontend runs with --http-probes-only", service.ErrForbidden)
	errUnready    = errors.New("the frontend stopped being ready")
)

// request is an HTTP request that reaches the broker.
type request struct {
	*Server
	client *broker.Client
	meter  *meter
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
			s.fail(w, r, errProbesOnly)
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

		m := s.newMeter(w, r)
		defer m.close()
		client.Charge(m.account)
		wait, stop := context.WithCancel(m.ctx)
		defer stop()
		defer context.AfterFunc(s.draining, stop)()
		q := &request{Server: s, client: client, meter: m, wait: wait, release: func() {}}
		defer func() { q.release() }()
		r = r.WithContext(context.WithValue(m.ctx, requestKey{}, q))
		r.Body = s.meterBody(m, r)
		w.Header().Set("Cache-Control", "no-store")
		serve(q, m, r)
	})
}

// answer runs a call. A frontend that turns unready answers at once, although a
// write cannot be called back: that runs on until the journal answers or stops.
func (q *request) answer(ctx context.Context, call *api.Call) *api.Answer {
	type outcome struct {
		answer  *api.Answer
		release func()
	}
	defer q.callTimes.answered(call, time.Now())
	q.meter.account.End(budget.Receiving)
	done := make(chan outcome)
	left := make(chan struct{})
	defer close(left)
	hand := func(o outcome) {
		select {
		case done <- o:
		case <-left:
			o.release()
		}
	}
	go func() {
		defer func() {
			if fault := recover(); fault != nil { // net/http confines only its own goroutines' panics
				hand(outcome{service.Failure(fmt.Errorf("panic: %v", fault)), func() {}})
			}
		}()
		answer, release := service.Begin(ctx, q.wait, q.client, call)()
		hand(outcome{answer, release})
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
