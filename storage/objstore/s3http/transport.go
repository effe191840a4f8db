// Package s3http is what the two S3 drivers share, whichever SDK signs their
// requests: a transport tuned for large uploads, and the meaning of replies.
package s3http

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"varve/storage/objstore"
)

const (
	idleConnections = 128

	// A request up to this size leaves in one write, headers and all. Every
	// connection holds such a buffer, so large bodies borrow a copyBuffer instead.
	writeBufferSize = 32 << 10

	maxErrorSize = 64 << 10
)

type copyBuffer [256 << 10]byte

// Location names a bucket, and the part of it that a driver uses.
type Location struct {
	Endpoint string // scheme://host:port; empty means AWS
	Region   string // empty means the environment's
	Bucket   string
	Prefix   string // empty, or ending in a slash

	Encryption Encryption
}

// Encryption is what the store is asked to do with each object that is written.
// The zero value leaves that to the bucket's own setting.
type Encryption struct {
	Method string // empty, SSES3 or SSEKMS
	KeyID  string // for SSEKMS; empty means the store's default key
}

// The methods, as encryptionHeader spells them.
const (
	SSES3  = "AES256"
	SSEKMS = "aws:kms"

	encryptionHeader = "X-Amz-Server-Side-Encryption"
)

// Transport is an [http.RoundTripper] for one store.
type Transport struct {
	base    *http.Transport
	buffers sync.Pool
}

// NewTransport trusts the given roots, or the system's if they are nil. It
// speaks HTTP/1.1, so that parallel uploads have a TCP stream each.
func NewTransport(roots *x509.CertPool) *Transport {
	t := &Transport{buffers: sync.Pool{New: func() any { return new(copyBuffer) }}}
	dialer := net.Dialer{Timeout: 4 * time.Second, KeepAlive: 15 * time.Second}
	t.base = &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return bulkConn{conn, &t.buffers}, nil
		},
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		TLSHandshakeTimeout: 5 * time.Second,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     30 * time.Second,
		WriteBufferSize:     writeBufferSize,
		ReadBufferSize:      16 << 10, // larger reads bypass it
		DisableCompression:  true,
	}
	return t
}

// bulkConn sends a request's body in an eighth of the system calls that
// net/http would make.
type bulkConn struct {
	net.Conn
	buffers *sync.Pool
}

func (c bulkConn) ReadFrom(body io.Reader) (int64, error) {
	buf := c.buffers.Get().(*copyBuffer)
	defer c.buffers.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, body, buf[:])
}

// Close drops idle connections.
func (t *Transport) Close() error {
	t.base.CloseIdleConnections()
	return nil
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, explainTransport(err)
	}
	if date, ok := request.Context().Value(dateKey{}).(*string); ok && reply.StatusCode < http.StatusInternalServerError {
		*date = reply.Header.Get("Date")
	}
	if reply.StatusCode == http.StatusOK && request.Header.Get(encryptionHeader) != "" && reply.Header.Get(encryptionHeader) == "" {
		_ = reply.Body.Close()
		return nil, &objstore.SetupError{Advice: adviceNoEncryption, Err: errors.New("it took an object without confirming that it encrypted it")}
	}
	if reply.StatusCode < http.StatusMultipleChoices || request.Method == http.MethodHead {
		return reply, nil
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxErrorSize))
	_ = reply.Body.Close()
	if err == nil {
		err = explainReply(reply, body)
	}
	if err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return reply, nil
}

type dateKey struct{}

// Clock gives the Date of the reply to a request that ask sends through a
// [Transport]. A refusal tells the time as well as a success does.
func Clock(ctx context.Context, ask func(context.Context) error) (time.Time, error) {
	var date string
	err := ask(context.WithValue(ctx, dateKey{}, &date))
	if date != "" {
		return http.ParseTime(date)
	}
	if err == nil {
		err = errors.New("the store's reply has no Date header")
	}
	return time.Time{}, err
}

// Checksum is the body's CRC32C, as the x-amz-checksum-crc32c header takes it.
func Checksum(body objstore.Body) string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, body.CRC32C()))
}

// RangeHeader is the Range header for r, or empty for the whole object.
func RangeHeader(r objstore.Range) string {
	if r == (objstore.Range{}) {
		return ""
	}
	return fmt.Sprintf("bytes=%d-%d", r.Start, r.Start+r.Size-1)
}
