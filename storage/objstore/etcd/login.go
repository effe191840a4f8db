package etcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"varve/protocol/password"
)

const (
	usernameVariable     = "VARVE_ETCD_USERNAME"
	passwordVariable     = "VARVE_ETCD_PASSWORD"
	passwordFileVariable = "VARVE_ETCD_PASSWORD_FILE"
)

// A login puts a user's token on every call. The client could do that itself,
// but it renews a token with a request that carries the old one, which etcd
// 3.4.16 refuses, and so it never gets a new one.
type login struct {
	username, password string
	token              atomic.Pointer[string] // nil before the first call
}

// loginFromEnvironment gives nil if no user is set.
func loginFromEnvironment() (*login, error) {
	l := &login{username: os.Getenv(usernameVariable), password: os.Getenv(passwordVariable)}
	if file := os.Getenv(passwordFileVariable); file != "" {
		if l.password != "" {
			return nil, fmt.Errorf("set %s or %s, not both", passwordVariable, passwordFileVariable)
		}
		content, err := readFile(passwordFileVariable, file)
		if err != nil {
			return nil, err
		}
		if l.password = password.OnlyLine(string(content)); l.password == "" {
			return nil, fmt.Errorf("the file that %s names must hold the password on its first line, and nothing else", passwordFileVariable)
		}
	}
	switch {
	case (l.username == "") != (l.password == ""):
		return nil, fmt.Errorf("%s goes together with %s or %s", usernameVariable, passwordVariable, passwordFileVariable)
	case l.username == "":
		return nil, nil
	}
	return l, nil
}

// intercept repeats a call only if etcd refused its token, and so did nothing.
func (l *login) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	send := func(token string) error {
		ctx := ctx
		if token != "" {
			ctx = metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, token)
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	if token := l.token.Load(); token != nil {
		if err := send(*token); !tokenRefused(rpctypes.Error(err)) {
			return err
		}
	}
	var granted pb.AuthenticateResponse
	err := invoke(ctx, pb.Auth_Authenticate_FullMethodName, &pb.AuthenticateRequest{Name: l.username, Password: l.password}, &granted, conn, options...)
	if err != nil && !errors.Is(rpctypes.Error(err), rpctypes.ErrAuthNotEnabled) {
		return err
	}
	l.token.Store(&granted.Token)
	return send(granted.Token)
}

func tokenRefused(err error) bool {
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision) || errors.Is(err, rpctypes.ErrUserEmpty)
}
