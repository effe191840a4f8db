package locate

import (
	"errors"
	"net/url"
	"strings"

	"varve/storage/objstore/s3http"
)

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
