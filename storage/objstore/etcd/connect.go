package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

const (
	connectTimeout = 5 * time.Second
	pingInterval   = 10 * time.Second // the least that gRPC allows
	pingTimeout    = 3 * time.Second
)

// Location is a place in an etcd cluster, and how to get there.
type Location struct {
	Endpoints []string // host:port
	Prefix    string   // begins and ends with a slash

	TLS           bool
	CA, Cert, Key string // PEM files, each optional

	// NoCompaction leaves the history to the cluster's owner.
	NoCompaction bool
}

// Open takes a user and password from the environment, if there are any. It
// sends no request. The logger may be nil.
func Open(l Location, log *zap.Logger) (*Driver, error) {
	cfg := clientv3.Config{
		Endpoints:         l.Endpoints,
		DialKeepAliveTime: pingInterval, DialKeepAliveTimeout: pingTimeout,
		Logger:          zap.NewNop(), // the Store reports failures
		MaxUnaryRetries: 1,            // it counts attempts, and the Store does the retrying
		DialOptions: []grpc.DialOption{
			grpc.WithChainUnaryInterceptor(failFast),
			// gRPC's own back-off would outlast an outage by up to two minutes.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
				MinConnectTimeout: connectTimeout,
			}),
		},
	}
	user, err := loginFromEnvironment()
	if err != nil {
		return nil, err
	}
	if user != nil {
		cfg.DialOptions = append(cfg.DialOptions, grpc.WithChainUnaryInterceptor(user.intercept))
	}
	if cfg.TLS, err = l.tlsConfig(); err != nil {
		return nil, err
	}
	client, err := clientv3.New(cfg)
	if err != nil {
		return nil, err
	}
	return newDriver(client.KV, client.Close, l, log), nil
}

func newDriver(kv clientv3.KV, disconnect func() error, l Location, log *zap.Logger) *Driver {
	d := &Driver{kv: kv, prefix: l.Prefix, disconnect: disconnect}
	if !l.NoCompaction {
		d.history = startCompactor(kv, cmp.Or(log, zap.NewNop()))
	}
	return d
}

// failFast makes a call fail, with the reason, when no member is connected or
// the one asked has no leader. Otherwise it would wait out its deadline and say
// only that; the Store's next attempt goes to the next member.
func failFast(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return invoke(clientv3.WithRequireLeader(ctx), method, request, reply, conn, append(options, grpc.WaitForReady(false))...)
}

// readFile leaves the path out of its error, in case it is the secret itself.
func readFile(setting, path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the file that %s names: %w", setting, errors.Unwrap(err))
	}
	return content, nil
}

func (l Location) tlsConfig() (*tls.Config, error) {
	if !l.TLS {
		return nil, nil
	}
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	if l.CA != "" {
		authorities, err := readFile("ca", l.CA)
		if err != nil {
			return nil, err
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("the file that ca names holds no PEM certificate")
		}
	}
	if l.Cert == "" {
		return cfg, nil
	}
	// It is read for each handshake, so a renewed certificate needs no restart.
	cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return l.certificate() }
	_, err := l.certificate()
	return cfg, err
}

func (l Location) certificate() (*tls.Certificate, error) {
	cert, certErr := readFile("cert", l.Cert)
	key, keyErr := readFile("key", l.Key)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("load cert and key: %w", err)
	}
	return &pair, nil
}
