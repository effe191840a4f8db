package released

import (
	"archive/zip"
	"cmp"
	"errors"
	"flag"
	"fmt"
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

var release = flag.String("write", "", "add a bucket written by this version to testdata, under this `name`")

// write makes one of everything twice: once to settle into archives and checkpoints,
// and once to stay in fresh segments and the journal. The facts are what was sent.
func write(t *testing.T, archive string) {
	root, all, f := t.TempDir(), facts{}, frontend{T: t}
	bucket := filepath.Join(root, bucketFolder)
	const segmentSize = 128 << 10
	serve(t, bucket, node.Config{SegmentSize: segmentSize, MergeInterval: 200 * time.Millisecond, DeleteGrace: time.Second, CheckpointEntries: 16}, func(f *frontend) {
		f.fill("settled", all)
		time.Sleep(8 * time.Second)
		if kept := f.readCommitted(kadm.NewClient(f.client(accounts.Admin)), "table-settled"); len(kept) > tableKeys {
			t.Fatalf("%d records of the table are not compacted yet", len(kept))
		}
	})
	serve(t, bucket, node.Config{SegmentSize: segmentSize, CheckpointEntries: 1000}, func(f *frontend) { f.fill("fresh", all) })
	for _, folder := range []string{"journal", "floor", "checkpoints", "segments", "archives"} {
		if len(objects(bucket, folder)) == 0 {
			t.Fatalf("the bucket has nothing under %s/", folder)
		}
	}

	f.must(os.WriteFile(filepath.Join(root, factsFile), []byte(strings.Join(slices.Sorted(maps.Keys(all)), "\n")), 0o600))
	out, err := os.OpenFile(archive, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	f.must(err)
	packed := zip.NewWriter(out)
	f.must(errors.Join(packed.AddFS(os.DirFS(root)), packed.Close(), out.Close()))
}

func (f *frontend) fill(age string, all facts) {
	w := writer{f, kadm.NewClient(f.client(accounts.Admin)), all}
	w.events("events-" + age)
	w.table("table-" + age)
	w.transactions("ledger-"+age, "events-"+age)
	w.user("reader-"+age, "events-"+age)

	w.create("deleted-"+age, 1, nil)
	w.send(f.client(accounts.Admin), &kgo.Record{Topic: "deleted-" + age, Value: []byte("gone")})
	_, err := w.admin.DeleteTopic(f.Context(), "deleted-"+age)
	f.must(err)
	delete(all, "topic deleted-"+age+" 1")
}

type writer struct {
	*frontend
	admin *kadm.Client
	facts facts
}

func (w writer) create(topic string, partitions int32, settings map[string]*string) {
	_, err := w.admin.CreateTopic(w.Context(), partitions, -1, settings, topic)
	w.must(err)
	w.facts.add("topic", topic, partitions)
	for key, value := range settings {
		w.facts.add("setting", topic, key, *value)
	}
}

func (w writer) send(by *kgo.Client, records ...*kgo.Record) []*kgo.Record {
	w.must(by.ProduceSync(w.Context(), records...).FirstErr())
	return records
}

// events has every codec, segments that are inline and uploaded, and a deleted first record.
func (w writer) events(topic string) {
	w.create(topic, 2, map[string]*string{"max.message.bytes": new("500000")})
	var sent []*kgo.Record
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		producer := w.client(accounts.Admin, kgo.ProducerBatchCompression(codec), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		for _, repeats := range []int{20, 2000} {
			var records []*kgo.Record
			for i := range 4 {
				name := fmt.Sprint("event ", len(sent)+i)
				records = append(records, &kgo.Record{
					Topic: topic, Partition: int32(i % 2), Key: []byte(name), Value: []byte(strings.Repeat(name, repeats)),
					Headers: []kgo.RecordHeader{{Key: "from", Value: []byte(topic)}},
				})
			}
			sent = append(sent, w.send(producer, records...)...)
		}
	}
	var start kadm.Offsets
	start.AddOffset(topic, 0, 1, -1)
	trimmed, err := w.admin.DeleteRecords(w.Context(), start)
	w.must(cmp.Or(err, trimmed.Error()))
	w.facts.addRecords(sent[1:], false)
}

const tableKeys = 5

func (w writer) table(topic string) {
	w.create(topic, 1, map[string]*string{"cleanup.policy": new("compact"), "min.cleanable.dirty.ratio": new("0.01")})
	producer := w.client(accounts.Admin)
	var sent []*kgo.Record
	for i := range 3 * tableKeys {
		r := &kgo.Record{Topic: topic, Key: fmt.Append(nil, "key ", i%tableKeys), Value: fmt.Append(nil, "value ", i)}
		if i == 2*tableKeys {
			r.Value = nil
		}
		sent = append(sent, w.send(producer, r)...)
	}
	w.facts.addRecords(sent, true)
}

// transactions commits, aborts and commits, each time with offsets of a group in another topic.
func (w writer) transactions(topic, input string) {
	w.create(topic, 1, nil)
	session, err := kgo.NewGroupTransactSession(w.options(accounts.Admin,
		kgo.TransactionalID(topic), kgo.ConsumerGroup(topic), kgo.ConsumeTopics(input))...)
	w.must(err)
	defer session.Close()
	for _, commit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit} {
		w.must(cmp.Or(session.PollRecords(w.Context(), 1).Err(), session.Begin()))
		sent := w.send(session.Client(), &kgo.Record{Topic: topic, Value: fmt.Append(nil, "committed: ", commit)})
		committed, err := session.End(w.Context(), commit)
		if w.must(err); committed {
			w.facts.addRecords(sent, false)
		}
	}
	for partition, offset := range session.Client().CommittedOffsets()[input] {
		if offset.Epoch >= 0 { // or else the session only began there
			w.facts.add("offset", topic, input, partition, offset.Offset)
		}
	}

	var plain kadm.Offsets
	plain.AddOffset(input, 1, 7, -1)
	w.must(w.admin.CommitAllOffsets(w.Context(), input, plain))
	w.facts.add("offset", input, input, 1, 7)
}

// user has a password, the right to one topic, and a quota.
func (w writer) user(name, topic string) {
	made, err := w.admin.AlterUserSCRAMs(w.Context(), nil, []kadm.UpsertSCRAM{
		{User: name, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: accounts.Password(name)},
	})
	w.must(cmp.Or(err, made.Error()))
	_, err = w.admin.CreateACLs(w.Context(), kadm.NewACLs().Allow("User:"+name).Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
	w.must(err)
	w.facts.add("user", name, "sees", []string{topic})
	_, err = w.admin.AlterClientQuotas(w.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: &name}}, Ops: []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 500000}},
	}})
	w.must(err)
	w.facts.add("quota", name, "consumer_byte_rate", 500000)
}
