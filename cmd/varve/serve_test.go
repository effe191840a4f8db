package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// serve runs the command on free ports and fresh directories, unless args say
// otherwise.
func serve(ctx context.Context, t *testing.T, logs io.Writer, args ...string) func() error {
	t.Setenv("VARVE_KAFKA_LISTEN", "127.0.0.1:0")
	t.Setenv("VARVE_NATIVE_LISTEN", "127.0.0.1:0")
	t.Setenv("VARVE_HTTP_LISTEN", "127.0.0.1:0")
	t.Setenv("VARVE_PEER_LISTEN", "127.0.0.1:0")
	t.Chdir(t.TempDir())
	cmd := newRootCommand()
	cmd.SetArgs(append([]string{"serve"}, args...))
	cmd.SetOut(io.Discard)
	cmd.SetErr(logs)
	return func() error { return cmd.ExecuteContext(ctx) }
}

func TestTheCommandLineBeatsTheEnvironment(t *testing.T) {
	t.Setenv("VARVE_BUCKET", "s3://from-variable")
	t.Setenv("VARVE_MEMORY_LIMIT", "1G")
	t.Setenv("VARVE_ADVERTISE", "a:1, b:2 c:3")
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	o := declareFlags(flags)
	if err := flags.Parse([]string{"--bucket=s3://from-flag"}); err != nil {
		t.Fatal(err)
	}
	if err := applyEnvironment(flags); err != nil {
		t.Fatal(err)
	}
	if o.bucket != "s3://from-flag" || o.memoryLimit != 1<<30 || strings.Join(o.advertise, "|") != "a:1,b:2|c:3" {
		t.Errorf("got %+v", o)
	}

	t.Setenv("VARVE_IDLE_TIMEOUT", "soon")
	if err := applyEnvironment(flags); err == nil || !strings.Contains(err.Error(), "VARVE_IDLE_TIMEOUT") {
		t.Errorf("a bad variable gave %v", err)
	}
}

func TestStartUpErrorsNameTheirCause(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	at := taken.Addr().String()
	for args, want := range map[string]string{
		"--kafka-listen=" + at:            "--kafka-listen " + at + ": the address is already in use",
		"--http-listen=" + at:             "--http-listen " + at + ": the address is already in use",
		"--native-listen=" + at:           "--native-listen " + at + ": the address is already in use",
		"--peer-listen=" + at:             "--peer-listen " + at,
		"--peer-advertise=a:1,b:1":        "want one host:port",
		"--kafka-listen=9092":             "want host:port",
		"--bucket=etcd://127.0.0.1:1/p":   "pass it as --journal",
		"--default-partitions=200001":     "must be from 1 to 200000",
		"--advertise=nowhere":             "--advertise",
		"--advertise=a:1 --advertise=b:1": "with commas",
		"--bucket=gs://logs":              "bad bucket URL",
		"--journal=gs://logs":             "bad journal URL",
		"--bucket=" + file:                "not a directory",
		"--data-dir=" + file:              file,
		"--data-dir=":                     "--data-dir is empty",
		"--memory-limit=1k":               "must be from 64MiB to 1TiB",
		"--log-level=loud":                "want debug, info, warn or error",
		"--no-such-flag":                  "varve serve --help",
		"stray":                           "stray",
	} {
		t.Run(strings.ReplaceAll(args, at, "taken"), func(t *testing.T) {
			if err := serve(t.Context(), t, io.Discard, strings.Fields(args)...)(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v; want %q", err, want)
			}
		})
	}
}

func TestServeAnnouncesRealAddressesAndStopsCleanly(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	logs, logWriter := io.Pipe()
	run, done := serve(ctx, t, logWriter), make(chan error, 1)
	go func() {
		done <- run()
		_ = logWriter.Close()
	}()

	announced := false
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		var line struct{ Msg, Kafka, Advertise, HTTP string }
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			t.Errorf("log line %q: %v", lines.Text(), err)
		}
		if line.Msg != "serving" {
			continue
		}
		announced = line.Kafka == line.Advertise && !strings.HasSuffix(line.Kafka, ":0")
		if reply, err := http.Get("http://" + line.HTTP + "/readyz"); err != nil {
			t.Error(err)
		} else if _ = reply.Body.Close(); reply.StatusCode != http.StatusOK {
			t.Errorf("/readyz gave %s", reply.Status)
		}
		stop()
	}
	if err := <-done; err != nil || !announced {
		t.Errorf("exited with %v; announced its real address: %v", err, announced)
	}
}
