package listener

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// recheckAfter is how long handshakes trust that the files have not changed.
	recheckAfter = time.Second
	maxPEMBytes  = 4 << 20
)

// CertificateFiles names the PEM files of a TLS server.
type CertificateFiles struct {
	Cert, Key string
	// ClientCA, if not empty, holds the authorities that client certificates must come from.
	ClientCA string
	// ClientOptional also admits a client that shows no certificate.
	ClientOptional bool
}

// Certificates follows its files as they are replaced. It compares their contents,
// since a swapped link or a copy can leave the size and the time as they were.
type Certificates struct {
	files CertificateFiles
	log   *zap.Logger

	mu        sync.Mutex // guards the rest
	checked   time.Time
	contents  [][]byte // that config was made from
	config    *tls.Config
	complaint string // the last one logged
}

// LoadCertificates fails unless the files are usable now.
func LoadCertificates(files CertificateFiles, log *zap.Logger) (*Certificates, error) {
	c := &Certificates{files: files, log: log, checked: time.Now()}
	if err := c.load(); err != nil {
		return nil, err
	}
	return c, nil
}

// Config gives a server's configuration, which offers the application protocols.
func (c *Certificates) Config(protocols ...string) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := c.current().Clone()
		config.NextProtos = protocols
		return config, nil
	}}
}

// Expiry is when the certificate in use runs out.
func (c *Certificates) Expiry() time.Time { return c.current().Certificates[0].Leaf.NotAfter }

func (c *Certificates) current() *tls.Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.checked) < recheckAfter {
		return c.config
	}
	c.checked = time.Now()
	if err := c.load(); err == nil {
		c.complaint = ""
	} else if err.Error() != c.complaint {
		c.complaint = err.Error()
		c.log.Warn("keeping the TLS certificates in use, because the files are not usable", zap.Error(err))
	}
	return c.config
}

func (c *Certificates) load() error {
	paths := []string{c.files.Cert, c.files.Key}
	if c.files.ClientCA != "" {
		paths = append(paths, c.files.ClientCA)
	}
	contents := make([][]byte, len(paths))
	for i, path := range paths {
		var err error
		if contents[i], err = readPEM(path); err != nil {
			return fmt.Errorf("TLS %s: %w", []string{"certificate", "key", "client CA"}[i], err)
		}
	}
	if slices.EqualFunc(contents, c.contents, bytes.Equal) {
		return nil
	}
	config, err := c.files.parse(contents)
	if err != nil {
		return err
	}
	c.contents, c.config = contents, config
	leaf, level, message := config.Certificates[0].Leaf, zap.InfoLevel, "loaded the TLS certificates"
	if time.Now().After(leaf.NotAfter) {
		level, message = zap.WarnLevel, "loaded a TLS certificate that has expired"
	}
	c.log.Log(level, message, zap.Stringer("subject", leaf.Subject), zap.Strings("names", leaf.DNSNames), zap.Time("expires", leaf.NotAfter))
	return nil
}

func (f CertificateFiles) parse(contents [][]byte) (*tls.Config, error) {
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return nil, fmt.Errorf("TLS certificate %s with key %s: %w", f.Cert, f.Key, err)
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{pair},
		MinVersion:   tls.VersionTLS12,
		// Clients wait for whole answers, so small first records gain them nothing.
		DynamicRecordSizingDisabled: true,
		// A balancer seldom brings a client back to the frontend that could read its ticket.
		SessionTicketsDisabled: true,
	}
	if f.ClientCA == "" {
		return config, nil
	}
	config.ClientCAs, config.ClientAuth = x509.NewCertPool(), tls.RequireAndVerifyClientCert
	if f.ClientOptional {
		config.ClientAuth = tls.VerifyClientCertIfGiven
	}
	if !config.ClientCAs.AppendCertsFromPEM(contents[2]) {
		return nil, fmt.Errorf("TLS client CA: %s holds no certificate", f.ClientCA)
	}
	return config, nil
}

// readPEM refuses a file that stops inside a block, which the standard library
// would take for a shorter chain.
func readPEM(path string) ([]byte, error) {
	const begin = "-----BEGIN"
	if strings.Contains(path, begin) {
		return nil, errors.New("want the name of a file, not its contents")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxPEMBytes+1))
	if err != nil {
		return nil, err
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	blocks := 0
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if blocks++; strings.Contains(block.Type+block.Headers["Proc-Type"], "ENCRYPTED") {
			return nil, fmt.Errorf("%s is encrypted; decrypt it with 'openssl pkey'", path)
		}
	}
	switch {
	case len(text) > maxPEMBytes:
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxPEMBytes>>20)
	case blocks < bytes.Count(text, []byte(begin)):
		return nil, fmt.Errorf("%s is cut short or damaged", path)
	case blocks == 0:
		return nil, fmt.Errorf("%s is not a PEM file", path)
	}
	return text, nil
}
