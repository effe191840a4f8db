package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"varve/frontend/listener"
)

// tlsOptions holds the --tls-* flags and, after load, what they name.
type tlsOptions struct {
	files  listener.CertificateFiles
	except []string

	certificates *listener.Certificates // nil without TLS
}

func (o *tlsOptions) declare(f *pflag.FlagSet) {
	f.StringVar(&o.files.Cert, "tls-cert", "", "PEM `file` with the certificate chain; turns TLS on for every client listener, and is reloaded when it changes")
	f.StringVar(&o.files.Key, "tls-key", "", "PEM `file` with the certificate's private key")
	f.StringVar(&o.files.ClientCA, "tls-client-ca", "", "PEM `file` of authorities; clients must show a certificate from one of them")
	f.BoolVar(&o.files.ClientOptional, "tls-client-optional", false, "with --tls-client-ca, also admit clients that show no certificate")
	f.StringSliceVar(&o.except, "tls-except", nil, "`listeners` to leave plain, with commas: kafka, native, http, or the host:port of one --kafka-listen")
}

func (o *tlsOptions) check(kafkaListen []string) error {
	switch {
	case (o.files.Cert == "") != (o.files.Key == ""):
		return errors.New("--tls-cert and --tls-key go together; they may name the same file")
	case o.files.Cert == "" && (o.files.ClientCA != "" || len(o.except) > 0):
		return errors.New("--tls-client-ca and --tls-except need --tls-cert and --tls-key")
	case o.files.ClientOptional && o.files.ClientCA == "":
		return errors.New("--tls-client-optional needs --tls-client-ca")
	}
	known := append([]string{"kafka", "native", "http"}, kafkaListen...)
	for _, name := range o.except {
		if !hasName(known, name) {
			return fmt.Errorf("--tls-except %q: want one of %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(strings.TrimSpace(n), strings.TrimSpace(name)) })
}

// covers reports whether the listener with these names speaks TLS: "http",
// "native", or "kafka" and its --kafka-listen.
func (o *tlsOptions) covers(names ...string) bool {
	return o.files.Cert != "" && !slices.ContainsFunc(names, func(name string) bool { return hasName(o.except, name) })
}

func (o *tlsOptions) load(log *zap.Logger, metrics prometheus.Registerer) (err error) {
	if o.files.Cert == "" {
		return nil
	}
	if o.certificates, err = listener.LoadCertificates(o.files, log); err != nil {
		return err
	}
	return metrics.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "varve_tls_certificate_expiry_timestamp_seconds", Help: "When the TLS certificate in use runs out.",
	}, func() float64 { return float64(o.certificates.Expiry().Unix()) }))
}

// configFor gives nil for a listener that is plain.
func (o *tlsOptions) configFor(names ...string) *tls.Config {
	switch {
	case !o.covers(names...):
		return nil
	case names[0] == "http":
		return o.certificates.Config("h2", "http/1.1")
	default:
		return o.certificates.Config()
	}
}
