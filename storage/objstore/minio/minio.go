// Package minio is the driver for minio:// URLs, on minio-go.
package minio

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/encrypt"

	"varve/storage/objstore"
	"varve/storage/objstore/s3http"
)

const pageSize = 1000

// minio-go backs off after its last attempt too, which would add up to 200 ms to
// every refusal, each 404 and 412 included. Only this variable turns that off.
func init() { minio.DefaultRetryUnit = 0 }

// Driver implements [objstore.Driver] and [objstore.LifecycleReader].
type Driver struct {
	core       *minio.Core
	transport  *s3http.Transport
	bucket     string
	prefix     string
	encryption encrypt.ServerSide // nil for none
}

// Open takes credentials from the AWS_* or MINIO_* variables, the AWS
// credentials file or a role. It sends the store nothing.
func Open(l s3http.Location) (*Driver, error) {
	endpoint, err := url.Parse(l.Endpoint)
	if err != nil {
		return nil, err
	}
	transport := s3http.NewTransport(nil)
	core, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds:      credentialChain(),
		Secure:     endpoint.Scheme == "https",
		Region:     cmp.Or(l.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		Transport:  transport,
		MaxRetries: 1, // it counts attempts
	})
	if err != nil {
		return nil, err
	}
	d := &Driver{core: core, transport: transport, bucket: l.Bucket, prefix: l.Prefix}
	switch l.Encryption.Method {
	case s3http.SSES3:
		d.encryption = encrypt.NewSSE()
	case s3http.SSEKMS:
		d.encryption, err = encrypt.NewSSEKMS(l.Encryption.KeyID, nil)
	}
	return d, err
}

func credentialChain() *credentials.Credentials {
	chain := []credentials.Provider{&credentials.EnvAWS{}, &credentials.EnvMinio{}, &credentials.FileAWSCredentials{}}
	// minio-go does not know AWS_EC2_METADATA_DISABLED, and its one provider of
	// roles asks the metadata service unless a variable names another source.
	otherSource := cmp.Or(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"),
		os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"), os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
	if otherSource != "" || !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		chain = append(chain, &credentials.IAM{Client: &http.Client{Timeout: 2 * time.Second}})
	}
	return credentials.NewChainCredentials(chain)
}

// Put implements [objstore.Driver].
func (d *Driver) Put(ctx context.Context, key string, body objstore.Body) error {
	return s3http.Cause(d.put(ctx, key, body, minio.PutObjectOptions{}))
}

// Create implements [objstore.Driver].
func (d *Driver) Create(ctx context.Context, key string, body objstore.Body) error {
	var options minio.PutObjectOptions
	options.SetMatchETagExcept("*")
	return s3http.CreateError(d.put(ctx, key, body, options))
}

// put goes through Core, which never turns to multipart and so never drops the
// condition. The payload is unsigned, and the CRC32C guards it.
func (d *Driver) put(ctx context.Context, key string, body objstore.Body, options minio.PutObjectOptions) error {
	options.DisableContentSha256, options.ServerSideEncryption = true, d.encryption
	options.UserMetadata = map[string]string{"X-Amz-Checksum-Crc32c": s3http.Checksum(body)}
	_, err := d.core.PutObject(ctx, d.bucket, d.prefix+key, body.Reader(), body.Size(), "", "", options)
	return err
}

// Get implements [objstore.Driver].
func (d *Driver) Get(ctx context.Context, key string, r objstore.Range) (io.ReadCloser, int64, error) {
	var options minio.GetObjectOptions
	if header := s3http.RangeHeader(r); header != "" {
		options.Set("Range", header)
	}
	body, info, header, err := d.core.GetObject(ctx, d.bucket, d.prefix+key, options)
	if err != nil {
		return s3http.FailedGet(err)
	}
	return s3http.OpenedGet(r, body, info.Size, header.Get("Content-Range"))
}

// List implements [objstore.Driver]. A token is the last key of its page,
// because minio-go's call for continuation tokens takes no context.
func (d *Driver) List(ctx context.Context, folder, token string) ([]objstore.Object, string, error) {
	options := minio.ListObjectsOptions{Prefix: d.prefix + folder, Recursive: true, StartAfter: token, MaxKeys: pageSize}
	var page []objstore.Object
	for o := range d.core.ListObjectsIter(ctx, d.bucket, options) {
		if o.Err != nil {
			return nil, "", s3http.Cause(o.Err)
		}
		page = append(page, objstore.Object{Key: strings.TrimPrefix(o.Key, d.prefix), Size: o.Size, Modified: o.LastModified})
		if len(page) == pageSize {
			return page, o.Key, nil
		}
	}
	return page, "", ctx.Err() // a cancelled listing just ends
}

// TokenAfter implements [objstore.Seeker].
func (d *Driver) TokenAfter(key string) string { return d.prefix + key }

// Delete implements [objstore.Driver].
func (d *Driver) Delete(ctx context.Context, keys []string) error {
	objects := make(chan minio.ObjectInfo, len(keys))
	for _, key := range keys {
		objects <- minio.ObjectInfo{Key: d.prefix + key}
	}
	close(objects)
	var first error
	for failed := range d.core.RemoveObjects(ctx, d.bucket, objects, minio.RemoveObjectsOptions{}) {
		if first == nil && minio.ToErrorResponse(failed.Err).Code != minio.NoSuchKey {
			first = fmt.Errorf("%q: %w", failed.ObjectName, s3http.Cause(failed.Err))
		}
	}
	return cmp.Or(first, ctx.Err())
}

// Now implements [objstore.Driver].
func (d *Driver) Now(ctx context.Context) (time.Time, error) {
	return s3http.Clock(ctx, func(ctx context.Context) error {
		_, err := d.core.BucketExists(ctx, d.bucket)
		return s3http.Cause(err)
	})
}

// Lifecycle implements [objstore.LifecycleReader]. minio-go keeps only the last
// transition of a rule, which is the coldest as rules are usually written.
func (d *Driver) Lifecycle(ctx context.Context) ([]objstore.LifecycleRule, string, error) {
	configuration, err := d.core.GetBucketLifecycle(ctx, d.bucket)
	if err != nil {
		return nil, d.prefix, s3http.LifecycleError(err)
	}
	rules := make([]objstore.LifecycleRule, len(configuration.Rules))
	for i, r := range configuration.Rules {
		rules[i] = objstore.LifecycleRule{
			ID:      r.ID,
			Enabled: r.Status == "Enabled",
			Prefix:  cmp.Or(r.RuleFilter.And.Prefix, r.RuleFilter.Prefix, r.Prefix),
			Tagged:  r.RuleFilter.Tag.Key != "" || len(r.RuleFilter.And.Tags) > 0,
			Expires: !r.Expiration.IsDaysNull() || !r.Expiration.IsDateNull() || !r.AllVersionsExpiration.IsNull(),
			MovesTo: []string{r.Transition.StorageClass},
		}
	}
	return rules, d.prefix, nil
}

// Close implements [objstore.Driver].
func (d *Driver) Close() error { return d.transport.Close() }
