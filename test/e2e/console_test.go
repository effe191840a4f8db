//go:build e2e

package e2e

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/issuer"
	"varve/test/rig"
)

const markup = `<img src=x onerror="injected=1"><script>injected=1</script><marquee>`

func TestConsoleShowsTheDemo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	httpAddr, err := w.rig.Addr()
	w.must(err)
	args := []string{"serve", "--demo", "--http-listen", httpAddr, "--kafka-listen=127.0.0.1:0", "--native-listen=127.0.0.1:0", "--peer-listen=127.0.0.1:0"}
	demo, err := w.rig.Run(binary, args, []string{"TMPDIR=" + w.rig.Dir})
	w.must(err)
	w.await("the demo", func() bool { return strings.Contains(demo.Log(), "this is a demo") })

	b := w.browse(httpAddr)
	b.click("nav a", "Topics")
	b.see("3 topics", "orders", "customers")
	b.look("topics")
	b.click("td a", "telemetry")
	b.until("['local', 'fresh', 'archived'].every(tier => document.querySelector('.strip .' + tier))")
	b.see("retention.ms")
	b.look("topic")
	b.click(".strip a", "")
	b.click("summary", "sensor-")
	b.see("00000010  ")
	b.look("hex")
	b.open("/messages?name=orders")
	b.click("summary", "customer-")
	b.see(`"quantity": `, "application/json")
	b.look("messages")

	b.click("nav a", "Groups")
	b.click("th button", "Lag")
	b.until("/^analytics.*Stable.*orders.*[1-9]/.test(document.querySelector('[aria-sort=descending]') && document.querySelector('tbody tr').textContent)")
	b.see("billing")
	b.look("groups")
	b.click("td a", "analytics")
	b.see("analytics-worker", "in 6 partitions")
	b.look("group")
	b.click("nav a", "Overview")
	b.see("Sequencer", "KiB/s", "median; p99", "$0.023 a GiB")
	b.until("[...document.querySelectorAll('path.line')].filter(line => line.getTotalLength() > 0).length === 6")
	b.look("overview")
	b.click("#theme", "")
	b.until("getComputedStyle(document.documentElement).colorScheme === 'dark'")

	w.must(demo.Stop())
	b.see("Cannot reach Varve")
	if left, _ := filepath.Glob(filepath.Join(w.rig.Dir, "varve-d*")); len(left) > 0 || strings.Contains(demo.Log(), "missed a round") {
		t.Errorf("the demo left %q behind, and logged:\n%s", left, demo.Log())
	}
}

func TestConsoleDemoKeepsOutOfBuckets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	bucket := filepath.Join(w.rig.Dir, "real")
	demo, err := w.rig.Run(binary, []string{"serve", "--demo"}, []string{"VARVE_BUCKET=" + bucket})
	w.must(err)
	if demo.Wait() == nil || !strings.Contains(demo.Log(), "leave out --bucket") {
		t.Errorf("--demo with a bucket said %s", demo.Log())
	}
	if _, err := os.Stat(bucket); err == nil {
		t.Error("it made the bucket")
	}
}

func TestConsoleBrowsesRecordsAsText(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	f := w.serve(w.bucketURL("file"))
	b := w.browse(f.HTTPAddr)
	b.click("nav a", "Groups")
	b.see("No groups to show")
	b.click("nav a", "Topics")
	b.see("No topics to show")
	b.look("empty")
	b.open("/topic?name=missing")
	b.see("No such topic")
	b.look("error")

	w.must(f.CreateTopic(w.ctx, "wide", 10_000))
	client, err := f.Client(kgo.DefaultProduceTopic("wide"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	w.must(err)
	defer client.Close()
	first := time.Date(2020, 1, 2, 3, 0, 0, 0, time.Local)
	var records []*kgo.Record
	for i := range 200 {
		records = append(records, &kgo.Record{Partition: 9999, Timestamp: first.Add(time.Duration(i) * time.Second), Value: fmt.Appendf(nil, `{"n":%d,"big":9007199254740993}`, i)})
	}
	hostile := kgo.Record{Partition: 9999, Key: []byte("k" + markup), Value: []byte("v" + markup), Headers: []kgo.RecordHeader{{Key: "n" + markup, Value: []byte("h" + markup)}}}
	w.must(client.ProduceSync(w.ctx, append(records, new(hostile))...).FirstErr())

	b.open("/topic?name=wide")
	b.see("1–50 of 10,000")
	b.click("button", "Last")
	b.see("9,951–10,000 of 10,000")
	b.fill("partition", "9999")
	b.until("document.querySelectorAll('tbody tr').length === 1")
	b.click("td a", "9999")
	b.click("summary", "onerror")
	b.see("offsets 0 to 200", "k"+markup, "v"+markup, "n"+markup, "h"+markup)
	b.look("markup")
	const startsWith = "document.querySelector('summary')?.textContent.includes(%q)"
	b.click("button", "Older")
	b.until(startsWith, `{"n":101,`)
	b.fill("offset", "7\r")
	b.until(startsWith, `{"n":7,`)
	b.click("summary", `{"n":7,`)
	b.see(`"big": 9007199254740993`)
	b.choose("time", "2020-01-02T03:01:30")
	b.click("button", "Go")
	b.until(startsWith, `{"n":90,`)
	b.choose("format", "hex")
	b.until(startsWith, "7b 22 6e")
	b.choose("format", "text")
	b.fill("offset", "seven\r")
	b.see("is not an offset")

	b.click("button", "Live tail")
	b.until("document.querySelector('.badge.good')")
	w.replace(f) // What comes before the tail has reconnected must not be missed.
	w.must(client.ProduceSync(w.ctx, new(hostile)).FirstErr())
	b.see("1 record", "v"+markup)
	b.look("tail")

	group := "../g?&#" + markup
	var offsets kadm.Offsets
	offsets.AddOffset("wide", 9999, 60, -1)
	w.must(kadm.NewClient(client).CommitAllOffsets(w.ctx, group, offsets))
	b.click("nav a", "Groups")
	b.fill("filter", "ONERROR")
	b.see("1 group", group)
	b.look("markup-groups")
	b.click("td a", markup)
	b.see("Lag by partition", group, "142")
	b.look("markup-group")

	member, err := f.Client(kgo.ClientID("c"+markup), kgo.ConsumerGroup(group), kgo.ConsumeTopics("wide"), kgo.DisableAutoCommit())
	w.must(err)
	defer member.Close()
	b.see("classic protocol", "Stable", "10,000")
	b.until("document.querySelector('tbody tr').textContent.includes(%q)", "c"+markup)
	b.look("markup-member")
	b.open("/group?name=missing")
	b.see("No such group")
}

func TestConsoleLogsInAndSeesTheWholeCluster(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const password = "pässword for the console"
	file := filepath.Join(w.rig.Dir, "password")
	w.must(os.WriteFile(file, []byte(password), 0o600))
	bucket := w.bucketURL("file")
	tokens := issuer.New("")
	provider := httptest.NewServer(tokens)
	defer provider.Close()
	tokens.URL = provider.URL
	var frontends []*rig.Frontend
	for range 3 {
		frontends = append(frontends, w.serve(bucket, "--admin-password-file", file, "--oidc-issuer", provider.URL, "--oidc-audience", issuer.Audience))
	}
	b := w.browse(frontends[2].HTTPAddr)
	b.fill("user", "admin")
	b.fill("password", "wrong\r")
	b.see("wrong user name or password")
	b.look("login")
	b.fill("user", "admin")
	b.fill("password", password+"\r")
	b.until("document.body.innerText.match(/Sequencer|Follower/g)?.sort().join() === 'Follower,Follower,Sequencer'")

	// The traffic is neither this frontend's nor the sequencer's.
	w.curl(`"offset":0`, "-u", "admin:"+password, "--data-binary", "hello", "http://"+frontends[1].HTTPAddr+"/v1/topics/secret/records")
	b.see("median; p99")
	b.look("cluster")
	frontends[0].Kill()
	b.until("document.body.innerText.match(/Sequencer|Follower/g)?.sort().join() === 'Follower,Sequencer'")
	b.open("/messages?name=secret")
	b.see("hello")
	b.click("button", "Log out")
	b.see("Log in to Varve")
	b.until("!document.body.innerText.includes('hello')")

	b.fill("token", tokens.Token("stranger", time.Hour, nil)+"\r")
	b.see("You may not see this", `user "stranger" lacks the permission`)
	b.look("forbidden")
	b.click("nav a", "Topics")
	b.see("No topics to show")
}
