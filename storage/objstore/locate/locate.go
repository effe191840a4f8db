// Package locate opens the store that a URL names:
//
//	file:///dir, or a plain path
//	s3://bucket/prefix?endpoint=URL&region=R
//	minio://host:port/bucket/prefix?tls=false&region=R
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
	"varve/storage/objstore/minio"
	"varve/storage/objstore/s3"
	"varve/storage/objstore/s3http"
)

const forms = "use file:///dir, s3://bucket/prefix?endpoint=URL&region=R or minio://host:port/bucket/prefix?tls=false"

var (
	errCredentials = errors.New("credentials do not belong in the URL; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")

	bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)
	plainWord  = regexp.MustCompile(`^[A-Za-z0-9_-]{0,32}$`)
)

// Open gives the store at rawURL, and fills in o.Location. It makes a missing
// directory, but sends no request: see [objstore.Store.CheckAccess].
func Open(ctx context.Context, rawURL string, o objstore.Options) (*objstore.Store, error) {
	name := cmp.Or(o.Name, "bucket")
	t, err := parse(rawURL)
	if err != nil {
		return nil, fmt.Errorf("bad %s URL: %w", name, err)
	}
	driver, err := t.open(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as the %s: %w", t, name, err)
	}
	o.Location = t.String()
	return objstore.New(driver, o), nil
}

// A target is a parsed URL.
type target struct {
	scheme string
	path   string // for file
	s3http.Location
}

func (t target) open(ctx context.Context) (objstore.Driver, error) {
	switch t.scheme {
	case "s3":
		return s3.Open(ctx, t.Location)
	case "minio":
		return minio.Open(t.Location)
	default:
		return dir.Open(t.path)
	}
}

// String is the same for every spelling of one URL.
func (t target) String() string {
	u := url.URL{Scheme: t.scheme, Path: t.path}
	var query []string
	switch t.scheme {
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
	scheme, _, isURL := strings.Cut(raw, "://")
	if first, _, _ := strings.Cut(raw, "/"); raw == "" || !isURL && strings.Contains(first, ":") {
		return target{}, errors.New("it is neither a URL nor a path; " + forms)
	}
	if !isURL {
		return parsePath(raw)
	}
	// A secret may hold a slash, so url.Parse cannot be trusted to find it.
	if strings.Contains(raw, "@") && !strings.EqualFold(scheme, "file") {
		return target{}, errCredentials
	}
	u, err := url.Parse(raw)
	if err != nil || u.Fragment != "" {
		return target{}, errors.New("it is malformed (check the port, and escape spaces, % and #); " + forms)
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
	values, err := parameters(u, "endpoint", "region")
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
	return inBucket(u.Scheme, endpoint, values["region"], u.Host+u.Path)
}

func parseMinio(u *url.URL) (target, error) {
	values, err := parameters(u, "tls", "region")
	if err != nil {
		return target{}, err
	}
	secure, err := strconv.ParseBool(strings.ToLower(cmp.Or(values["tls"], "true")))
	if err != nil {
		return target{}, errors.New("tls must be true or false")
	}
	if u.Hostname() == "" || strings.Trim(u.Path, "/") == "" {
		return target{}, errors.New("it needs a host and a bucket, as in minio://host:port/bucket")
	}
	endpoint := "http://" + u.Host
	if secure {
		endpoint = "https://" + u.Host
	}
	return inBucket(u.Scheme, endpoint, values["region"], strings.TrimLeft(u.Path, "/"))
}

// inBucket splits path into a bucket and a prefix.
func inBucket(scheme, endpoint, region, path string) (target, error) {
	bucket, prefix, _ := strings.Cut(path, "/")
	if !bucketName.MatchString(bucket) {
		return target{}, errors.New("the bucket's name must be 3 to 63 letters, digits, dots and hyphens")
	}
	if !plainWord.MatchString(region) {
		return target{}, errors.New("region must be a name such as us-east-1")
	}
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		if prefix == "." || !fs.ValidPath(prefix) {
			return target{}, errors.New(`the prefix must be UTF-8 with no empty, "." or ".." part`)
		}
		prefix += "/"
	}
	return target{scheme: scheme, Location: s3http.Location{Endpoint: endpoint, Region: region, Bucket: bucket, Prefix: prefix}}, nil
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
			if !plainWord.MatchString(typed) {
				typed = "..."
			}
			return nil, fmt.Errorf("unknown parameter %q; %s:// takes %s", typed, u.Scheme, cmp.Or(strings.Join(known, " and "), "none"))
		}
		if _, repeated := values[name]; repeated || len(query[typed]) > 1 {
			return nil, fmt.Errorf("parameter %q is given twice", name)
		}
		values[name] = query.Get(typed)
	}
	return values, nil
}
