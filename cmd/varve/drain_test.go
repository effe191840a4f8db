package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const proxyHeader = "PROXY TCP4 192.0.2.1 192.0.2.2 40000 9092\r\n"

// running is a frontend in this process.
type running struct {
	Kafka, HTTP string
	stop        context.CancelFunc
}

func startFrontend(t *testing.T, args ...string) (r running) {
	ctx, stop := context.WithCancel(t.Context())
	logs, logWriter := io.Pipe()
	run, done := serve(ctx, t, logWriter, args...), make(chan error, 1)
	go func() {
		done <- run()
		_ = logWriter.Close()
	}()
	for lines := bufio.NewScanner(logs); r.Kafka == "" && lines.Scan(); {
		_ = json.Unmarshal(lines.Bytes(), &r) // only one line has the addresses
	}
	if r.Kafka == "" {
		t.Fatal(<-done)
	}
	go func() { _, _ = io.Copy(io.Discard, logs) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	r.stop = stop
	return r
}

func (r running) health(ctx context.Context) error {
	cmd := newRootCommand()
	cmd.SetArgs([]string{"health", "--http-listen", r.HTTP, "--health-timeout=1m"})
	cmd.SetOut(io.Discard)
	return cmd.ExecuteContext(ctx)
}

func (r running) produce(t *testing.T, options ...kgo.Opt) {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.Kafka), kgo.AllowAutoTopicCreation())...)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "t"}).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func dialAsBalancer(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		_, err = io.WriteString(conn, proxyHeader)
	}
	return conn, err
}

func TestADrainingFrontendIsUnreadyButServes(t *testing.T) {
	r := startFrontend(t, "--proxy-protocol", "--drain-delay=3s")
	if err := r.health(t.Context()); err != nil {
		t.Fatal(err)
	}
	probe, err := dialAsBalancer(t.Context(), "tcp", r.HTTP)
	if err != nil {
		t.Fatal(err)
	}
	defer probe.Close()
	_, _ = io.WriteString(probe, "GET /readyz HTTP/1.0\r\n\r\n")
	if reply, _ := io.ReadAll(probe); !strings.Contains(string(reply), "200 OK") {
		t.Errorf("a probe with a PROXY header got %q", reply)
	}

	r.stop()
	if err := r.health(t.Context()); err == nil || !strings.Contains(err.Error(), "shutting down") {
		t.Errorf("health gave %v", err)
	}
	r.produce(t, kgo.Dialer(dialAsBalancer))
}

func TestTheJournalMayBeASecondBucketOrTheFirst(t *testing.T) {
	for journal, holder := range map[string]string{"second": "second", "./first/": "first"} {
		t.Run(holder, func(t *testing.T) {
			startFrontend(t, "--bucket=first", "--journal="+journal).produce(t)
			for _, store := range []string{"first", "second"} {
				if entries, _ := os.ReadDir(store + "/journal"); (len(entries) > 0) != (store == holder) {
					t.Errorf("%s holds %d entries", store, len(entries))
				}
			}
		})
	}
}
