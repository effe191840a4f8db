//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func (w *world) outputOf(dir, program string, args ...string) string {
	w.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(w.ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		w.Fatalf("%s %s: %v\n%s%s", program, args, err, out, &stderr)
	}
	return string(out)
}

func TestAPythonClientSpeaksTheNativeProtocol(t *testing.T) {
	w := newWorld(t)
	f := w.serve(w.bucketURL("file"))
	w.must(f.CreateTopic(w.ctx, "from-kafka", 1))
	producer, err := f.Client(kgo.DefaultProduceTopic("from-kafka"))
	w.must(err)
	defer producer.Close()
	w.must(producer.ProduceSync(w.ctx, kgo.KeyStringRecord("key", strings.Repeat("kafka\x00\n", 100))).FirstErr())

	w.outputOf(".", "python3", "testdata/native_client.py", f.NativeAddr)

	records, err := f.ReadToEnd(w.ctx, "orders", kgo.ReadCommitted())
	w.must(err)
	if len(records) != 1002 || string(records[0].Value) != "hello" || string(records[1].Value) != "\x00\r\n\xff\n" {
		t.Errorf("Kafka read %d records, and they begin %v", len(records), records[:min(2, len(records))])
	}
}

func TestAnotherModuleUsesTheGoClientAsDocumented(t *testing.T) {
	w := newWorld(t)
	page, err := os.ReadFile("../../docs/protocol.md")
	w.must(err)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```\\s*```go\n(.*?)```").FindSubmatch(page)
	if blocks == nil {
		t.Fatal("docs/protocol.md shows no steps followed by a program")
	}
	checkout, err := filepath.Abs("../..")
	w.must(err)
	app := filepath.Join(t.TempDir(), "app")
	w.must(os.Mkdir(app, 0o755))
	w.must(os.Symlink(checkout, filepath.Join(app, "..", "varve")))
	w.must(os.WriteFile(filepath.Join(app, "main.go"), blocks[2], 0o644))
	w.outputOf(app, "sh", "-ec", "go mod init example.com/app\n"+string(blocks[1]))

	f := w.serve(w.bucketURL("file"))
	if got := w.outputOf(app, "go", "run", ".", f.NativeAddr); got != "0 ada hello\n" {
		t.Errorf("the program printed %q", got)
	}
}
