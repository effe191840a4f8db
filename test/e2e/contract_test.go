//go:build e2e

package e2e

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"varve/storage/objstore"
	"varve/storage/objstore/contract"
	"varve/storage/objstore/minio"
	"varve/storage/objstore/s3"
	"varve/storage/objstore/s3http"
	"varve/test/rig"
)

func (w *world) runContract(driver string, bucket rig.Bucket, encryption s3http.Encryption) {
	// The drivers run in this process, and must not find the user's own settings.
	for _, setting := range append(rig.StoreEnv(), "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull) {
		name, value, _ := strings.Cut(setting, "=")
		w.Setenv(name, value)
	}
	contract.Run(w.T, func(t *testing.T) (d objstore.Driver) {
		at := s3http.Location{Endpoint: "http://" + bucket.Addr, Region: rig.Region, Bucket: bucket.Name, Prefix: rand.Text() + "/", Encryption: encryption}
		var err error
		if driver == "s3" {
			d, err = s3.Open(t.Context(), at)
		} else {
			d, err = minio.Open(at)
		}
		if err != nil {
			t.Fatal(err)
		}
		return d
	})
}

func TestContractHoldsOnMinIO(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) { w.runContract(driver, w.bucket(), s3http.Encryption{}) })
}

// Figures and faults on simulated S3 mean something only if the proxy is faithful.
func TestProxyKeepsTheContract(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		bucket, _ := w.proxiedBucket()
		w.runContract(driver, bucket, s3http.Encryption{})
	})
}
