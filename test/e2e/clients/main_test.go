//go:build e2e

package clients

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/rig"
)

// patience bounds one wait. Only a broken broker uses it up.
const patience = 4 * time.Minute

// clusterConfig merges, and so compacts, within a few seconds.
var clusterConfig = rig.ClusterConfig{Direct: true, Flags: []string{"--merge-interval", "2s"}}

// All tests share these.
var (
	binary    string
	processes *rig.Rig
	cluster   *rig.Cluster
	admin     *kadm.Client
)

func TestMain(m *testing.M) {
	if err := startAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func startAndRun(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "varve-clients-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binary, err = rig.Build(dir); err != nil {
		return err
	}
	if processes, err = rig.New(binary); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, processes.Close()) }()
	if cluster, err = processes.StartCluster(context.Background(), clusterConfig); err != nil {
		return fmt.Errorf("%w%s", err, processes.Logs())
	}
	client, err := cluster.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	admin = kadm.NewClient(client)

	if m.Run() != 0 { // its status becomes the exit status when TestMain returns
		for _, member := range cluster.Members {
			fmt.Printf("--- %s ---\n%s", member, ending(member.Log()))
		}
	}
	return nil
}

// ending cuts a log down to what is worth showing.
func ending(log string) string { return log[max(0, len(log)-4000):] }

// check is a test whose methods end it on any error.
type check struct{ *testing.T }

func (c check) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// await polls until nothing is missing.
func (c check) await(missing func() error) {
	c.Helper()
	deadline := time.Now().Add(patience)
	for err := missing(); err != nil; err = missing() {
		if time.Now().After(deadline) {
			c.Fatalf("after %v: %v", patience, err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

func (c check) tool(name string) string {
	c.Helper()
	path, err := rig.Tool(name)
	c.must(err)
	return path
}

func (c check) client(e *rig.Endpoint, opts ...kgo.Opt) *kgo.Client {
	c.Helper()
	client, err := e.Client(opts...)
	c.must(err)
	c.Cleanup(client.Close)
	return client
}

func (c check) readToEnd(e *rig.Endpoint, topic string, level kgo.IsolationLevel) ([]*kgo.Record, error) {
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	return e.ReadToEnd(ctx, topic, level)
}

func (c check) writeFile(name, text string) (path string) {
	c.Helper()
	path = filepath.Join(c.TempDir(), name)
	c.must(os.WriteFile(path, []byte(text), 0o644))
	return path
}

// startKafkaTool runs one of Kafka's tools, or a compiled program, until the test ends.
func (c check) startKafkaTool(args ...string) *rig.Process {
	c.Helper()
	// RocksDB unpacks its library into the temporary directory, and a killed JVM leaves it there.
	p, err := processes.Run(c.tool("kafka"), args, []string{"CLASSPATH=" + processes.Dir, "KAFKA_OPTS=-Djava.io.tmpdir=" + processes.Dir})
	c.must(err)
	c.Cleanup(func() {
		if p.Kill(); c.Failed() {
			c.Logf("%v printed:\n%s", args, ending(p.Log()))
		}
	})
	return p
}
