package locate

import (
	"cmp"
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
