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
	"io/fs"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"varve/storage/objstore"
	"varve/storage/objstore/dir"
	"varve/storage/objstore/etcd"
	"varve/storage/objstore/minio"
	"varve/storage/objstore/s3"
	"varve/storage/objstore/s3http"
)

const forms = "use file:///dir, s3://bucket/prefix?endpoint=URL&region=R, minio://host:port/bucket/prefix?tls=false " +
	"or, for the journal, etcd://host:port/prefix"

var (
	errCredentials = errors.New("credentials do not belong in the URL; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")

	bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)
	plainWord  = regexp.MustCompile(`^[A-Za-z0-9_-]{0,32}$`)
	kmsKeyID   = regexp.MustCompile(`^[A-Za-z0-9:/_.-]*$`)
	// strayParameter is what a URL that lacks its question mark has in its path.
	strayParameter = regexp.MustCompile(`[&;][\w-]+=`)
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

func parse(raw string) (target, error) {
	raw = strings.TrimSpace(raw)
	scheme, rest, isURL := strings.Cut(raw, "://")
	if first, _, _ := strings.Cut(raw, "/"); raw == "" || !isURL && strings.Contains(first, ":") {
		return target{}, errors.New("it is neither a URL nor a path; " + forms)
	}
	if !isURL {
		return parsePath(raw)
	}
	if strings.EqualFold(scheme, "etcd") {
		return parseEtcd(rest)
	}
	// A secret may hold a slash, so url.Parse cannot be trusted to find it.
	if strings.Contains(raw, "@") && !strings.EqualFold(scheme, "file") {
		return target{}, errCredentials
	}
	u, err := parseURL(raw)
	if err != nil {
		return target{}, err
	}
	switch u.Scheme {
	case "file":
		return parseFile(u)
	case "s3":
		return parseS3(u)
	case "minio":
		return parseMinio(u)
	}
	return target{}, fmt.Errorf("unknown scheme %q; %s", u.Scheme, forms)
}

func parseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Fragment != "" {
		return nil, errors.New("it is malformed (check the port, and escape spaces, % and #); " + forms)
	}
	return u, nil
}

func parsePath(path string) (target, error) {
	path, err := filepath.Abs(path)
	return target{scheme: "file", path: path}, err
}

func parseFile(u *url.URL) (target, error) {
	if _, err := parameters(u); err != nil {
		return target{}, err
	}
	switch {
	case u.Host == "." || u.Host == "..":
		return parsePath(u.Host + u.Path)
	case u.Path == "" || u.Host != "" && u.Host != "localhost":
		return target{}, errors.New("a file URL has three slashes, as in file:///var/lib/varve; a plain path works too")
	}
	return parsePath(u.Path)
}

func parseS3(u *url.URL) (target, error) {
	values, err := parameters(u, "endpoint", "region", "sse", "sse-kms-key-id")
	if err != nil {
		return target{}, err
	}
	if u.Port() != "" {
		return target{}, errors.New("an s3 URL starts with the bucket; give the server as ?endpoint=http://host:port")
	}
	endpoint := strings.TrimRight(values["endpoint"], "/")
	if endpoint != "" {
		e, err := url.Parse(endpoint)
		if strings.Contains(endpoint, "@") {
			return target{}, errCredentials
		}
		if err != nil || e.Scheme != "http" && e.Scheme != "https" || e.Hostname() == "" || strings.ContainsAny(endpoint, "?#&+") {
			return target{}, errors.New("endpoint must look like https://host or http://host:port")
		}
		endpoint = e.String()
	}
	return inBucket(u.Scheme, endpoint, values, u.Host+u.Path)
}

func parseMinio(u *url.URL) (target, error) {
	values, err := parameters(u, "tls", "region", "sse", "sse-kms-key-id")
	if err != nil {
		return target{}, err
	}
	secure, err := truth(values, "tls", true)
	if err != nil {
		return target{}, err
	}
	if u.Hostname() == "" || strings.Trim(u.Path, "/") == "" {
		return target{}, errors.New("it needs a host and a bucket, as in minio://host:port/bucket")
	}
	endpoint := "http://" + u.Host
	if secure {
		endpoint = "https://" + u.Host
	}
	return inBucket(u.Scheme, endpoint, values, strings.TrimLeft(u.Path, "/"))
}

// inBucket splits path into a bucket and a prefix.
func inBucket(scheme, endpoint string, values map[string]string, path string) (target, error) {
	region := values["region"]
	bucket, prefix, _ := strings.Cut(path, "/")
	if !bucketName.MatchString(bucket) {
		return target{}, errors.New("the bucket's name must be 3 to 63 letters, digits, dots and hyphens")
	}
	if !plainWord.MatchString(region) {
		return target{}, errors.New("region must be a name such as us-east-1")
	}
	prefix, err := cleanPrefix(prefix)
	if err != nil {
		return target{}, err
	}
	encryption, err := parseEncryption(strings.ToLower(values["sse"]), values["sse-kms-key-id"])
	return target{scheme: scheme, Location: s3http.Location{Endpoint: endpoint, Region: region, Bucket: bucket, Prefix: prefix, Encryption: encryption}}, err
}

// parseEncryption also takes the methods as AWS's tools spell them.
func parseEncryption(method, keyID string) (e s3http.Encryption, err error) {
	switch strings.TrimPrefix(method, "sse-") {
	case "":
	case "s3", "aes256":
		e.Method = s3http.SSES3
	case "kms", "aws:kms":
		e.Method = s3http.SSEKMS
	default:
		return e, errors.New("sse must be s3 or kms")
	}
	switch {
	case keyID == "":
		return e, nil
	case e.Method == s3http.SSES3:
		return e, errors.New("sse-kms-key-id goes with sse=kms")
	case !kmsKeyID.MatchString(keyID):
		return e, errors.New("sse-kms-key-id must be a key's id, alias or ARN")
	}
	return s3http.Encryption{Method: s3http.SSEKMS, KeyID: keyID}, nil
}

// cleanPrefix gives nothing, or a relative path with a slash at its end.
func cleanPrefix(prefix string) (string, error) {
	if prefix = strings.Trim(prefix, "/"); prefix == "" {
		return "", nil
	}
	if strayParameter.MatchString(prefix) {
		return "", errors.New("the prefix seems to hold parameters; put a ? before the first")
	}
	if prefix == "." || !fs.ValidPath(prefix) {
		return "", errors.New(`the prefix must be UTF-8 with no empty, "." or ".." part`)
	}
	return prefix + "/", nil
}

// truth reads a parameter that is true or false.
func truth(values map[string]string, name string, otherwise bool) (bool, error) {
	if values[name] == "" {
		return otherwise, nil
	}
	value, err := strconv.ParseBool(strings.ToLower(values[name]))
	if err != nil {
		return false, fmt.Errorf("%s must be true or false", name)
	}
	return value, nil
}

// parameters gives the query's values by lower-case name.
func parameters(u *url.URL, known ...string) (map[string]string, error) {
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("its parameters are malformed; write ?name=value&name=value")
	}
	values := map[string]string{}
	for _, typed := range slices.Sorted(maps.Keys(query)) {
		name := strings.ToLower(typed)
		if !slices.Contains(known, name) {
			if !plainWord.MatchString(typed) || query.Get(typed) == "" { // it may be the rest of a secret
				typed = "..."
			}
			return nil, fmt.Errorf("unknown parameter %q; %s:// takes %s", typed, u.Scheme, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if _, repeated := values[name]; repeated || len(query[typed]) > 1 {
			return nil, fmt.Errorf("parameter %q is given twice", name)
		}
		values[name] = query.Get(typed)
	}
	return values, nil
}
