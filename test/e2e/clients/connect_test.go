//go:build e2e

package clients

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
)

// workerSettings takes the cluster's address and the worker's own. The last three only save time.
const workerSettings = `bootstrap.servers=%s
listeners=http://%s
group.id=connect
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
exactly.once.source.support=enabled
offset.flush.interval.ms=1000
plugin.discovery=service_load
scheduled.rebalance.max.delay.ms=0
`

// fileMover is a worker that copies lines from one file to a topic, and on to another file.
type fileMover struct {
	check
	addr, from, to string
	text           []byte
	lines          int64
}

func TestConnectMovesAFileAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	c, dir := check{t}, t.TempDir()
	addr, err := processes.Addr()
	c.must(err)
	m := &fileMover{check: c, addr: addr, from: filepath.Join(dir, "from"), to: filepath.Join(dir, "to")}
	settings := c.writeFile("worker.properties", fmt.Sprintf(workerSettings, cluster.KafkaAddr, addr))

	worker := c.startKafkaTool("connect-distributed", settings)
	m.addLines()
	m.configure("source", map[string]string{"connector.class": "FileStreamSource", "file": m.from, "topic": "lines", "exactly.once.support": "required"})
	m.configure("sink", map[string]string{"connector.class": "FileStreamSink", "file": m.to, "topics": "lines"})
	m.expectMoved()
	m.addLines()
	m.expectMoved()

	// The next worker is told nothing: the connectors and their offsets are in the compacted topics.
	if err := worker.Stop(); errors.Is(err, rig.ErrStillRunning) { // a JVM's status after SIGTERM is 143
		worker.Kill()
	}
	m.addLines()
	for _, topic := range []string{"connect-configs", "connect-offsets", "connect-status"} {
		c.awaitCompacted(&cluster.Endpoint, topic)
	}
	c.startKafkaTool("connect-distributed", settings)
	m.expectMoved()
}

func (m *fileMover) addLines() {
	m.Helper()
	old := len(m.text)
	for range 500 {
		m.text, m.lines = fmt.Appendf(m.text, "line %d\n", m.lines), m.lines+1
	}
	file, err := os.OpenFile(m.from, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	m.must(err)
	_, err = file.Write(m.text[old:])
	m.must(errors.Join(err, file.Close()))
}

func (m *fileMover) configure(connector string, settings map[string]string) {
	m.Helper()
	body, err := json.Marshal(settings)
	m.must(err)
	m.await(func() error {
		req, err := http.NewRequestWithContext(m.Context(), http.MethodPut, "http://"+m.addr+"/connectors/"+connector+"/config", bytes.NewReader(body))
		m.must(err)
		req.Header.Set("Content-Type", "application/json")
		resp, err := (&http.Client{Timeout: patience}).Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		if resp.StatusCode >= http.StatusMultipleChoices {
			return fmt.Errorf("configure the %s: %s: %s", connector, resp.Status, answer)
		}
		return err
	})
}

// expectMoved also waits for the sink's commit, without which it would be right to repeat lines.
func (m *fileMover) expectMoved() {
	m.Helper()
	m.await(func() error {
		lines, readErr := m.readToEnd(&cluster.Endpoint, "lines", kgo.ReadCommitted())
		offsets, offsetsErr := admin.FetchOffsets(m.Context(), "connect-sink")
		if err := errors.Join(readErr, offsetsErr); err != nil {
			return err
		}
		if int64(len(lines)) < m.lines {
			return fmt.Errorf("the topic has %d of %d lines", len(lines), m.lines)
		}
		return hasPassed(offsets, lines[len(lines)-1])
	})
	moved, err := os.ReadFile(m.to)
	m.must(err)
	if !bytes.Equal(moved, m.text) {
		m.Fatalf("the copy has %d lines, want the same %d; it ends:\n%s", bytes.Count(moved, []byte("\n")), m.lines, ending(string(moved)))
	}
}

func hasPassed(offsets kadm.OffsetResponses, r *kgo.Record) error {
	if at := offsets[r.Topic][r.Partition].At; at <= r.Offset {
		return fmt.Errorf("the group is at offset %d of partition %d, not yet past %d", at, r.Partition, r.Offset)
	}
	return nil
}
