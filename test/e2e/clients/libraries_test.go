//go:build e2e

package clients

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

const (
	classicProtocol  = "classic"
	consumerProtocol = "consumer"
)

// codecs are in the order of their numbers in a batch, from 1.
var (
	codecs   = []string{"gzip", "snappy", "lz4", "zstd"}
	gzipOnly = codecs[:1] // the others need add-ons
)

type library struct {
	name      string
	protocols []string
	codecs    []string
	// command gives the words that start its program.
	command func(check) []string
}

var classicOnly, bothProtocols = []string{classicProtocol}, []string{classicProtocol, consumerProtocol}

var libraries = []library{
	{"java", bothProtocols, codecs, java},
	{"confluent-kafka", bothProtocols, codecs, script("python-clients", "with_confluent_kafka.py")},
	{"kcat", classicOnly, codecs, kcat},
	{"franz-go", bothProtocols, codecs, goProgram("franz-go")},
	{"sarama", classicOnly, codecs, goProgram("sarama")},
	{"kafka-go", classicOnly, codecs, goProgram("kafka-go")},
	{"kafka-python", classicOnly, gzipOnly, script("python-clients", "with_kafka_python.py")},
	{"kafkajs", classicOnly, gzipOnly, script("node-clients", "with_kafkajs.js")},
}

func TestLibraryProducesConsumesRebalancesAndResumes(t *testing.T) {
	for _, l := range libraries {
		for _, protocol := range l.protocols {
			t.Run(l.name+"-"+protocol, func(t *testing.T) {
				t.Parallel()
				newScenario(check{t}, l, protocol).play()
			})
		}
	}
}

func (c check) source(name string) string {
	c.Helper()
	path, err := filepath.Abs(filepath.Join("programs", name))
	c.must(err)
	return path
}

func script(interpreter, name string) func(check) []string {
	return func(c check) []string { return []string{c.tool(interpreter), c.source(name)} }
}

func kcat(c check) []string { return []string{c.source("with_kcat.sh"), c.tool("kcat")} }

func java(c check) []string {
	kafka := c.tool("kafka")
	c.must(compileJava())
	return []string{"/usr/bin/env", "CLASSPATH=" + processes.Dir, kafka, "programs.WithJava"}
}

func goProgram(library string) func(check) []string {
	return func(c check) []string {
		c.must(compileGo())
		return []string{filepath.Join(processes.Dir, "with-go"), library}
	}
}

var (
	compileJava = sync.OnceValue(func() error {
		return compile("javac", "-proc:none", "-cp", "../../../.tools/kafka/libs/*", "-d", processes.Dir,
			"programs/WithJava.java", "programs/WithStreams.java", "programs/WithLeastRights.java")
	})
	compileGo = sync.OnceValue(func() error {
		return compile("go", "build", "-C", "programs/go", "-buildvcs=false", "-o", filepath.Join(processes.Dir, "with-go"))
	})
)

func compile(compiler string, args ...string) error {
	if out, err := exec.Command(compiler, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %v: %w\n%s", compiler, args, err, out)
	}
	return nil
}
