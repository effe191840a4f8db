package kafka

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/index"
	"varve/protocol/batch"
)

func set(name, value string) configChange { return configChange{Name: name, Value: &value} }

func with(op kmsg.IncrementalAlterConfigOp, change configChange) configChange {
	change.Op = op
	return change
}

func alterRequest(in topic, changes ...configChange) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: in.name, Configs: changes},
	}}
}

func altered(resp kmsg.Response) int16 {
	return resp.(*kmsg.IncrementalAlterConfigsResponse).Resources[0].ErrorCode
}

func (c *client) alter(in topic, changes ...configChange) int16 {
	return altered(c.do(alterRequest(in, changes...)))
}

// settings shows those that are set.
func (c *client) settings(in topic) string {
	var shown []string
	for _, config := range c.do(&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: in.name},
	}}).(*kmsg.DescribeConfigsResponse).Resources[0].Configs {
		if !config.IsDefault {
			shown = append(shown, config.Name+"="+*config.Value)
		}
	}
	return strings.Join(shown, " ")
}

// together sends each request on a connection of its own, and lets none commit
// until all have been sent.
func (f *fixture) together(requests ...kmsg.Request) (responses []kmsg.Response) {
	var clients []*client
	for range requests {
		clients = append(clients, f.connect())
	}
	resume := f.stallWrites()
	for i, req := range requests {
		clients[i].send(req)
	}
	synctest.Wait()
	resume()
	for i, req := range requests {
		responses = append(responses, clients[i].receive(req))
	}
	return responses
}

func TestManualListsEverySetting(t *testing.T) {
	page, err := os.ReadFile("../../docs/compatibility.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "## Topic settings")
	section, _, _ = strings.Cut(section, "\n## ")
	listed := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(.*?)` \\| (.*) \\|$").FindAllStringSubmatch(section, -1) {
		for name := range strings.SplitSeq(row[1], "`, `") {
			listed[name] = row[2]
		}
	}
	for _, spec := range index.SettingSpecs {
		want := spec.Doc
		if spec.HasEffect() {
			want = fmt.Sprintf("`%s` | %s", spec.Default, spec.Doc)
		}
		equal(t, spec.Name, listed[spec.Name], want)
		equal(t, spec.Name+" is said to have no effect", strings.HasPrefix(spec.Doc, "No effect"), !spec.HasEffect())
	}
	for name, reason := range index.RefusedSettings {
		equal(t, name, listed[name], reason)
	}
	equal(t, "settings listed", len(listed), len(index.SettingSpecs)+len(index.RefusedSettings))
}

func TestOneBadChangeRefusesAll(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in := c.create("t", 1)
		for want, changes := range map[*kerr.Error][]configChange{
			kerr.InvalidConfig: {
				set("no.such", "1"), set("retention.bytes", "much"), set("max.decompressed.message.bytes", "1"),
				with(kmsg.IncrementalAlterConfigOpAppend, set("cleanup.policy", "shred")),
				with(kmsg.IncrementalAlterConfigOpAppend, set("retention.bytes", "1")),
			},
			kerr.InvalidRequest: {set("retention.ms", "2"), {Name: "flush.ms"}, with(9, set("flush.ms", "1"))},
		} {
			for _, bad := range changes {
				hasCode(t, c.alter(in, set("retention.ms", "1"), bad), want)
			}
		}
		hasCode(t, c.alter(topic{name: "absent"}, set("retention.ms", "1")), kerr.UnknownTopicOrPartition)
		equal(t, "settings", c.settings(in), "")
	})
}

func TestChangesMadeAtOnceAllHold(t *testing.T) {
	const list = "leader.replication.throttled.replicas"
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in := c.create("t", 1)
		hasCode(t, c.alter(in, set(list, "0:1, 0:2"), set("flush.ms", "1")), nil)
		for _, resp := range f.together(
			alterRequest(in, with(kmsg.IncrementalAlterConfigOpAppend, set(list, "0:2,0:3")), set("retention.ms", "168H")),
			alterRequest(in, with(kmsg.IncrementalAlterConfigOpSubtract, set(list, "0:1"))),
			alterRequest(in, configChange{Op: kmsg.IncrementalAlterConfigOpDelete, Name: "flush.ms"}),
		) {
			hasCode(t, altered(resp), nil)
		}
		equal(t, "settings", c.settings(in), list+"=0:2,0:3 retention.ms=604800000")
	})
}

func TestProduceFollowsTheTopicsLimits(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in := c.create("t", 1)
		send := func(ahead ...time.Duration) int16 {
			var timestamps []int64
			for _, d := range ahead {
				timestamps = append(timestamps, time.Now().Add(d).UnixMilli())
			}
			return produced(c.do(produceRequest(9, in, stamped(batch.BuildOptions{Codec: batch.Gzip}, timestamps...))))[0].ErrorCode
		}
		hasCode(t, send(-10_000*time.Hour, time.Hour), nil)
		hasCode(t, send(0, time.Hour+time.Second), kerr.InvalidTimestamp)
		hasCode(t, c.alter(in, set("message.timestamp.before.max.ms", "1m"), set("message.timestamp.after.max.ms", "9223372036854775807")), nil)
		hasCode(t, send(-time.Second, 10_000*time.Hour), nil)
		hasCode(t, send(0, -2*time.Minute, 0), kerr.InvalidTimestamp)
		hasCode(t, produced(c.do(produceRequest(9, in, stamped(batch.BuildOptions{}, -1))))[0].ErrorCode, nil)
		hasCode(t, c.alter(in, set("max.message.bytes", "64")), nil)
		hasCode(t, send(0), kerr.MessageTooLarge)
	})
}

func TestLogAppendTime(t *testing.T) {
	simulate(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.connect()
		in := c.create("t", 1)
		hasCode(t, c.alter(in, set("message.timestamp.type", "logappendtime")), nil)
		now := time.Now().UnixMilli()
		sent := stamped(batch.BuildOptions{Codec: batch.Gzip, Idempotent: true, ProducerID: 7}, 5, now+1e9)
		for range 2 { // the retry is told the first attempt's time
			p := produced(c.do(produceRequest(9, in, sent)))[0]
			equal(t, "offset and time", [2]int64{p.BaseOffset, p.LogAppendTime}, [2]int64{0, now})
			time.Sleep(time.Second)
		}
		got := batch.Batch(fetched(c.do(fetchRequest(12, in, 0)))[0].RecordBatches)
		must(t, got.Verify())
		equal(t, "compressed records", string(got[batch.HeaderSize:]), string(sent[batch.HeaderSize:]))
		for r, err := range got.Records() {
			must(t, err)
			equal(t, "timestamp", r.Timestamp, now)
		}
		equal(t, "offset at that time", c.listOffset(5, in, now).Offset, 0)
		equal(t, "offset after it", c.listOffset(5, in, now+1).Offset, -1)
	})
}
