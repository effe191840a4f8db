package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// tlsOptions is how a connection is secured. Any of them turns TLS on.
type tlsOptions struct {
	enabled, insecure         bool
	ca, cert, key, serverName string
}

func (o *tlsOptions) declare(f *pflag.FlagSet) {
	f.BoolVar(&o.enabled, "tls", false, "connect with TLS, as any other --tls-* flag does too")
	f.StringVar(&o.ca, "tls-ca", "", "PEM `file` of the authorities to trust (default: the system's)")
	f.StringVar(&o.cert, "tls-client-cert", "", "PEM `file` with a certificate to show")
	f.StringVar(&o.key, "tls-client-key", "", "PEM `file` with that certificate's key (default: the same file)")
	f.StringVar(&o.serverName, "tls-server-name", "", "`name` that the cluster's certificate must have (default: the host dialled)")
	f.BoolVar(&o.insecure, "tls-insecure", false, "accept any certificate, and so anyone who intercepts the connection")
}

// config gives nil if TLS is off.
func (o *tlsOptions) config() (*tls.Config, error) {
	if *o == (tlsOptions{}) {
		return nil, nil
	}
	if strings.Contains(o.ca+o.cert+o.key, "-----BEGIN") {
		return nil, errors.New("--tls-ca, --tls-client-cert and --tls-client-key want the name of a file, not its contents")
	}
	config := &tls.Config{ServerName: o.serverName, InsecureSkipVerify: o.insecure}
	if o.ca != "" {
		text, err := os.ReadFile(o.ca)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", o.ca)
		}
	}
	if o.cert == "" && o.key != "" {
		return nil, errors.New("--tls-client-key needs --tls-client-cert")
	} else if o.cert != "" {
		pair, err := tls.LoadX509KeyPair(o.cert, cmp.Or(o.key, o.cert))
		if err != nil {
			return nil, fmt.Errorf("--tls-client-cert %s: %w", o.cert, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (o *tlsOptions) dialer() (Dialer, error) {
	plain := &net.Dialer{Timeout: dialTimeout}
	config, err := o.config()
	if config == nil {
		return plain.DialContext, err
	}
	return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext, nil
}

// advice says what to try after a first request has failed.
func (o *tlsOptions) advice(err error) string {
	var (
		untrusted *tls.CertificateVerificationError
		netErr    *net.OpError
	)
	switch isNet := errors.As(err, &netErr); {
	case errors.As(err, &untrusted):
		return "see --tls-ca and --tls-server-name"
	case isNet && netErr.Op == "remote error":
		return "see --tls-client-cert"
	case isNet && netErr.Op == "dial":
		return "start one with 'varve serve', or name one with --brokers"
	case *o == (tlsOptions{}):
		return "if it speaks TLS, add --tls; if it wants a log-in, --user"
	default:
		return "check that it speaks TLS, and whether it wants --tls-client-cert or --user"
	}
}
