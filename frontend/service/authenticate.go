package service

import (
	"errors"
	"fmt"

	"varve/frontend/broker"
	"varve/protocol/api"
)

// anonymous is the principal of a caller who has not been authenticated.
const anonymous = "anonymous"

// ErrNoLogin refuses a request that came before any log-in.
var ErrNoLogin = fmt.Errorf("%w: log in first", broker.ErrUnauthenticated)

// authenticate is over before it returns, so that the calls behind it see its outcome.
func (c *call) authenticate(request *api.AuthenticateRequest) finish {
	response := &api.AuthenticateResponse{AuthenticationEnabled: true}
	var err error
	done := true
	switch offered := request.GetCredentials().(type) {
	case *api.AuthenticateRequest_Password:
		err = c.client.LogIn(c.wait, offered.Password.GetUser(), offered.Password.GetPassword())
	case *api.AuthenticateRequest_Token:
		err = c.client.LogInWithToken(c.wait, offered.Token)
	case *api.AuthenticateRequest_Sasl:
		response.SaslData, done, err = c.client.StepSASL(c.wait, offered.Sasl.GetMechanism(), offered.Sasl.GetData())
	}
	switch user := c.client.Identity().User; {
	case errors.Is(err, broker.ErrAuthOff), err == nil && done && user == broker.Anonymous:
		response = &api.AuthenticateResponse{Principal: anonymous}
	case err != nil:
		return refuse(LoginFailure(err))
	case done && user == "":
		return refuse(ErrNoLogin)
	case done:
		response.Principal = user
	}
	return func(a *api.Answer) error {
		a.Response = &api.Answer_Authenticate{Authenticate: response}
		return nil
	}
}

// LoginFailure tells credentials that were refused from those that could not be checked. It keeps nil.
func LoginFailure(err error) error {
	if errors.Is(err, broker.ErrUnauthenticated) {
		return err
	}
	return Unavailable(err)
}

// needsLogin reports whether a call is refused until the client has logged in.
func needsLogin(request *api.Call) bool {
	switch request.GetRequest().(type) {
	case *api.Call_Ping, *api.Call_Authenticate:
		return false
	}
	return true
}
