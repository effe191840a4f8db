//go:build e2e

package clients

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
)

func TestMirrorMakerCopiesATopicAsTheManualShows(t *testing.T) {
	t.Parallel()
	const topic, group = "orders", "billing"
	c := check{t}
	reference, err := rig.ForTest(t, binary).StartReference(nil, nil)
	c.must(err)
	kafka := &rig.Endpoint{KafkaAddr: reference.Addr}
	client := c.client(kafka)
	source := kadm.NewClient(client)
	_, err = source.CreateTopic(t.Context(), 3, 1, map[string]*string{"cleanup.policy": new("compact")}, topic)
	c.must(err)

	sent := 0
	send := func() (ends kadm.Offsets) {
		var wave []*kgo.Record
		for range 300 {
			sent++
			wave = append(wave, &kgo.Record{
				Topic: topic, Key: fmt.Append(nil, "order-", sent), Value: fmt.Append(nil, sent),
				Timestamp: time.Now().Add(-time.Hour), Headers: []kgo.RecordHeader{{Key: "number", Value: fmt.Append(nil, sent)}},
			})
		}
		c.must(client.ProduceSync(t.Context(), wave...).FirstErr())
		for _, r := range wave {
			ends.AddOffset(topic, r.Partition, r.Offset+1, -1)
		}
		return ends
	}
	read := send()
	c.await(func() error { return source.CommitAllOffsets(t.Context(), group, read) })

	c.startKafkaTool("connect-mirror-maker", c.writeFile("mm2.properties", c.mirrorSettings(kafka.KafkaAddr)))
	copies := c.expectCopied(kafka, topic)
	c.await(func() error { // the group has read all there is, and may go on in Varve
		offsets, err := admin.FetchOffsets(t.Context(), group)
		for _, r := range copies {
			if err == nil {
				err = hasPassed(offsets, r)
			}
		}
		return err
	})
	send()
	c.expectCopied(kafka, topic)
	c.kafka("topics --describe --topic " + topic).shows(`PartitionCount: 3 .*cleanup\.policy=compact`)
}

// mirrorSettings are those of the manual, with only the two addresses changed.
func (c check) mirrorSettings(kafka string) string {
	c.Helper()
	page, err := os.ReadFile("../../../docs/migrating.md")
	c.must(err)
	_, settings, _ := strings.Cut(string(page), "```properties\n")
	settings, _, _ = strings.Cut(settings, "```")
	for example, addr := range map[string]string{"kafka.example.com:9092": kafka, "varve.example.com:9092": cluster.KafkaAddr} {
		if !strings.Contains(settings, example) {
			c.Fatalf("the manual's settings do not name %s", example)
		}
		settings = strings.ReplaceAll(settings, example, addr)
	}
	return settings
}

// expectCopied compares all but offsets, which the markers of the copy move.
func (c check) expectCopied(kafka *rig.Endpoint, topic string) (copies []*kgo.Record) {
	c.Helper()
	originals, err := c.readToEnd(kafka, topic, kgo.ReadCommitted())
	c.must(err)
	c.await(func() (err error) {
		if copies, err = c.readToEnd(&cluster.Endpoint, topic, kgo.ReadCommitted()); err == nil && len(copies) < len(originals) {
			return fmt.Errorf("%d of %d records are copied", len(copies), len(originals))
		}
		return err
	})
	show := func(r *kgo.Record) string {
		return fmt.Sprintf("%d %s %s %s %d", r.Partition, r.Key, r.Value, r.Headers, r.Timestamp.UnixMilli())
	}
	if !slices.EqualFunc(originals, copies, func(a, b *kgo.Record) bool { return show(a) == show(b) }) {
		c.Fatalf("the %d copies differ from the %d originals", len(copies), len(originals))
	}
	return copies
}
