package released

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/frontend/node"
	"varve/test/accounts"
)

// An archive holds a bucket, and the facts that were true of it, one a line.
const (
	bucketFolder = "bucket"
	factsFile    = "facts.txt"
)

func TestReleasedBucketsOpenWhole(t *testing.T) {
	if *release != "" {
		write(t, filepath.Join("testdata", *release+".zip"))
	}
	archives, _ := filepath.Glob("testdata/*.zip")
	if len(archives) == 0 {
		t.Fatal("no released bucket is in testdata")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) { check(t, archive, false) })
		t.Run(filepath.Base(archive)+" from its older checkpoint", func(t *testing.T) { check(t, archive, true) })
	}
}

func check(t *testing.T, archive string, loseCheckpoint bool) {
	root := t.TempDir()
	bucket, f := filepath.Join(root, bucketFolder), frontend{T: t}
	files, err := zip.OpenReader(archive)
	f.must(err)
	defer files.Close()
	f.must(os.CopyFS(root, files))
	want, err := os.ReadFile(filepath.Join(root, factsFile))
	f.must(err)
	if loseCheckpoint {
		f.must(os.Remove(slices.Max(objects(bucket, "checkpoints"))))
	}
	serve(t, bucket, node.Config{}, func(f *frontend) {
		got := f.observe()
		for _, fact := range strings.Split(string(want), "\n") {
			if !got[fact] {
				t.Errorf("missing: %s", fact)
			}
			delete(got, fact)
		}
		for fact := range got {
			t.Errorf("never written: %s", fact)
		}
		// It can be written to as well.
		f.must(f.client(accounts.Admin).ProduceSync(t.Context(), &kgo.Record{Topic: "events-fresh", Value: []byte("more")}).FirstErr())
	})
}

func objects(bucket, folder string) []string {
	paths, _ := filepath.Glob(filepath.Join(bucket, folder, "*")) // the pattern is well-formed
	return paths
}

type facts map[string]bool

func (all facts) add(words ...any) { all[strings.TrimSpace(fmt.Sprintln(words...))] = true }

// addRecords takes a topic's records in order. Of a compacted topic only each key's last value counts.
func (all facts) addRecords(records []*kgo.Record, compacted bool) {
	if compacted {
		last := map[string]*kgo.Record{}
		for _, r := range records {
			last[string(r.Key)] = r
		}
		records = slices.DeleteFunc(slices.Collect(maps.Values(last)), func(r *kgo.Record) bool { return r.Value == nil })
	}
	for _, r := range records {
		all.add("record", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), fmt.Sprintf("%q %q", r.Key, r.Headers), len(r.Value), crc32.ChecksumIEEE(r.Value))
	}
}

// observe asks for everything that a client can.
func (f *frontend) observe() facts {
	ctx, all, admin := f.Context(), facts{}, kadm.NewClient(f.client(accounts.Admin))
	topics, err := admin.ListTopics(ctx)
	f.must(err)
	configs, err := admin.DescribeTopicConfigs(ctx, topics.Names()...)
	f.must(err)
	for _, topic := range configs {
		all.add("topic", topic.Name, len(topics[topic.Name].Partitions))
		compacted := false
		for _, c := range topic.Configs {
			if c.Source.String() == "DYNAMIC_TOPIC_CONFIG" {
				all.add("setting", topic.Name, c.Key, c.MaybeValue())
			}
			compacted = compacted || c.MaybeValue() == "compact"
		}
		all.addRecords(f.readCommitted(admin, topic.Name), compacted)
	}

	groups, err := admin.ListGroups(ctx)
	f.must(err)
	for group := range groups {
		offsets, err := admin.FetchOffsets(ctx, group)
		f.must(cmp.Or(err, offsets.Error()))
		offsets.Each(func(o kadm.OffsetResponse) { all.add("offset", group, o.Topic, o.Partition, o.At) })
	}

	users, err := admin.DescribeUserSCRAMs(ctx)
	f.must(err)
	for user := range users {
		readable, err := kadm.NewClient(f.client(user)).ListTopics(ctx)
		if f.must(err); user != accounts.Admin {
			all.add("user", user, "sees", readable.Names())
		}
	}
	quotas, err := admin.DescribeClientQuotas(ctx, false, nil)
	f.must(err)
	for _, q := range quotas {
		all.add("quota", *q.Entity[0].Name, q.Values[0].Key, q.Values[0].Value)
	}
	return all
}

func (f *frontend) readCommitted(admin *kadm.Client, topic string) (records []*kgo.Record) {
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	ends, err := admin.ListEndOffsets(ctx, topic)
	f.must(cmp.Or(err, ends.Error()))
	reader := f.client(accounts.Admin, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer reader.Close()
	for unfinished := ends[topic]; len(unfinished) > 0; {
		fetches := reader.PollFetches(ctx)
		f.must(fetches.Err())
		for r := range fetches.RecordsAll() {
			if r.Offset+1 == unfinished[r.Partition].Offset {
				delete(unfinished, r.Partition)
			}
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
		}
	}
	return records
}
