package s3http

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"varve/storage/objstore"
)

const (
	adviceUseTLS   = "the endpoint speaks HTTPS; use https:// in endpoint=, or leave out tls=false"
	adviceNoTLS    = "the endpoint speaks plain HTTP; use http:// in endpoint=, or add tls=false to a minio:// URL"
	adviceNotS3    = "the endpoint does not answer as S3 does; check its host and port (MinIO's console has a port of its own)"
	adviceBadLogin = "the store rejects the credentials; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"

	adviceNoEncryption = "the store does not encrypt on request; give it a KMS, or leave sse and sse-kms-key-id out of the URL"
	adviceKMS          = "the store cannot use the KMS key; check sse-kms-key-id, and that the credentials allow kms:GenerateDataKey and kms:Decrypt on it"
)

// refusal is a reply that is not a success. It holds nothing of the reply but
// these fields: the rest can quote the request's credentials.
type refusal struct {
	status  int
	Code    string
	Message string
	Region  string
}

func (r *refusal) Error() string {
	if r.Code == "" {
		return fmt.Sprintf("HTTP %d %s", r.status, http.StatusText(r.status))
	}
	return fmt.Sprintf("HTTP %d %.64s: %.300s", r.status, r.Code, r.Message)
}

// explainReply reads a refusal before the SDK can. The SDKs follow redirects,
// and take any 404 for a missing key, even that of a proxy with no route.
func explainReply(reply *http.Response, body []byte) error {
	r := &refusal{status: reply.StatusCode}
	_ = xml.Unmarshal(body, r) // what is not S3's XML leaves the code empty
	r.Region = cmp.Or(reply.Header.Get("X-Amz-Bucket-Region"), r.Region)
	if r.Code == "AccessDenied" && reply.Request.URL.Query().Has("location") {
		return nil // minio-go carries on with a default region
	}
	if advice := r.advice(body); advice != "" {
		return &objstore.SetupError{Advice: advice, Err: r}
	}
	return r
}

func (r *refusal) advice(body []byte) string {
	switch aboutKMS := strings.Contains(strings.ToLower(r.Code+r.Message), "kms"); {
	case aboutKMS && r.Code == "NotImplemented":
		return adviceNoEncryption
	case aboutKMS && (r.status == http.StatusForbidden || strings.Contains(r.Code, "NotFound") || strings.Contains(r.Code, "Disabled")):
		return adviceKMS
	}
	switch r.Code {
	case "NoSuchBucket":
		return "the bucket does not exist; create it, or correct its name in the URL"
	case "InvalidBucketName":
		return "the store does not accept the bucket's name; correct it in the URL"
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId", "ExpiredToken":
		return adviceBadLogin
	case "RequestTimeTooSkewed":
		return "this machine's clock is far from the store's; set it right"
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "InvalidRegion", "IllegalLocationConstraintException":
		return fmt.Sprintf("the bucket is in another region; put region=%.64s in the URL", cmp.Or(r.Region, "ITS-REGION"))
	case "NotImplemented":
		return "the store lacks a feature that Varve needs, such as create-if-absent or CRC32C checksums; upgrade it or use another"
	}
	switch {
	case r.status == http.StatusForbidden || r.status == http.StatusUnauthorized:
		return "access is denied; give credentials (AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY) that allow s3:GetObject, " +
			"s3:PutObject, s3:DeleteObject and s3:ListBucket, without which S3 answers 403 for a missing key"
	case r.status == http.StatusBadRequest && r.Code == "" && bytes.Contains(body, []byte("HTTPS")):
		return adviceUseTLS
	case r.Code == "" && (r.status < http.StatusBadRequest || r.status == http.StatusNotFound),
		strings.Contains(r.Message, "must be made to API port"):
		return adviceNotS3
	}
	return ""
}

func explainTransport(err error) error {
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		// With its cause unwrappable, http.Client would put its own error in place of ours.
		return &objstore.SetupError{Advice: adviceNoTLS, Err: errors.New(err.Error())}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &objstore.SetupError{Advice: "the endpoint's certificate is not trusted; check the host name, or name its authority's file in SSL_CERT_FILE", Err: err}
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return &objstore.SetupError{Advice: "the endpoint's host name is unknown; check the endpoint and the region", Err: err}
	}
	return err
}

// Cause strips an SDK's wrapping from an error that a [Transport] explained.
func Cause(err error) error {
	if setup, ok := errors.AsType[*objstore.SetupError](err); ok {
		return setup
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op
	}
	return err
}

func refusalIn(err error) refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return *r
	}
	return refusal{}
}

// CreateError translates the outcome of a conditional PUT. Only 412 means that
// the key is taken; 409 means that a rival was in flight, and may have failed.
func CreateError(err error) error {
	if refusalIn(err).status == http.StatusPreconditionFailed {
		return objstore.ErrExists
	}
	return Cause(err)
}

// FailedGet translates a GET that failed into the results of Driver.Get.
func FailedGet(err error) (io.ReadCloser, int64, error) {
	switch r := refusalIn(err); {
	case r.Code == "NoSuchKey":
		return nil, 0, objstore.ErrNotFound
	case r.status == http.StatusRequestedRangeNotSatisfiable:
		return http.NoBody, 0, nil
	}
	return nil, 0, Cause(err)
}

// OpenedGet gives the results of Driver.Get for a reply, once it is sure that
// the reply has a length and starts where r does.
func OpenedGet(r objstore.Range, body io.ReadCloser, size int64, contentRange string) (io.ReadCloser, int64, error) {
	whole := r == objstore.Range{} || r.Start == 0 && size <= r.Size
	if size >= 0 && (whole || strings.HasPrefix(contentRange, fmt.Sprintf("bytes %d-", r.Start))) {
		return body, size, nil
	}
	_ = body.Close()
	return nil, 0, fmt.Errorf("asked for range %q, the store sent length %d and range %q", RangeHeader(r), size, contentRange)
}

// LifecycleError is nil if err only says that the bucket has no rules.
func LifecycleError(err error) error {
	if refusalIn(err).Code == "NoSuchLifecycleConfiguration" {
		return nil
	}
	return Cause(err)
}
