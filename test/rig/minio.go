package rig

import (
	"context"
	"fmt"
	"path"
	"path/filepath"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// The static credentials and region of every store in a rig.
const (
	AccessKey = "varve-test"
	SecretKey = "varve-test-secret"
	Region    = "us-east-1"
)

// StoreEnv is the environment that points an SDK at those credentials and
// keeps it from looking for others.
func StoreEnv() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_REGION=" + Region,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// MinIO is a running single-drive server.
type MinIO struct {
	*Process
	Addr   string
	Client *minio.Client
	rig    *Rig
}

// StartMinIO starts a server with no console and no update checks, and any more variables.
func (r *Rig) StartMinIO(env ...string) (*MinIO, error) {
	server, err := Tool("minio")
	if err != nil {
		return nil, err
	}
	m := &MinIO{rig: r}
	if m.Addr, err = r.Addr(); err != nil {
		return nil, err
	}
	if m.Client, err = NewClient(m.Addr); err != nil {
		return nil, err
	}
	m.Process, err = r.Run(server,
		[]string{"server", "--quiet", "--address", m.Addr, filepath.Join(r.Dir, r.name("drive"))},
		append([]string{
			"MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
			"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
		}, env...))
	if err != nil {
		return nil, err
	}
	return m, m.awaitOK("http://" + m.Addr + "/minio/health/cluster")
}

// NewClient returns an S3 client for a rig's store, or for a proxy in front of it.
func NewClient(addr string) (*minio.Client, error) {
	return minio.New(addr, &minio.Options{
		Creds:  credentials.NewStaticV4(AccessKey, SecretKey, ""),
		Region: Region,
	})
}

// MakeBucket makes a new, empty bucket.
func (m *MinIO) MakeBucket(ctx context.Context) (Bucket, error) {
	b := Bucket{Addr: m.Addr, Name: m.rig.name("bucket")}
	if err := m.Client.MakeBucket(ctx, b.Name, minio.MakeBucketOptions{}); err != nil {
		return Bucket{}, fmt.Errorf("make %s: %w", b.Name, err)
	}
	return b, nil
}

// Bucket is a bucket, the host:port at which to reach it, and an optional key prefix.
type Bucket struct{ Addr, Name, Prefix string }

// Via returns the same bucket, reached through a proxy.
func (b Bucket) Via(addr string) Bucket {
	b.Addr = addr
	return b
}

// URL is the value of --bucket for the driver "s3" or "minio".
func (b Bucket) URL(driver string) string {
	place := path.Join(b.Name, b.Prefix)
	if driver == "minio" {
		return fmt.Sprintf("minio://%s/%s?tls=false", b.Addr, place)
	}
	return fmt.Sprintf("%s://%s?endpoint=http://%s&region=%s", driver, place, b.Addr, Region)
}

// EnvWithPolicy is StoreEnv with temporary credentials that an IAM policy confines.
func (m *MinIO) EnvWithPolicy(policy string) ([]string, error) {
	role, err := credentials.NewSTSAssumeRole("http://"+m.Addr, credentials.STSAssumeRoleOptions{
		AccessKey: AccessKey, SecretKey: SecretKey, Location: Region, Policy: policy,
	})
	if err != nil {
		return nil, err
	}
	login, err := role.GetWithContext(nil)
	if err != nil {
		return nil, fmt.Errorf("get credentials from MinIO: %w", err)
	}
	return append(StoreEnv(), "AWS_ACCESS_KEY_ID="+login.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+login.SecretAccessKey, "AWS_SESSION_TOKEN="+login.SessionToken), nil
}
