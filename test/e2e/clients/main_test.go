//go:build e2e

package clients

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"varve/test/rig"
)

// patience bounds one wait. Only a broken broker uses it up.
const patience = 4 * time.Minute

// All tests share these.
var (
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
	binary, err := rig.Build(dir)
	if err != nil {
		return err
	}
	if processes, err = rig.New(binary); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, processes.Close()) }()
	if cluster, err = processes.StartCluster(context.Background(), rig.ClusterConfig{Direct: true}); err != nil {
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
