//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"varve/test/rig"
)

// readOnlyEnv gives credentials with just the policy that the manual shows.
func (w *world) readOnlyEnv(bucket rig.Bucket) []string {
	w.Helper()
	manual, err := os.ReadFile("../../docs/replay.md")
	w.must(err)
	_, policy, _ := strings.Cut(string(manual), "```json\n")
	policy, _, _ = strings.Cut(policy, "```")
	env, err := w.minio.EnvWithPolicy(strings.ReplaceAll(policy, "my-bucket", bucket.Name))
	w.must(err)
	return env
}

func (w *world) objectsIn(bucket rig.Bucket, folder string) (keys []string) {
	w.Helper()
	for object := range w.minio.Client.ListObjects(w.ctx, bucket.Name, minio.ListObjectsOptions{Prefix: bucket.Prefix + "/" + folder, Recursive: true}) {
		w.must(object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}

func TestAReadOnlyFrontendFollowsAClusterWithTheLeastPolicy(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		bucket := w.bucket()
		bucket.Prefix = "varve"
		env := w.readOnlyEnv(bucket)
		prepare := func(bucket rig.Bucket, flags ...string) *rig.Frontend {
			f := w.prepare(bucket.URL(driver), flags...)
			f.Env = env
			return f
		}
		w.expectRefusal(prepare(bucket, "--read-only"), "there is no cluster")
		w.expectRefusal(prepare(bucket), "denied")

		var journal []string
		if driver == "minio" {
			journal = []string{"--journal", rig.JournalURL(w.etcdAddr())}
		}
		writer := w.serve(bucket.URL(driver), append(journal, "--merge-interval", "200ms", "--delete-grace", "200ms")...)
		if journal != nil {
			w.expectRefusal(prepare(bucket, "--read-only"), "keeps its journal elsewhere.*"+journal[1])
		}
		load := w.newWorkload(writer)
		producer := load.produce(writer)
		reader := prepare(bucket, append(journal, "--read-only")...)
		w.must(reader.Start())
		tail := load.tail(reader)
		w.await("merges and checkpoints", func() bool {
			return len(w.objectsIn(bucket, "archives/")) > 0 && len(w.objectsIn(bucket, "checkpoints/")) > 1
		})
		producer.awaitProgress()
		acknowledged := producer.newestAcked.Load()
		w.await("the tail", func() bool { return tail.records.Load() >= acknowledged })
		if members := w.objectsIn(bucket, "members/"); len(members) != 1 {
			w.Errorf("the members are %v", members)
		}

		load.stop()
		writer.Kill()
		load.check(reader)
		w.replace(reader)
		load.check(reader)
		stored := w.records(reader, workloadTopic)
		w.must(reader.Stop())

		replay, err := w.rig.Run(binary, append([]string{"replay", workloadTopic, "--format", "json", "--meta-only", "--bucket", bucket.URL(driver)}, journal...), env)
		w.must(err)
		w.must(replay.Wait())
		if printed := int64(strings.Count(replay.Log(), "\n")); printed != stored {
			w.Errorf("varve replay printed %d lines for %d records", printed, stored)
		}
	})
}
