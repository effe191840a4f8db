package rig

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Reference is one running node of Apache Kafka, to compare Varve with.
type Reference struct {
	*Process
	Addr string
}

// StartReference starts Kafka with further settings, each "name=value", and
// waits until it can place a topic. Its JVM is tuned for a quick start; a
// benchmark passes its own KAFKA_JVM_OPTS in env.
func (r *Rig) StartReference(settings, env []string, logIn ...kgo.Opt) (*Reference, error) {
	script, err := Tool("kafka")
	if err != nil {
		return nil, err
	}
	addr, err := r.Addr()
	if err != nil {
		return nil, err
	}
	controller, err := r.Addr()
	if err != nil {
		return nil, err
	}
	args := []string{filepath.Join(r.Dir, r.name("kafka-data")), port(addr), port(controller)}
	process, err := r.Run(script+"-node", append(args, settings...), env)
	if err != nil {
		return nil, err
	}
	k := &Reference{Process: process, Addr: addr}
	return k, k.awaitBroker(logIn)
}

func port(addr string) string {
	_, port, _ := net.SplitHostPort(addr) // the rig made the address
	return port
}

func (k *Reference) awaitBroker(logIn []kgo.Opt) error {
	client, err := kgo.NewClient(append(logIn, kgo.SeedBrokers(k.Addr), kgo.RequestRetries(0))...)
	if err != nil {
		return err
	}
	defer client.Close()
	// A JVM on a busy machine is far slower to start than anything else in a rig.
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	defer cancel()
	for {
		cluster, err := kadm.NewClient(client).BrokerMetadata(ctx)
		if err == nil && len(cluster.Brokers) > 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready (%v):\n%s", k.name, err, k.tail()) //nolint:errorlint // it may be nil
		case <-k.exited:
			return fmt.Errorf("%s ended (%v) before it was ready:\n%s", k.name, k.cmd.ProcessState, k.tail())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// KafkaTool runs one of Kafka's tools to its end and returns its standard
// output. The tool is a usual name such as "topics", a class, or a Java source
// file. A tool that must keep running is started with Run and Tool("kafka").
func KafkaTool(ctx context.Context, stdin, tool string, args ...string) (string, error) {
	script, err := Tool("kafka")
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, script, append([]string{tool}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kafka %s %s: %w\n%s%s", tool, strings.Join(args, " "), err, out, &stderr)
	}
	return string(out), err
}
