// Package locate opens the store that a URL names:
//
//	file:///dir, or a plain path
//	s3://bucket/prefix?endpoint=URL&region=R
//	minio://host:port/bucket/prefix?tls=false&region=R
//	etcd://host:port,host:port/prefix?tls=true&ca=FILE&cert=FILE&key=FILE&compact=false
//
// The s3 and minio forms also take sse=s3 or sse=kms, and sse-kms-key-id=ID.
//
// Its errors never quote the URL or a parameter's value, where someone may have
// put a secret.
package locate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"varve/storage/objstore"
	"varve/storage/objstore/dir"
	"varve/storage/objstore/etcd"
	"varve/storage/objstore/minio"
	"varve/storage/objstore/s3"
	"varve/storage/objstore/s3http"
)

// Open gives the store at rawURL, and fills in o.Location. Unless o.ReadOnly, it
// makes a missing directory. It sends no request: see [objstore.Store.CheckAccess].
// Only a store named "journal" may be etcd.
func Open(ctx context.Context, rawURL string, o objstore.Options) (*objstore.Store, error) {
	name := cmp.Or(o.Name, "bucket")
	t, err := parse(rawURL)
	if err != nil {
		return nil, fmt.Errorf("bad %s URL: %w", name, err)
	}
	if t.scheme == "etcd" {
		if name != "journal" {
			return nil, errors.New("etcd is too small to be the bucket; pass it as --journal, beside a --bucket")
		}
		o.MaxObjectSize = etcd.MaxObjectSize
	}
	driver, err := t.open(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as the %s: %w", t, name, err)
	}
	o.Location = t.String()
	return objstore.New(driver, o), nil
}

// Same reports whether two URLs are spellings of one directory, or one prefix of a
// bucket. It is an error if they are, and differ in how to use it. Open reports a bad URL.
func Same(a, b string) (bool, error) {
	first, firstErr := parse(a)
	second, secondErr := parse(b)
	if firstErr != nil || secondErr != nil || first.place() != second.place() || first.scheme == "etcd" {
		return false, nil //nolint:nilerr // as said above
	}
	var differing string
	switch {
	case first.Encryption != second.Encryption:
		differing = "encryption (sse, sse-kms-key-id)"
	case first.Region != second.Region:
		differing = "region"
	case first.scheme != second.scheme:
		differing = "scheme"
	default:
		return true, nil
	}
	return true, fmt.Errorf("they are the same place, but differ in their %s", differing)
}

// A target is a parsed URL.
type target struct {
	scheme string
	path   string // for file
	etcd   etcd.Location
	s3http.Location
}

// place is where a directory's or a bucket's objects are, whatever the driver.
func (t target) place() [4]string {
	return [...]string{t.path, strings.ToLower(t.Endpoint), t.Bucket, t.Prefix}
}

func (t target) open(ctx context.Context, o objstore.Options) (objstore.Driver, error) {
	switch t.scheme {
	case "etcd":
		t.etcd.NoCompaction = t.etcd.NoCompaction || o.ReadOnly
		return etcd.Open(t.etcd, o.Log)
	case "s3":
		return s3.Open(ctx, t.Location)
	case "minio":
		return minio.Open(t.Location)
	}
	if o.ReadOnly {
		return dir.OpenExisting(t.path)
	}
	return dir.Open(t.path)
}

// String is the same for every spelling of one place, however it is encrypted.
func (t target) String() string {
	u := url.URL{Scheme: t.scheme, Path: t.path}
	var query []string
	switch t.scheme {
	case "etcd":
		return etcdString(t.etcd)
	case "s3":
		u.Host, u.Path = t.Bucket, strings.TrimSuffix("/"+t.Prefix, "/")
		if t.Endpoint != "" {
			query = append(query, "endpoint="+t.Endpoint)
		}
	case "minio":
		scheme, host, _ := strings.Cut(t.Endpoint, "://")
		u.Host, u.Path = host, strings.TrimSuffix("/"+t.Bucket+"/"+t.Prefix, "/")
		if scheme == "http" {
			query = append(query, "tls=false")
		}
	}
	if t.Region != "" {
		query = append(query, "region="+t.Region)
	}
	u.RawQuery = strings.Join(query, "&")
	return u.String()
}
