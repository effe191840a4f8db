//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
)

// realFile is some of Go's own source. Its lines are numbered, as by cat -n,
// because kcat drops empty ones.
func (w *world) realFile() []byte {
	w.Helper()
	const lines = 100_000
	root, err := exec.Command("go", "env", "GOROOT").Output()
	w.must(err)
	sources, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(root)), "src", "runtime", "*.go"))
	w.must(err)

	var file []byte
	n := 0
	for _, path := range sources {
		source, err := os.ReadFile(path)
		w.must(err)
		for line := range bytes.SplitSeq(source, []byte("\n")) {
			n++
			file = fmt.Appendf(file, "%d\t%s\n", n, line)
		}
		if n >= lines {
			return file
		}
	}
	w.Fatalf("Go's runtime has only %d lines, need %d", n, lines)
	return nil
}

// startKcat runs kcat on a topic. The function returned waits for it to
// succeed and gives its output.
func (w *world) startKcat(f *rig.Frontend, topic string, stdin io.Reader, args ...string) func() []byte {
	w.Helper()
	path, err := rig.Tool("kcat")
	w.must(err)
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(w.ctx, path, append([]string{"-b", f.KafkaAddr, "-t", topic}, args...)...)
	cmd.Env = []string{"HOME=" + w.rig.Dir} // away from the user's kcat.conf
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	w.must(cmd.Start())
	return func() []byte {
		w.Helper()
		if err := cmd.Wait(); err != nil {
			w.Fatalf("kcat %v: %v\n%.4000s", args, err, stderr.Bytes())
		}
		return stdout.Bytes()
	}
}

func (w *world) kcatProduce(f *rig.Frontend, topic string, input []byte, args ...string) {
	w.Helper()
	w.startKcat(f, topic, bytes.NewReader(input), append([]string{"-P"}, args...)...)()
}

// kcatExpect reads a whole topic and compares the output byte for byte.
func (w *world) kcatExpect(f *rig.Frontend, topic string, want []byte, args ...string) {
	w.Helper()
	consume := []string{"-C", "-o", "beginning", "-e", "-q", "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=50"}
	got := w.startKcat(f, topic, nil, append(consume, args...)...)()
	if bytes.Equal(got, want) {
		return
	}
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	w.Fatalf("%s: got %d bytes, want %d; from byte %d, got %.80q, want %.80q",
		topic, len(got), len(want), same, got[same:], want[same:])
}

func TestKcatReadsBackAFileFromTheBucketAlone(t *testing.T) {
	onDrivers(t, allDrivers, func(w *world, driver string) {
		file, f := w.realFile(), w.serve(w.bucketURL(driver))
		w.kcatProduce(f, "plain", file)
		w.kcatProduce(f, "idempotent", file, "-X", "enable.idempotence=true")
		expect := func() {
			w.kcatExpect(f, "plain", file)
			w.kcatExpect(f, "idempotent", file)
		}
		expect()

		w.must(f.Stop())
		w.must(f.Start())
		expect()

		w.replace(f)
		expect()
	})
}

func TestKcatLosesAndRepeatsNothingAcrossKills(t *testing.T) {
	onDrivers(t, allDrivers, func(w *world, driver string) {
		const topic, kills = "source", 4
		file, f := w.realFile(), w.serve(w.bucketURL(driver))
		w.must(f.CreateTopic(w.ctx, topic, 1))

		stdin, feed, err := os.Pipe()
		w.must(err)
		defer feed.Close()
		// Small batches keep many requests in flight. -E outlasts a lost broker.
		finish := w.startKcat(f, topic, stdin, "-P", "-E", "-X", "enable.idempotence=true",
			"-X", "batch.num.messages=100", "-X", "reconnect.backoff.max.ms=200")
		w.must(stdin.Close())

		pieces := slices.Collect(slices.Chunk(file, len(file)/kills+1))
		for i, piece := range pieces {
			before := w.records(f, topic)
			_, err := feed.Write(piece[:len(piece)/2])
			w.must(err)
			w.await("kcat to make progress", func() bool { return w.records(f, topic) > before })
			_, err = feed.Write(piece[len(piece)/2:])
			w.must(err)

			if i%2 == 0 {
				f.Kill()
				w.must(f.Start())
			} else {
				w.replace(f)
			}
		}
		w.must(feed.Close())
		finish()
		w.kcatExpect(f, topic, file)
	})
}

func TestKcatKeepsEveryByteOfAValue(t *testing.T) {
	w := newWorld(t)
	f := w.serve(w.bucketURL("file"))
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	var paths []string
	var want []byte
	for i, value := range [][]byte{{0}, {'\n'}, []byte("a\x00b\r\n\nc\x00"), bytes.Repeat(everyByte, 2000)} {
		paths = append(paths, filepath.Join(w.rig.Dir, fmt.Sprint("value-", i)))
		w.must(os.WriteFile(paths[i], value, 0o600))
		want = fmt.Appendf(want, "%d:%d:%s", i, len(value), value)
	}
	w.kcatProduce(f, "binary", nil, paths...) // one value for each file
	w.kcatProduce(f, "keyed", []byte("k:v\ngone:\n"), "-K", ":", "-Z", "-H", "from=kcat")

	w.replace(f)
	w.kcatExpect(f, "binary", want, "-f", "%o:%S:%s")
	w.kcatExpect(f, "keyed", []byte("k 1 from=kcat;gone -1 from=kcat;"), "-f", "%k %S %h;")
}

// librdkafka silently sends plain batches to a broker whose version ranges it dislikes.
func TestKcatCompressesWithTheCodecAskedFor(t *testing.T) {
	w := newWorld(t)
	f := w.serve(w.bucketURL("file"))
	// Each line shrinks on its own, for librdkafka also leaves plain what would not.
	const lines = 500
	input := []byte(strings.Repeat(strings.Repeat("varve ", 200)+"\n", lines))
	for codec, want := range map[string]uint8{"gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4} {
		w.kcatProduce(f, codec, input, "-z", codec)
		w.kcatExpect(f, codec, input)
		w.must(f.Consume(w.ctx, codec, lines, func(r *kgo.Record) error {
			if got := r.Attrs.CompressionType(); got != want {
				return fmt.Errorf("offset %d arrived with codec %d, want %d (%s)", r.Offset, got, want, codec)
			}
			return nil
		}))
	}
}
