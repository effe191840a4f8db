package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/xdg-go/scram"

	"varve/protocol/api"
)

// logIn presents the options' credentials, if any, on a new connection.
func (c *conn) logIn(ctx context.Context, o Options) error {
	request := o.Credentials
	if o.Token != nil {
		token, err := o.Token(ctx)
		if err != nil {
			return fmt.Errorf("get a token: %w", err)
		}
		request = &api.AuthenticateRequest{Credentials: &api.AuthenticateRequest_Token{Token: token}}
	}
	switch password := request.GetPassword(); {
	case request == nil:
		return nil
	case password != nil && (o.TLS == nil || o.Mechanism != ""):
		return c.prove(ctx, cmp.Or(o.Mechanism, "SCRAM-SHA-256"), password)
	}
	_, err := c.authenticate(ctx, request)
	return err
}

func (c *conn) authenticate(ctx context.Context, request *api.AuthenticateRequest) (*api.AuthenticateResponse, error) {
	frame, err := encode(&api.Call{Request: &api.Call_Authenticate{Authenticate: request}})
	if err != nil {
		return nil, err
	}
	answer, err := c.send(ctx, frame).Wait(ctx)
	return answer.GetAuthenticate(), err
}

// prove runs SCRAM, in which the password stays here.
func (c *conn) prove(ctx context.Context, mechanism string, password *api.Password) error {
	hash := map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}[mechanism]
	if hash == nil {
		return errors.New("the mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512")
	}
	prover, err := hash.NewClientUnprepped(password.GetUser(), password.GetPassword(), "")
	if err != nil {
		return err
	}
	exchange, challenge := prover.NewConversation(), ""
	for {
		message, err := exchange.Step(challenge)
		if err != nil || exchange.Done() {
			return err
		}
		step := &api.SaslStep{Mechanism: mechanism, Data: []byte(message)}
		response, err := c.authenticate(ctx, &api.AuthenticateRequest{Credentials: &api.AuthenticateRequest_Sasl{Sasl: step}})
		if err != nil || !response.GetAuthenticationEnabled() {
			return err
		}
		challenge = string(response.GetSaslData())
	}
}
