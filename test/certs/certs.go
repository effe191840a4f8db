// Package certs makes TLS certificates for tests.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"time"
)

// T is the part of a test that an Authority needs.
type T interface {
	TempDir() string
	Fatal(args ...any)
}

// Pair is a certificate with its key, in memory and as PEM files.
type Pair struct {
	tls.Certificate
	CertFile, KeyFile string
}

// Authority issues certificates. Its own Pair's CertFile is what to trust.
type Authority struct {
	Pair
	t   T
	dir string
}

// New gives an Authority that nobody else trusts.
func New(t T) *Authority {
	a := &Authority{t: t, dir: t.TempDir()}
	a.Pair = a.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return a
}

// Server issues a certificate for localhost, 127.0.0.1 and any other names.
func (a *Authority) Server(names ...string) Pair {
	return a.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "varve"}, DNSNames: append([]string{"localhost"}, names...), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// Client issues a certificate whose subject is CN=name.
func (a *Authority) Client(name string) Pair {
	return a.issue(&x509.Certificate{
		Subject:  pkix.Name{CommonName: name},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// ClientConfig trusts this authority's servers, and shows a certificate if given one,
// whether or not the server names its issuer.
func (a *Authority) ClientConfig(shown ...Pair) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(a.Leaf)
	if len(shown) > 0 {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown[0].Certificate, nil }
	}
	return config
}

func (a *Authority) issue(template *x509.Certificate) Pair {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.must(err)
	issuer, issuerKey := a.Leaf, a.PrivateKey
	if template.IsCA {
		issuer, issuerKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	a.must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	a.must(err)
	pair := Pair{CertFile: a.write("CERTIFICATE", der), KeyFile: a.write("PRIVATE KEY", keyDER)}
	pair.Certificate, err = tls.LoadX509KeyPair(pair.CertFile, pair.KeyFile)
	a.must(err)
	return pair
}

func (a *Authority) write(kind string, der []byte) string {
	file, err := os.CreateTemp(a.dir, "*.pem")
	a.must(err)
	a.must(pem.Encode(file, &pem.Block{Type: kind, Bytes: der}))
	a.must(file.Close())
	return file.Name()
}

func (a *Authority) must(err error) {
	if err != nil {
		a.t.Fatal(err)
	}
}
