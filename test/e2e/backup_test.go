//go:build e2e

package e2e

import (
	"bytes"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
	"varve/test/slowstore"
)

// command runs varve to its end, and gives what it printed.
func (w *world) command(env []string, args ...string) (string, error) {
	w.Helper()
	process, err := w.rig.Run(binary, args, env)
	w.must(err)
	err = process.Wait()
	return process.Log(), err
}

func (w *world) expectFinding(args []string, patterns ...string) {
	w.Helper()
	printed, err := w.command(rig.StoreEnv(), args...)
	for _, pattern := range patterns {
		if err == nil || !regexp.MustCompile(pattern).MatchString(printed) {
			w.Fatalf("%v ended with %v; want a failure and %q in:\n%s", args, err, pattern, printed)
		}
	}
}

// followManual runs the commands under a heading of docs/backup.md, but for serve.
func (w *world) followManual(heading string, urls *strings.Replacer, env []string) {
	w.Helper()
	manual, err := os.ReadFile("../../docs/backup.md")
	w.must(err)
	_, steps, _ := strings.Cut(string(manual), "## "+heading+"\n")
	_, steps, _ = strings.Cut(steps, "```sh\n")
	steps, _, _ = strings.Cut(steps, "```")
	if !strings.HasPrefix(steps, "varve ") {
		w.Fatalf("no commands under %q", heading)
	}
	for step := range strings.Lines(steps) {
		if args := strings.Fields(urls.Replace(step))[1:]; args[0] != "serve" {
			printed, err := w.command(env, args...)
			if w.Logf("%s%s", step, printed); err != nil {
				w.Fatal(err)
			}
		}
	}
}

func TestABackupMadeUnderLoadByTheManualsStepsRestores(t *testing.T) {
	onDrivers(t, sdkDrivers, func(w *world, driver string) {
		bucket, backups, restored := w.bucket(), w.bucket(), w.bucket()
		bucket.Prefix = "varve"
		urls := strings.NewReplacer("s3://my-bucket/varve", bucket.URL(driver), "s3://my-backups/varve", backups.URL(driver), "s3://my-bucket/restored", restored.URL(driver))
		oldEnv, newEnv := rig.StoreEnv(), rig.StoreEnv()
		if driver == "minio" {
			oldEnv = append(oldEnv, "VARVE_JOURNAL="+rig.JournalURL(w.etcdAddr()))
			newEnv = append(newEnv, "VARVE_JOURNAL="+rig.JournalURL(w.etcdAddr()))
		}
		start := func(b rig.Bucket, env []string) *rig.Frontend {
			f := w.prepare(b.URL(driver), "--merge-interval", "500ms", "--delete-grace", "2s")
			f.Env = env
			w.must(f.Start())
			return f
		}
		original := start(bucket, oldEnv)
		load := w.newWorkload(original)
		producer := load.produce(original)
		w.await("an upload", func() bool { return len(w.objectsIn(bucket, "segments/")) > 0 })
		first := w.objectsIn(bucket, "segments/")[0]
		w.await("collection", func() bool { return !slices.Contains(w.objectsIn(bucket, "segments/"), first) })

		var owed kadm.ListedOffsets // the ends, which are past all that was acknowledged
		admin, err := original.Client()
		w.must(err)
		defer admin.Close()
		for range 2 {
			owed, err = kadm.NewClient(admin).ListEndOffsets(w.ctx, workloadTopic)
			w.must(errors.Join(err, owed.Error()))
			w.followManual("Backing up", urls, oldEnv)
			producer.awaitProgress()
		}
		if printed, err := w.command(oldEnv, "verify", "--deep", "--bucket", bucket.URL(driver)); err != nil {
			w.Fatalf("verify under load: %v\n%s", err, printed)
		}
		load.stop()

		// The original goes on running, as it does in a drill.
		w.followManual("Restoring", urls, newEnv)
		twin := start(restored, newEnv)
		found, err := twin.ReadToEnd(w.ctx, workloadTopic, kgo.ReadUncommitted())
		w.must(err)
		values := map[[2]int64][]byte{}
		for _, r := range found {
			values[[2]int64{int64(r.Partition), r.Offset}] = r.Value
		}
		written, err := original.ReadToEnd(w.ctx, workloadTopic, kgo.ReadUncommitted())
		w.must(err)
		written = slices.DeleteFunc(written, func(r *kgo.Record) bool { return r.Offset >= owed[r.Topic][r.Partition].Offset })
		for _, r := range written {
			if !bytes.Equal(values[[2]int64{int64(r.Partition), r.Offset}], r.Value) {
				w.Fatalf("offset %d of partition %d was not restored", r.Offset, r.Partition)
			}
		}
		if w.Logf("%d records were owed, and %d restored", len(written), len(found)); len(written) == 0 {
			w.Error("nothing was written before the backup")
		}

		client, err := twin.Client()
		w.must(err)
		defer client.Close()
		w.must(client.ProduceSync(w.ctx, &kgo.Record{Topic: workloadTopic, Value: []byte("after")}).FirstErr())
		w.must(twin.AwaitMerged(w.ctx))
		w.replace(twin)
		if got := w.records(twin, workloadTopic); got != int64(len(found))+1 {
			w.Errorf("the restored cluster has %d records after one was added to %d", got, len(found))
		}
		load.check(original)
	})
}

func TestDoctorAndVerifyFindPlantedFaults(t *testing.T) {
	w := newWorld(t)
	bucket := w.bucket()
	bucket.Prefix = "varve"
	at := []string{"--bucket", bucket.URL("s3")}
	wrong := w.freeAddr()
	f := w.serve(at[1], "--merge-interval", "1h")
	w.must(f.CreateTopic(w.ctx, "orders", 1))
	client, err := f.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	w.must(err)
	defer client.Close()
	for _, value := range []string{strings.Repeat("large", 150_000), "second", "third", "fourth"} {
		w.must(client.ProduceSync(w.ctx, &kgo.Record{Topic: "orders", Value: []byte(value)}).FirstErr())
	}
	for _, run := range []struct {
		env  []string
		args []string
	}{
		{rig.StoreEnv(), []string{"doctor", "--brokers", f.KafkaAddr}},
		{w.readOnlyEnv(bucket), []string{"doctor", "--read-only"}},
		{w.readOnlyEnv(bucket), []string{"verify", "--deep"}},
	} {
		printed, err := w.command(run.env, append(run.args, at...)...)
		if w.Log(printed); err != nil {
			w.Fatal(err)
		}
	}
	if printed, err := w.command(w.readOnlyEnv(bucket), append(at, "doctor")...); err == nil || !strings.Contains(printed, "FAIL  bucket permissions") {
		w.Errorf("with no right to write, doctor ended with %v:\n%s", err, printed)
	}

	misled := w.serve(at[1], "--merge-interval", "1h", "--advertise", wrong)
	w.expectFinding(append(at, "doctor", "--brokers", misled.KafkaAddr), "FAIL +kafka "+wrong+" .*no topic", "Fix: Set --advertise .* "+misled.KafkaAddr)
	misled.Kill()
	f.Kill()

	heedless, proxy := w.proxiedBucket()
	proxy.SetFaults(slowstore.Faults{IgnoreIfNoneMatch: true})
	w.expectFinding([]string{"doctor", "--bucket", heedless.URL("s3")}, "FAIL +bucket creates .*any topic", "Fix: It does not honour create-if-absent")

	content := func(key string) []byte {
		object, err := w.minio.Client.GetObject(w.ctx, bucket.Name, key, minio.GetObjectOptions{})
		w.must(err)
		whole, err := io.ReadAll(object)
		w.must(err)
		return whole
	}
	put := func(key string, object []byte) {
		_, err := w.minio.Client.PutObject(w.ctx, bucket.Name, key, bytes.NewReader(object), int64(len(object)), minio.PutObjectOptions{})
		w.must(err)
	}
	entries := w.objectsIn(bucket, "journal/")
	entry := entries[slices.IndexFunc(entries, func(key string) bool { return bytes.Contains(content(key), []byte("second")) })]
	for key, offsets := range map[string]string{w.objectsIn(bucket, "segments/")[0]: "0 to 0", entry: "from 1 on"} {
		whole, affected := content(key), "topic orders, partition 0: offsets "+offsets
		flipped := slices.Clone(whole)
		flipped[len(flipped)/2] ^= 1
		put(key, flipped)
		w.expectFinding(append(at, "verify", "--deep"), "FAULT "+strings.TrimPrefix(key, "varve/")+": corrupt", affected)
		w.must(w.minio.Client.RemoveObject(w.ctx, bucket.Name, key, minio.RemoveObjectOptions{}))
		w.expectFinding(append(at, "verify"), "FAULT "+strings.TrimPrefix(key, "varve/")+": missing", affected)
		put(key, whole)
	}
}
