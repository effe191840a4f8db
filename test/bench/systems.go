package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/cmd/varve/workload"
	"varve/test/certs"
	"varve/test/rig"
)

// The systems that are compared, as the results name them.
const (
	varve         = "Varve"
	kafkaFlush    = "Kafka, fsync"
	kafkaDefaults = "Kafka, defaults"
)

func parseSystems(list string) (systems []string, err error) {
	words, names := []string{"varve", "fsync", "defaults"}, []string{varve, kafkaFlush, kafkaDefaults}
	given := strings.Split(strings.ToLower(list), ",")
	for i, word := range words {
		if slices.Contains(given, word) {
			systems = append(systems, names[i])
		}
	}
	if len(systems) != len(given) || systems[0] != varve {
		return nil, fmt.Errorf("-systems is %q, want varve and any of fsync and defaults, with commas", list)
	}
	return systems, nil
}

// system is a running broker with a topic to measure it on.
type system struct {
	name string
	rig.Endpoint
	process *rig.Process
	dirs    []string // where its records are
	topic   *workload.Topic
	cursor  *workload.Cursor
	// digest waits for the work that the broker put off when it acknowledged.
	digest func(context.Context) error
	// remove gives the topic's disk space back.
	remove func(context.Context) error
}

// shape is the topic and the transport of a case.
type shape struct {
	payloads workload.Payloads
	tls      bool
}

func (y *system) createTopic(ctx context.Context, name string, partitions int32, payloads workload.Payloads, settings map[string]*string) error {
	client, err := y.Client(kgo.RequestTimeoutOverhead(time.Minute))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(120_000)
	if _, err := admin.CreateTopic(ctx, partitions, -1, settings, name); err != nil {
		return fmt.Errorf("create topic %s: %w", name, err)
	}
	y.topic = &workload.Topic{Name: name, Partitions: partitions, Payloads: payloads, Sent: workload.NewTally(), Connect: y.Client}
	y.cursor = y.topic.Start()
	return y.topic.AwaitLeaders(ctx)
}

// startVarve gives a new process on a new directory bucket, or on the bucket at a URL.
func (s *session) startVarve(sh shape, url string, flags ...string) (*system, error) {
	dir, err := os.MkdirTemp(s.rig.Dir, "bucket-")
	if err != nil {
		return nil, err
	}
	y := &system{name: varve}
	if sh.tls {
		ca := certs.New(certsHost{s.rig.Dir})
		pair := ca.Server()
		flags = append(flags, "--tls-cert", pair.CertFile, "--tls-key", pair.KeyFile, "--tls-except", "http")
		y.Options = []kgo.Opt{kgo.DialTLSConfig(ca.ClientConfig())}
	}
	if url == "" {
		url = dir
	}
	if err := s.serveURL(url, flags...); err != nil {
		return nil, err
	}
	f := s.broker
	y.KafkaAddr, y.process, y.dirs, y.digest = f.KafkaAddr, f.Process, []string{dir, f.DataDir}, f.AwaitMerged
	y.remove = func(context.Context) error {
		s.broker = nil
		return errors.Join(s.profiler.Wait(), f.Wipe(), os.RemoveAll(dir))
	}
	return y, y.createTopic(s.ctx, mainTopic, s.partitions, sh.payloads, nil)
}

// firstAnswer starts a broker and gives the time until it names itself in Metadata.
func firstAnswer(ctx context.Context, e rig.Endpoint, launch func() error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	client, err := e.Client(kgo.Dialer(dialOnceListening), kgo.RequestRetries(0))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	began := time.Now()
	if err := launch(); err != nil {
		return 0, err
	}
	for {
		cluster, err := kadm.NewClient(client).BrokerMetadata(ctx)
		if err == nil && len(cluster.Brokers) > 0 {
			return time.Since(began), nil
		}
		if late := workload.Sleep(ctx, time.Millisecond); late != nil {
			return 0, fmt.Errorf("no answer at %s: %w", e.KafkaAddr, errors.Join(late, err))
		}
	}
}

// evict drops a system's files from the page cache. They must have been synced.
func (y *system) evict() (err error) {
	for _, dir := range y.dirs {
		err = errors.Join(err, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				var file *os.File
				if file, err = os.Open(path); err == nil {
					err = errors.Join(dropPages(file), file.Close())
				}
			}
			if errors.Is(err, fs.ErrNotExist) { // the broker is running
				return nil
			}
			return err
		}))
	}
	return err
}

// quiesce leaves no writeback or deletion for the next run to pay for.
func quiesce() { syscall.Sync() }
