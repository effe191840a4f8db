//go:build e2e

package e2e

import (
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/lifecycle"

	"varve/test/rig"
	"varve/test/slowstore"
)

// expectRefusal starts a frontend that must exit by itself, with an error that
// matches each pattern.
func (w *world) expectRefusal(f *rig.Frontend, patterns ...string) {
	w.Helper()
	w.must(f.Launch())
	err := f.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !exit.Exited() {
		w.Fatalf("want a failing exit status, got %v", err)
	}
	log := f.Log()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?i)" + pattern).MatchString(log) {
			w.Errorf("the message does not match %q", pattern)
		}
	}
	for _, unwanted := range []string{"panic:", rig.SecretKey} {
		if strings.Contains(log, unwanted) {
			w.Errorf("the message contains %q", unwanted)
		}
	}
}

func TestStartupRefusesAMissingBucket(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		bucket := w.bucket()
		bucket.Name = "never-made"
		w.expectRefusal(w.prepare(bucket.URL(driver)), "never-made", "does not exist", "create")
	})
}

func TestStartupRefusesWrongCredentials(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		for _, wrong := range []string{"AWS_ACCESS_KEY_ID=nobody", "AWS_SECRET_ACCESS_KEY=" + rig.SecretKey + "-not"} {
			f := w.prepare(w.bucketURL(driver))
			f.Env = append(f.Env, wrong)
			w.expectRefusal(f, "credentials", "AWS_")
		}
	})
}

func TestStartupRefusesAnUnreachableEndpoint(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		w.Parallel()
		silent, err := w.rig.Addr()
		w.must(err)
		bucket := rig.Bucket{Addr: silent, Name: "bucket"}
		w.expectRefusal(w.prepare(bucket.URL(driver)), regexp.QuoteMeta(silent), "reach")
	})
}

func TestStartupRefusesAStoreThatIgnoresCreateIfAbsent(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		bucket, proxy := w.proxiedBucket()
		proxy.SetFaults(slowstore.Faults{IgnoreIfNoneMatch: true})
		f := w.prepare(bucket.URL(driver))
		w.expectRefusal(f, "create-if-absent")

		// With a cluster in the bucket, the index loads while the store is on trial.
		proxy.SetFaults(slowstore.Faults{})
		w.must(f.Start())
		f.Kill()
		proxy.SetFaults(slowstore.Faults{IgnoreIfNoneMatch: true})
		w.expectRefusal(f, "create-if-absent")
		if strings.Contains(f.Log(), "became the sequencer") {
			w.Error("it wrote to the journal before the verdict")
		}
	})
}

func TestStartupRefusesOnlyLifecycleRulesThatExpireItsKeys(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		bucket := w.bucket()
		expire := func(prefix string) {
			w.must(w.minio.Client.SetBucketLifecycle(w.ctx, bucket.Name, &lifecycle.Configuration{
				Rules: []lifecycle.Rule{{
					ID: "tidy-up", Status: "Enabled",
					RuleFilter: lifecycle.Filter{Prefix: prefix},
					Expiration: lifecycle.Expiration{Days: 30},
				}},
			}))
		}
		bucket.Prefix = "varve"
		expire("varve/")
		f := w.prepare(bucket.URL(driver))
		w.expectRefusal(f, "lifecycle", "tidy-up")

		expire("logs/")
		w.must(f.Start())
	})
}

func TestStartupRefusesADataDirectoryInUse(t *testing.T) {
	w := newWorld(t)
	first := w.serve(w.bucketURL("file"))
	w.kcatProduce(first, "topic", []byte("before\n"))

	second := w.prepare(first.Bucket)
	second.DataDir = first.DataDir
	w.expectRefusal(second, regexp.QuoteMeta(first.DataDir), "in use|another")

	w.kcatProduce(first, "topic", []byte("after\n"))
	w.kcatExpect(first, "topic", []byte("before\nafter\n"))
}
