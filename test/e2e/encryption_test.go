//go:build e2e

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/storage/objstore/s3http"
	"varve/test/rig"
)

const kmsKey = "varve-key"

func (w *world) startMinIOWithKMS() {
	var err error
	w.minio, err = w.rig.StartMinIO("MINIO_KMS_SECRET_KEY=" + kmsKey + ":" + base64.StdEncoding.EncodeToString([]byte(rand.Text()+"......")))
	w.must(err)
}

func TestContractHoldsUnderEncryption(t *testing.T) {
	w := newWorld(t)
	w.startMinIOWithKMS()
	for _, driver := range sdkDrivers {
		for _, e := range []s3http.Encryption{{Method: s3http.SSES3}, {Method: s3http.SSEKMS, KeyID: kmsKey}} {
			t.Run(driver+" "+e.Method, func(t *testing.T) { (&world{T: t}).runContract(driver, w.bucket(), e) })
		}
	}
}

func TestEveryObjectIsEncryptedAtRest(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		w.startMinIOWithKMS()
		marker := []byte(rand.Text())
		for parameter, method := range map[string]string{"sse=s3": s3http.SSES3, "sse=kms": s3http.SSEKMS, "sse-kms-key-id=" + kmsKey: s3http.SSEKMS} {
			bucket := w.bucket()
			f := w.serve(bucket.URL(driver) + "&" + parameter)
			w.storeAndReadBack(f, marker, bytes.Repeat(marker, 30_000)) // one inline, and one uploaded
			w.must(f.Stop())
			w.expectEncrypted(bucket, method)
		}
		w.must(filepath.WalkDir(w.rig.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && strings.Contains(path, "drive") {
				if stored, _ := os.ReadFile(path); bytes.Contains(stored, marker) {
					w.Errorf("%s holds a record in the clear", path)
				}
			}
			return nil // MinIO's own files come and go
		}))
		w.expectRefusal(w.prepare(w.bucket().URL(driver)+"&sse-kms-key-id=other"), "check sse-kms-key-id")
	})
}

func (w *world) storeAndReadBack(f *rig.Frontend, values ...[]byte) {
	connect := func(opts ...kgo.Opt) *kgo.Client {
		client, err := f.Client(append(opts, kgo.AllowAutoTopicCreation())...)
		w.must(err)
		return client
	}
	producer := connect(kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer producer.Close()
	for _, value := range values {
		w.must(producer.ProduceSync(w.ctx, &kgo.Record{Topic: "t", Value: value}).FirstErr())
	}
	w.replace(f)
	consumer := connect(kgo.ConsumeTopics("t"))
	defer consumer.Close()
	for _, value := range values {
		fetches := consumer.PollRecords(w.ctx, 1)
		if w.must(fetches.Err()); !bytes.Equal(fetches.Records()[0].Value, value) {
			w.Error("a record came back changed")
		}
	}
}

func (w *world) expectEncrypted(bucket rig.Bucket, method string) {
	folders := map[string]bool{}
	for object := range w.minio.Client.ListObjects(w.ctx, bucket.Name, minio.ListObjectsOptions{Recursive: true}) {
		info, err := w.minio.Client.StatObject(w.ctx, bucket.Name, object.Key, minio.StatObjectOptions{})
		w.must(err)
		if got := info.Metadata.Get("X-Amz-Server-Side-Encryption"); got != method {
			w.Errorf("%s is encrypted with %q, want %s", object.Key, got, method)
		}
		folders[filepath.Dir(object.Key)] = true
	}
	if !folders["journal"] || !folders["segments"] {
		w.Errorf("looked only at %v", folders)
	}
}

func TestStartupRefusesToEncryptWithoutAKMS(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		w.expectRefusal(w.prepare(w.bucketURL(driver)+"&sse=s3"), "give it a KMS")
	})
}
