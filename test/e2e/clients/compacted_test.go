//go:build e2e

package clients

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
)

func TestLibraryReadsACompactedTopicToItsEnd(t *testing.T) {
	t.Parallel()
	c := check{t}
	const topic = "gaps"
	_, err := admin.CreateTopic(t.Context(), 1, -1, map[string]*string{"cleanup.policy": new("compact")}, topic)
	c.must(err)
	producer := c.client(&cluster.Endpoint, kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic))
	transact := func(end kgo.TransactionEndTry, value string, keys ...string) {
		c.must(producer.BeginTransaction())
		var records []*kgo.Record
		for _, key := range keys {
			records = append(records, kgo.KeyStringRecord(key, value))
		}
		c.must(producer.ProduceSync(t.Context(), records...).FirstErr())
		c.must(producer.EndTransaction(t.Context(), end))
	}
	// Gaps open at the start, at both ends of a batch and inside it, between batches and at the end.
	transact(kgo.TryCommit, "1", "a")
	transact(kgo.TryCommit, "2", "a", "b", "c", "d", "e")
	transact(kgo.TryAbort, "3", "b", "f")
	transact(kgo.TryCommit, "4", "a", "c", "e", "g", "g")
	transact(kgo.TryAbort, "5", "a", "h")
	want := []string{"b:2", "d:2", "a:4", "c:4", "e:4", "g:4"}

	c.expectKcatToEnd(topic, "h:5", "f:3")
	c.awaitCompacted(&cluster.Endpoint, topic)
	c.expectKcatToEnd(topic, "h:5", "f:3", "a:1")

	var readers []*compactedReader
	for _, l := range libraries {
		s := &scenario{check: c, words: l.command(c)}
		r := &compactedReader{name: l.name, member: &member{Process: s.start("consume", cluster.KafkaAddr, topic, topic+"-"+l.name, classicProtocol)}}
		readers = append(readers, r)
	}
	c.expectRead(readers, want)
	kept, err := c.readToEnd(&cluster.Endpoint, topic, kgo.ReadCommitted())
	c.must(err)
	for _, r := range readers { // by its commit, each has had time to fetch from the gap at the end
		c.await(func() error {
			offsets, err := admin.FetchOffsets(t.Context(), topic+"-"+r.name)
			return errors.Join(err, hasPassed(offsets, kept[len(kept)-1]))
		})
	}
	// Only a reader that has got past the gap at the end sees what comes next.
	// It is in no transaction, since kafka-go hands a marker over as a record.
	c.must(c.client(&cluster.Endpoint).ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte("i"), Value: []byte("6")}).FirstErr())
	c.expectRead(readers, append(want, "i:6"))
}

type compactedReader struct {
	*member
	name  string
	lines []string
}

func (c check) expectRead(readers []*compactedReader, want []string) {
	c.Helper()
	for _, r := range readers {
		c.await(func() error {
			for _, read := range r.news() {
				r.lines = append(r.lines, read.line)
			}
			if len(r.lines) < len(want) {
				return fmt.Errorf("%s has read %v of %v", r.name, r.lines, want)
			}
			return nil
		})
		if !slices.Equal(r.lines, want) {
			c.Errorf("%s read %.200s, want %v", r.name, fmt.Sprint(r.lines), want)
		}
	}
}

// expectKcatToEnd demands that kcat notices the end of a topic, and reads none of the given lines.
func (c check) expectKcatToEnd(topic string, unwanted ...string) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	text, err := exec.CommandContext(ctx, c.tool("kcat"), "-b", cluster.KafkaAddr, "-C", "-t", topic, "-e", "-q", "-f", `%k:%s\n`).Output()
	c.must(err)
	read := output{c, string(text)}
	read.shows("^g:4$")
	for _, line := range unwanted {
		read.lacks(line)
	}
}

// awaitCompacted has all of a topic compacted, however little of it is new, and
// waits until no key has two records and none is aborted.
func (c check) awaitCompacted(e *rig.Endpoint, topic string) {
	c.Helper()
	eager := []kadm.AlterConfig{{Name: "min.cleanable.dirty.ratio", Value: new("0")}}
	altered, err := kadm.NewClient(c.client(e)).AlterTopicConfigs(c.Context(), eager, topic)
	c.must(err)
	c.must(altered[0].Err)
	c.await(func() error {
		committed, err := c.readToEnd(e, topic, kgo.ReadCommitted())
		if err != nil {
			return err
		}
		keys := make(map[string]bool)
		for _, r := range committed {
			keys[string(r.Key)] = true
		}
		stored, err := c.readToEnd(e, topic, kgo.ReadUncommitted())
		if err == nil && (len(keys) == 0 || len(stored) > len(keys)) {
			return fmt.Errorf("%s has %d records for %d keys", topic, len(stored), len(keys))
		}
		return err
	})
}
