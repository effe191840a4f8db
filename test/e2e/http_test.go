//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/protocol/api"
	"varve/protocol/client"
	"varve/test/rig"
)

func (w *world) curlCommand(args ...string) *exec.Cmd {
	return exec.CommandContext(w.ctx, "curl", append([]string{"-q", "-sSN", "--noproxy", "*"}, args...)...)
}

func (w *world) curl(want string, args ...string) {
	w.Helper()
	if out, err := w.curlCommand(args...).CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
		w.Fatalf("curl %q gave %q, %v; want %s", args, out, err, want)
	}
}

// events follows a topic with curl until it has n records, and gives the last id too.
func (w *world) events(n int, args ...string) (data []string, id string) {
	w.Helper()
	cmd := w.curlCommand(args...)
	out, err := cmd.StdoutPipe()
	w.must(err)
	w.must(cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	for lines := bufio.NewScanner(out); lines.Scan(); {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); {
		case field == "data":
			data = append(data, value)
		case field == "id" && len(data) == n:
			return data, value
		}
	}
	w.Fatalf("the stream ended after %q", data)
	return nil, ""
}

// crossProtocols writes a record through each listener, and reads all three through each.
func (w *world) crossProtocols(kafkaAddr, nativeAddr, httpAddr string) {
	w.Helper()
	const topic = "crossing"
	want, url := []string{"by\ncurl", "by native", "by kafka"}, "http://"+httpAddr+"/v1/topics/"+topic
	w.curl(`{"partition":0,"offset":0}`, "--data-binary", want[0], url+"/records?key=k")
	native := client.New(nativeAddr, client.Options{})
	defer native.Close()
	_, err := native.Publish(w.ctx, &api.PublishRequest{Topic: topic, Records: []*api.NewRecord{{Value: []byte(want[1])}}})
	w.must(err)
	kafka, err := kgo.NewClient(kgo.SeedBrokers(kafkaAddr), kgo.ConsumeTopics(topic))
	w.must(err)
	defer kafka.Close()
	w.must(kafka.ProduceSync(w.ctx, &kgo.Record{Topic: topic, Value: []byte(want[2])}).FirstErr())

	var byKafka, byNative []string
	for len(byKafka) < len(want) {
		fetches := kafka.PollFetches(w.ctx)
		w.must(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { byKafka = append(byKafka, string(r.Value)) })
	}
	read, err := native.Consume(w.ctx, &api.ConsumeRequest{Topic: topic})
	w.must(err)
	for _, r := range read.GetRecords() {
		byNative = append(byNative, string(r.GetValue()))
	}
	if !slices.Equal(byKafka, want) || !slices.Equal(byNative, want) {
		w.Errorf("Kafka gave %q, and native %q", byKafka, byNative)
	}
	first, id := w.events(1, url+"/events")
	rest, _ := w.events(2, "-H", "Last-Event-ID: "+id, url+"/events")
	for i, event := range append(first, rest...) {
		if !strings.Contains(event, fmt.Sprintf(`"value":%q`, want[i])) {
			w.Errorf("event %d is %s", i, event)
		}
	}
}

func TestBalancedListenersShareRecords(t *testing.T) {
	w := newWorld(t)
	c, err := w.rig.StartCluster(w.ctx, rig.ClusterConfig{Bucket: w.bucket(), Direct: true})
	w.must(err)
	w.crossProtocols(c.KafkaAddr, c.Balancer.NativeAddr, c.Balancer.HTTPAddr)

	base := "http://" + c.Balancer.HTTPAddr
	w.curl(`"YnkgbmF0aXZl"`, "--http2-prior-knowledge", "--json", `{"topic":"crossing"}`, base+"/varve.v1.Varve/Consume")
	w.curl("--http-hosts", "-H", "Host: elsewhere.example", base+"/v1/topics/crossing/events")

	w.must(c.Members[0].Stop())
	w.await("the balancer to notice", func() bool {
		used, err := c.Balancer.Uses(c.Members[0])
		return err == nil && !used
	})
	for offset := 3; offset < 9; offset++ {
		w.curl(fmt.Sprintf(`"offset":%d}`, offset), "-d", "more", base+"/v1/topics/crossing/records")
	}
}
