package locate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"varve/storage/objstore"
	"varve/storage/objstore/contract"
)

// An interceptor answers a request in the fake store's place, or gives false.
type interceptor func(http.ResponseWriter, *http.Request) bool

// fakeS3 gives an unstarted server that has the bucket "logs".
func fakeS3(t *testing.T, intercept interceptor) *httptest.Server {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "hunter2", "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "", "AWS_CA_BUNDLE": "",
	} {
		t.Setenv(name, value)
	}
	backend := s3mem.New()
	if err := backend.CreateBucket("logs"); err != nil {
		t.Fatal(err)
	}
	fake := gofakes3.New(backend).Server()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept == nil || !intercept(w, r) {
			fake.ServeHTTP(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

// An sdk opens its driver on a prefix of a bucket at an endpoint.
type sdk func(t *testing.T, endpoint, bucket string) objstore.Driver

func (open sdk) onFake(t *testing.T, intercept interceptor) objstore.Driver {
	server := fakeS3(t, intercept)
	server.Start()
	return open(t, server.URL, "logs")
}

func forEachSDK(t *testing.T, test func(*testing.T, sdk)) {
	for _, scheme := range []string{"s3", "minio"} {
		t.Run(scheme, func(t *testing.T) {
			test(t, func(t *testing.T, endpoint, bucket string) objstore.Driver {
				raw := fmt.Sprintf("s3://%s/our/prefix?endpoint=%s", bucket, endpoint)
				if protocol, host, _ := strings.Cut(endpoint, "://"); scheme == "minio" {
					raw = fmt.Sprintf("minio://%s/%s/our/prefix?tls=%t", host, bucket, protocol == "https")
				}
				target, err := parse(raw)
				if err != nil {
					t.Fatal(err)
				}
				driver, err := target.open(t.Context(), objstore.Options{})
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { _ = driver.Close() })
				return driver
			})
		})
	}
}

func refuse(status int, code string) interceptor {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
		w.WriteHeader(status)
		if code != "" {
			_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>no</Message><Token-0>hunter2</Token-0></Error>", code)
		}
		return true
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if got := fmt.Sprint(err); !strings.Contains(got, cmp.Or(want, "<nil>")) || strings.Contains(got, "hunter2") {
		t.Errorf("got %v; want %q", err, want)
	}
}

func TestContract(t *testing.T) {
	forEachSDK(t, func(t *testing.T, open sdk) {
		contract.Run(t, func(t *testing.T) objstore.Driver {
			return open.onFake(t, func(w http.ResponseWriter, r *http.Request) bool {
				return r.URL.Query().Has("lifecycle") && refuse(404, "NoSuchLifecycleConfiguration")(w, r)
			})
		})
	})
}

func TestACreateIsOneUnsignedRequestWithItsChecksum(t *testing.T) {
	forEachSDK(t, func(t *testing.T, open sdk) {
		for status, code := range map[int]string{409: "ConditionalRequestConflict", 503: "SlowDown", 404: "NoSuchKey"} {
			var requests atomic.Int32
			driver := open.onFake(t, func(w http.ResponseWriter, r *http.Request) bool {
				requests.Add(1)
				got := []string{r.URL.Path, r.Header.Get("If-None-Match"), r.Header.Get("X-Amz-Content-Sha256"), r.Header.Get("X-Amz-Checksum-Crc32c")}
				if fmt.Sprint(got) != "[/logs/our/prefix/k * UNSIGNED-PAYLOAD 4waSgw==]" || r.ContentLength != 9 {
					t.Errorf("sent %q and length %d", got, r.ContentLength)
				}
				return refuse(status, code)(w, r)
			})
			err := driver.Create(t.Context(), "k", objstore.NewBody([]byte("123456789")))
			if err == nil || errors.Is(err, objstore.ErrExists) || errors.Is(err, objstore.ErrNotFound) || requests.Load() != 1 {
				t.Errorf("%s gave %v after %d requests", code, err, requests.Load())
			}
		}
	})
}

func TestOnlyTheStoreCanSayThatAKeyIsAbsent(t *testing.T) {
	forEachSDK(t, func(t *testing.T, open sdk) {
		for _, code := range []string{"", "NoSuchBucket"} {
			_, _, err := open.onFake(t, refuse(404, code)).Get(t.Context(), "k", objstore.Range{})
			if err == nil || errors.Is(err, objstore.ErrNotFound) {
				t.Errorf("404 %q gave %v", code, err)
			}
		}
	})
}

func TestAnIgnoredRangeIsAnError(t *testing.T) {
	forEachSDK(t, func(t *testing.T, open sdk) {
		driver := open.onFake(t, func(_ http.ResponseWriter, r *http.Request) bool { r.Header.Del("Range"); return false })
		expectError(t, driver.Put(t.Context(), "k", objstore.NewBody([]byte("0123"))), "")
		_, _, err := driver.Get(t.Context(), "k", objstore.Range{Start: 1, Size: 2})
		expectError(t, err, "asked for range")
	})
}

func TestStartUpSaysWhatToDo(t *testing.T) {
	forEachSDK(t, func(t *testing.T, open sdk) {
		check := func(d objstore.Driver) error { return objstore.New(d, objstore.Options{}).CheckAccess(t.Context()) }
		var requests atomic.Int32
		for want, intercept := range map[string]interceptor{
			"rejects the credentials": refuse(403, "SignatureDoesNotMatch"),
			"region=eu-north-1":       refuse(301, "PermanentRedirect"),
			"does not answer as S3":   refuse(404, ""),
			"the endpoint speaks HTTPS": func(w http.ResponseWriter, _ *http.Request) bool {
				http.Error(w, "Client sent an HTTP request to an HTTPS server.", http.StatusBadRequest)
				return true
			},
			"s3:ListBucket": func(w http.ResponseWriter, r *http.Request) bool {
				return !r.URL.Query().Has("prefix") && refuse(403, "AccessDenied")(w, r)
			},
			"": func(w http.ResponseWriter, r *http.Request) bool {
				return requests.Add(1) < 3 && refuse(503, "SlowDown")(w, r)
			},
		} {
			expectError(t, check(open.onFake(t, intercept)), want)
		}

		plain, secure := fakeS3(t, nil), fakeS3(t, nil)
		plain.Start()
		secure.StartTLS()
		expectError(t, check(open(t, plain.URL, "missing")), "bucket does not exist")
		expectError(t, check(open(t, "https://"+plain.Listener.Addr().String(), "logs")), "speaks plain HTTP")
		expectError(t, check(open(t, secure.URL, "logs")), "not trusted")
	})
}

func TestStartUpRefusesAStoreThatIgnoresTheCondition(t *testing.T) {
	forEachSDK(t, func(t *testing.T, open sdk) {
		driver := open.onFake(t, func(_ http.ResponseWriter, r *http.Request) bool { r.Header.Del("If-None-Match"); return false })
		expectError(t, objstore.New(driver, objstore.Options{}).CheckCreate(t.Context()), "does not honour create-if-absent")
	})
}

func TestStartUpRefusesHarmfulLifecycleRules(t *testing.T) {
	const on, expire = "<Status>Enabled</Status>", "<Expiration><Days>30</Days></Expiration>"
	move := func(class string) string {
		return "<Transition><Days>9</Days><StorageClass>" + class + "</StorageClass></Transition>"
	}
	forEachSDK(t, func(t *testing.T, open sdk) {
		for rule, want := range map[string]string{
			on + expire: "would delete",
			on + expire + "<Filter><Prefix>our/prefix/journal</Prefix></Filter>":                        "would delete",
			on + expire + "<Filter><And><Prefix>ou</Prefix></And></Filter>":                             "would delete",
			on + expire + "<Prefix>theirs/</Prefix>":                                                    "",
			on + expire + "<Filter><Prefix>our/prefix2/</Prefix></Filter>":                              "",
			on + expire + "<Filter><Tag><Key>k</Key><Value>v</Value></Tag></Filter>":                    "",
			on + "<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>": "",
			"<Status>Disabled</Status>" + expire:                                                        "",
			on + move("GLACIER_IR"):                                                                     "",
			on + move("DEEP_ARCHIVE"):                                                                   "without a restore",
		} {
			driver := open.onFake(t, func(w http.ResponseWriter, _ *http.Request) bool {
				_, _ = fmt.Fprintf(w, "<LifecycleConfiguration><Rule><ID>r</ID>%s</Rule></LifecycleConfiguration>", rule)
				return true
			})
			expectError(t, objstore.New(driver, objstore.Options{}).CheckLifecycle(t.Context()), want)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		expectError(t, objstore.New(open.onFake(t, refuse(403, "AccessDenied")), objstore.Options{}).CheckLifecycle(ctx), "")
	})
}

func TestAStoreThatIgnoresEncryptionIsRefused(t *testing.T) {
	server := fakeS3(t, nil)
	server.Start()
	for _, raw := range []string{"s3://logs?sse=s3&endpoint=" + server.URL, "minio://" + server.Listener.Addr().String() + "/logs?tls=false&sse=kms"} {
		store, err := Open(t.Context(), raw, objstore.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if err := store.CheckCreate(t.Context()); err == nil || !strings.Contains(err.Error(), "does not encrypt") {
			t.Errorf("%s gave %v", raw, err)
		}
		_ = store.Close()
	}
}
