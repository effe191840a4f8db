// Package s3 is the driver for s3:// URLs, on aws-sdk-go-v2.
package s3

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"varve/storage/objstore"
	"varve/storage/objstore/s3http"
)

// Driver implements [objstore.Driver] and [objstore.LifecycleReader].
type Driver struct {
	client     *s3.Client
	transport  *s3http.Transport
	bucket     *string
	prefix     string
	encryption s3http.Encryption
}

// Open takes credentials from the SDK's usual chain. It sends the store nothing.
func Open(ctx context.Context, l s3http.Location) (*Driver, error) {
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(l.Region), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	transport := s3http.NewTransport(customRoots(cfg))
	client := s3.NewFromConfig(cfg, func(o *s3.Options) {
		if l.Endpoint != "" {
			o.BaseEndpoint = &l.Endpoint
		}
		o.UsePathStyle = o.BaseEndpoint != nil && !strings.Contains(*o.BaseEndpoint, ".amazonaws.com")
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.Credentials = explainedCredentials{o.Credentials}
		o.HTTPClient = &http.Client{Transport: transport}
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1 // waiting for "100 Continue" costs a round trip
	})
	return &Driver{client: client, transport: transport, bucket: &l.Bucket, prefix: l.Prefix, encryption: l.Encryption}, nil
}

// customRoots gives the certificates of AWS_CA_BUNDLE, if it is set.
func customRoots(cfg aws.Config) *x509.CertPool {
	if client, ok := cfg.HTTPClient.(*awshttp.BuildableClient); ok {
		if tls := client.GetTransport().TLSClientConfig; tls != nil {
			return tls.RootCAs
		}
	}
	return nil
}

type explainedCredentials struct{ chain aws.CredentialsProvider }

func (c explainedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := c.chain.Retrieve(ctx)
	if err != nil {
		err = &objstore.SetupError{Advice: "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or attach a role", Err: err}
	}
	return credentials, err
}

// Put implements [objstore.Driver].
func (d *Driver) Put(ctx context.Context, key string, body objstore.Body) error {
	return s3http.Cause(d.put(ctx, key, body, nil))
}

// Create implements [objstore.Driver].
func (d *Driver) Create(ctx context.Context, key string, body objstore.Body) error {
	return s3http.CreateError(d.put(ctx, key, body, aws.String("*")))
}

// put leaves the payload unsigned, which halves an upload's CPU time. The
// CRC32C guards it instead.
func (d *Driver) put(ctx context.Context, key string, body objstore.Body, ifNoneMatch *string) error {
	_, err := d.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket:         d.bucket,
		Key:            aws.String(d.prefix + key),
		Body:           body.Reader(),
		ContentLength:  aws.Int64(body.Size()),
		ChecksumCRC32C: aws.String(s3http.Checksum(body)),
		IfNoneMatch:    ifNoneMatch,

		ServerSideEncryption: types.ServerSideEncryption(d.encryption.Method),
		SSEKMSKeyId:          optional(d.encryption.KeyID),
	}, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
	return err
}

// Get implements [objstore.Driver].
func (d *Driver) Get(ctx context.Context, key string, r objstore.Range) (io.ReadCloser, int64, error) {
	out, err := d.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: d.bucket,
		Key:    aws.String(d.prefix + key),
		Range:  optional(s3http.RangeHeader(r)),
	})
	if err != nil {
		return s3http.FailedGet(err)
	}
	return s3http.OpenedGet(r, out.Body, *cmp.Or(out.ContentLength, aws.Int64(-1)), aws.ToString(out.ContentRange))
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// List implements [objstore.Driver].
func (d *Driver) List(ctx context.Context, folder, token string) ([]objstore.Object, string, error) {
	out, err := d.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
		Bucket:            d.bucket,
		Prefix:            aws.String(d.prefix + folder),
		ContinuationToken: optional(token),
	})
	if err != nil {
		return nil, "", s3http.Cause(err)
	}
	// The SDK reads any well-formed page, a web server's too, as an empty listing.
	if out.Name == nil && out.IsTruncated == nil {
		return nil, "", errors.New("the reply is not an S3 listing")
	}
	page := make([]objstore.Object, len(out.Contents))
	for i, o := range out.Contents {
		key := strings.TrimPrefix(aws.ToString(o.Key), d.prefix)
		page[i] = objstore.Object{Key: key, Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified)}
	}
	if !aws.ToBool(out.IsTruncated) {
		return page, "", nil
	}
	if aws.ToString(out.NextContinuationToken) == "" {
		return nil, "", errors.New("the listing is truncated but has no continuation token")
	}
	return page, *out.NextContinuationToken, nil
}

// Delete implements [objstore.Driver].
func (d *Driver) Delete(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	objects := make([]types.ObjectIdentifier, len(keys))
	for i, key := range keys {
		objects[i].Key = aws.String(d.prefix + key)
	}
	out, err := d.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{
		Bucket: d.bucket,
		Delete: &types.Delete{Objects: objects, Quiet: aws.Bool(true)},
	}, withContentMD5)
	if err != nil {
		return s3http.Cause(err)
	}
	for _, e := range out.Errors {
		if code := aws.ToString(e.Code); code != "NoSuchKey" {
			return fmt.Errorf("%q: %s: %s", aws.ToString(e.Key), code, aws.ToString(e.Message))
		}
	}
	return nil
}

// withContentMD5 adds the header that many stores, MinIO before 2025 among
// them, demand of a bulk delete; the SDK sends only a CRC32. Directory buckets
// refuse it.
func withContentMD5(o *s3.Options) {
	if o.UsePathStyle {
		o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware)
	}
}

// Now implements [objstore.Driver].
func (d *Driver) Now(ctx context.Context) (time.Time, error) {
	return s3http.Clock(ctx, func(ctx context.Context) error {
		_, err := d.client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: d.bucket})
		return s3http.Cause(err)
	})
}

// Lifecycle implements [objstore.LifecycleReader].
func (d *Driver) Lifecycle(ctx context.Context) ([]objstore.LifecycleRule, string, error) {
	out, err := d.client.GetBucketLifecycleConfiguration(ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: d.bucket})
	if err != nil {
		return nil, d.prefix, s3http.LifecycleError(err)
	}
	rules := make([]objstore.LifecycleRule, len(out.Rules))
	for i, r := range out.Rules {
		filter := cmp.Or(r.Filter, &types.LifecycleRuleFilter{})
		and := cmp.Or(filter.And, &types.LifecycleRuleAndOperator{})
		rules[i] = objstore.LifecycleRule{
			ID:      aws.ToString(r.ID),
			Enabled: r.Status == types.ExpirationStatusEnabled,
			Prefix:  cmp.Or(aws.ToString(and.Prefix), aws.ToString(filter.Prefix), aws.ToString(r.Prefix)), //nolint:staticcheck // old rules still have it
			Tagged:  filter.Tag != nil && aws.ToString(filter.Tag.Key) != "" || len(and.Tags) > 0,
			Expires: r.Expiration != nil && (r.Expiration.Date != nil || aws.ToInt32(r.Expiration.Days) > 0),
		}
		for _, t := range r.Transitions {
			rules[i].MovesTo = append(rules[i].MovesTo, string(t.StorageClass))
		}
	}
	return rules, d.prefix, nil
}

// Close implements [objstore.Driver].
func (d *Driver) Close() error { return d.transport.Close() }
