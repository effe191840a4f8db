package locate

import (
	"fmt"
	"strings"
	"testing"
)

var spellings = map[string]string{
	"/var/lib/varve/":                          "file:///var/lib/varve",
	"FILE:///var/a%20b/":                       "file:///var/a%20b",
	"ETCD://B:1, a,[::1],a:2379/x/y/?TLS=true": "etcd://[::1]:2379,a:2379,b:1/x/y",
	"etcd://h?compact=false":                   "etcd://h:2379",
	"s3://logs?SSE=AES256":                     "s3://logs",
	"s3://logs?sse-kms-key-id=arn:aws:kms:eu-west-1:1:alias/a-b": "s3://logs",
	"s3://logs/":           "s3://logs",
	"minio://h:9000/logs/": "minio://h:9000/logs",
	"S3://logs/a/b/?Region=eu-west-1&endpoint=HTTP://h:9000/": "s3://logs/a/b?endpoint=http://h:9000&region=eu-west-1",
	"minio://[::1]:9000/logs/a?TLS=False":                     "minio://[::1]:9000/logs/a?tls=false",
}

func TestSpellingsOfOneURLAgree(t *testing.T) {
	for raw, want := range spellings {
		if got, err := parse(raw); err != nil || got.String() != want {
			t.Errorf("%q gave %v, %v; want %s", raw, got, err, want)
		}
	}
}

func TestOnePlaceIsNotUsedInTwoWays(t *testing.T) {
	const bucket = "s3://logs/a?endpoint=http://h:9000&sse=kms"
	for other, want := range map[string]string{
		"S3://logs/a/?SSE=aws:kms&endpoint=http://H:9000/": "true <nil>",
		"s3://logs/b?endpoint=http://h:9000":               "false <nil>",
		"s3://logs/a":                                      "false <nil>",
		"etcd://h:9000/logs/a":                             "false <nil>",
		"":                                                 "false <nil>",
		"s3://logs/a?endpoint=http://h:9000":               "their encryption",
		bucket + "&sse-kms-key-id=k":                       "their encryption",
		bucket + "&region=eu-west-1":                       "their region",
		"minio://h:9000/logs/a?tls=false&sse=kms":          "their scheme",
	} {
		if got := fmt.Sprint(Same(other, bucket)); !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q", other, got, want)
		}
	}
}

func TestBadURLsAreExplainedWithoutTheirSecrets(t *testing.T) {
	for raw, want := range map[string]string{
		"":                                        "neither",
		"key:SECRET@host/logs":                    "neither",
		"gs://logs":                               `unknown scheme "gs"`,
		"file://var/lib":                          "three slashes",
		"file:///a?tls=false":                     "takes none",
		"etcd://root:SECRET@h/p":                  "VARVE_ETCD_PASSWORD",
		"etcd://root:SECRET/p":                    "needs hosts",
		"etcd:///p":                               "needs hosts",
		"etcd://a,,b/p":                           "needs hosts",
		"etcd://h/p?password=SECRET":              `unknown parameter "password"`,
		"etcd://h/p?cert=c.pem":                   "go together",
		"etcd://h/p?ca=c.pem&tls=false":           "no use",
		"etcd://h/a/../b":                         "prefix",
		"s3://":                                   "bucket's name",
		"s3://h:9000/logs":                        "?endpoint=",
		"s3://logs/a/../b":                        "prefix",
		"s3://logs?endpoint=h:9000":               "endpoint must",
		"s3://logs?region=a&REGION=b":             "twice",
		"s3://logs?secret_key=SECRET":             `unknown parameter "secret_key"`,
		"s3://logs?endpoint=http://k:SECRET%40h":  "AWS_SECRET_ACCESS_KEY",
		"minio://key:SECRET/x@h/logs":             "AWS_SECRET_ACCESS_KEY",
		"minio://key:SECRET/logs":                 "malformed",
		"s3://logs?SECRET":                        "unknown parameter",
		"s3://logs/a&secret_key=SECRET":           "put a ?",
		"s3://logs?sse=SECRET":                    "s3 or kms",
		"s3://logs?sse=s3&sse-kms-key-id=k":       "goes with sse=kms",
		"minio://h/logs?sse-kms-key-id=SECRET%0A": "id, alias or ARN",
		"minio://h:9000":                          "a host and a bucket",
		"minio://h/logs?tls=maybe":                "true or false",
	} {
		_, err := parse(raw)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(strings.ReplaceAll(err.Error(), "AWS_SECRET", ""), "SECRET") {
			t.Errorf("%q gave %v; want %q", raw, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for raw := range spellings {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		got, err := parse(raw)
		if err != nil {
			return
		}
		if got.scheme == "etcd" {
			if l := got.etcd; len(l.Endpoints) == 0 || l.Prefix[0] != '/' || !strings.HasSuffix(l.Prefix, "/") {
				t.Fatalf("%q gave %#v", raw, got)
			}
			return
		}
		if got.scheme == "file" && !strings.HasPrefix(got.String(), "file:///") || got.scheme != "file" && got.Bucket == "" {
			t.Fatalf("%q gave %#v", raw, got)
		}
		if strings.HasPrefix(got.Prefix, "/") || got.Prefix != "" && !strings.HasSuffix(got.Prefix, "/") {
			t.Fatalf("%q gave prefix %q", raw, got.Prefix)
		}
	})
}
