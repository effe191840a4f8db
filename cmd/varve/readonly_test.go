package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"varve/frontend/broker"
	"varve/frontend/node"
	"varve/protocol/batch"
	"varve/storage/objstore"
)

// abandonedCluster leaves one record in the topic t, and no frontend.
func abandonedCluster(t *testing.T, bucket, journal string) {
	ctx, cfg := t.Context(), node.Config{DataDir: t.TempDir()}
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	closeStores, err := openStores(ctx, &cfg, bucket, journal, objstore.Options{})
	check(err)
	cfg.PeerListener, err = net.Listen("tcp", "127.0.0.1:0")
	check(err)
	n, err := node.Open(ctx, cfg)
	check(err)
	client, err := n.Broker.Connect(ctx)
	check(err)
	topic := broker.TopicRef{Name: "t"}
	_, err = client.Topics(ctx, []broker.TopicRef{topic}, true)
	check(err)
	records := batch.Build([]batch.Record{{Value: []byte("hello")}}, batch.BuildOptions{})
	appended, err := client.Produce(ctx, []broker.Records{{Partition: broker.PartitionRef{Topic: topic}, Batch: records}}).Wait()
	client.Close()
	check(errors.Join(err, appended[0].Err, n.Close(ctx), closeStores()))
}

// describeTree tells of every file and folder, with the time of its last change.
func describeTree(t *testing.T, root string) string {
	var tree strings.Builder
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		info, statErr := os.Stat(path)
		if err = errors.Join(err, statErr); err == nil && path != root {
			fmt.Fprintln(&tree, path, info.Size(), info.ModTime())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return tree.String()
}

func TestAPrivateFrontendReadsACopiedBucketAndLeavesNoTrace(t *testing.T) {
	bucket, temp := t.TempDir(), t.TempDir()
	abandonedCluster(t, bucket, "")
	if err := os.Remove(filepath.Join(bucket, ".tmp")); err != nil { // copying tools drop empty folders
		t.Fatal(err)
	}
	before := describeTree(t, bucket)
	t.Setenv("TMPDIR", temp)
	dial, closeAll, err := openReadOnly(t.Context(), bucket, "", zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	connect := func(options ...kgo.Opt) *kgo.Client {
		client, err := kgo.NewClient(append(options, kgo.Dialer(dial), kgo.DefaultProduceTopic("t"))...)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		return client
	}
	client := connect(kgo.ConsumeTopics("t"))
	if records := client.PollFetches(t.Context()).Records(); len(records) != 1 || string(records[0].Value) != "hello" {
		t.Errorf("read %v", records)
	}
	if err := client.ProduceSync(t.Context(), kgo.StringRecord("x")).FirstErr(); !errors.Is(err, kerr.PolicyViolation) {
		t.Errorf("a produce gave %v", err)
	}
	if _, _, err := connect(kgo.TransactionalID("x")).ProducerID(t.Context()); !errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		t.Errorf("a transactional producer was told %v", err)
	}

	if err := closeAll(); err != nil {
		t.Error(err)
	}
	if _, err := dial(context.Background(), "tcp", "any:1"); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a dial after the close gave %v", err)
	}
	if after := describeTree(t, bucket) + describeTree(t, temp); after != before {
		t.Errorf("the bucket held\n%sand it and TMPDIR now hold\n%s", before, after)
	}
}

func TestAPrivateFrontendSaysWhatIsWrongWithItsStores(t *testing.T) {
	root, temp := t.TempDir(), t.TempDir()
	bucket, journal := filepath.Join(root, "bucket"), filepath.Join(root, "journal")
	abandonedCluster(t, bucket, journal)
	before := describeTree(t, root)
	t.Setenv("TMPDIR", temp)
	for _, test := range []struct{ bucket, journal, want string }{
		{bucket + "-typo", "", "missing, empty or unreadable"},
		{t.TempDir(), "", "missing, empty or unreadable"},
		{root, "", "there is no cluster in file://" + root},
		{bucket, "", "pass --journal (it was created with file://" + journal},
		{"minio://127.0.0.1:1/logs", "minio://127.0.0.1:1/logs/?sse=s3", "the same place, but differ in their encryption"},
		{bucket, root, "is not the journal of the cluster"},
	} {
		if _, _, err := openReadOnly(t.Context(), test.bucket, test.journal, zap.NewNop()); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
	if after := describeTree(t, root) + describeTree(t, temp); after != before {
		t.Errorf("the stores held\n%sand they and TMPDIR now hold\n%s", before, after)
	}
}
